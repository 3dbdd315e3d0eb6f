"""Each task's learner, metric and splits."""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from .classification import GraphLearner, NodeLearner, graph_problem, node_problem
from .embedding import DistortionLearner, ReconstructionLearner, sample_hops
from .graphs import WEB_PAGES, load_collection, load_graph
from .links import LinkLearner, LinkProblem
from .splits import FOLDS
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
# Steps where every model is still learning at the end of the usual number.
LONGER = {("node", "airport"): 1500}


@cache
def load_problems(task: str, dataset: str, folder: Path) -> list[Any]:
    """What the task's learner takes, for each split. Every model gets these same objects."""
    if task == "graph":
        return [graph_problem(load_collection(dataset, folder), fold) for fold in range(FOLDS)]
    graph = load_graph(dataset, folder)
    if task == "node":
        return [node_problem(graph, index) for index in range(FOLDS if dataset in WEB_PAGES else 1)]
    if task == "link":
        return [LinkProblem(graph)]
    return [sample_hops(graph)[1] if task == "distortion" else graph]
