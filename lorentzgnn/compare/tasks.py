"""Each task's learner, metric and splits."""

from typing import NamedTuple

from .classification import GraphLearner, NodeLearner
from .embedding import DistortionLearner, ReconstructionLearner
from .links import LinkLearner
from .training import Learner


class Task(NamedTuple):
    title: str
    metric: str
    learner: type[Learner]
    steps: int
    checks: int
    sign: int = 1  # -1 where lower is better


TASKS = {
    "link": Task("Link prediction", "auc", LinkLearner, 500, 25),
    "node": Task("Node classification", "accuracy", NodeLearner, 200, 50),
    "graph": Task("Graph classification", "accuracy", GraphLearner, 200, 20),
    "distortion": Task("Embedding", "distortion", DistortionLearner, 300, 10, sign=-1),
    "reconstruction": Task("Embedding", "map", ReconstructionLearner, 500, 10),
}
