"""The one training loop: stop early on validation, then score the test set once."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .cells import Cell

Settings = dict[str, Any]


class Learner(ABC):
    """One model on one split. Scores are fractions, and higher is better."""

    model: torch.nn.Module
    optimizer: torch.optim.Optimizer
    share = slice(None)  # of a part's items, the ones that are scored

    @abstractmethod
    def __init__(self, cell: Cell, problem: Any, settings: Settings) -> None:
        """Build the model and its optimiser."""

    @abstractmethod
    def loss(self, step: int) -> Tensor:
        """The training loss at this step."""

    @abstractmethod
    def score(self, part: str) -> float:
        """The score on the ``"validation"`` or ``"test"`` part."""


def fit(
    learner: Learner,
    steps: int,
    checks: int,
    report: Callable[[float, int], None] | None = None,
) -> float:
    """Train, leave the model at its best on validation, and return that score.

    Args:
        learner: What to train.
        steps: The most steps to take; the learning rate falls along a cosine over them.
        checks: How often to validate in that time. Training stops once a third of them in a row
            fall short of the best.
        report: Called with the best score so far and the check's number; it may raise to prune.

    Raises:
        FloatingPointError: The loss is not finite.
    """
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(learner.optimizer, steps)
    checks = min(checks, steps)
    best, best_check, best_state = -math.inf, 0, {}
    for check in range(checks):
        learner.model.train()
        for step in range(check * steps // checks, (check + 1) * steps // checks):
            learner.optimizer.zero_grad()
            loss = learner.loss(step)
            if not loss.isfinite():
                raise FloatingPointError(f"the loss is {loss.item()} at step {step}")
            loss.backward()
            learner.optimizer.step()
            schedule.step()
        score = evaluate(learner, "validation")
        if score >= best:
            best, best_check, best_state = score, check, copy.deepcopy(learner.model.state_dict())
        if report:
            report(best, check)
        if check - best_check >= max(checks / 3, 4):
            break
    learner.model.load_state_dict(best_state)
    return best


@torch.no_grad()
def evaluate(learner: Learner, part: str) -> float:
    learner.model.eval()
    return learner.score(part)


def training_bytes(learner: Learner) -> int:
    """What a step holds: the tensors kept for its gradient, and four copies of the weights."""
    held: dict[int, int] = {}

    def note(tensor: Tensor) -> Tensor:
        is_sparse = tensor.layout != torch.strided
        values = tensor.coalesce() if tensor.is_sparse else tensor
        storage = (values.detach().values() if is_sparse else tensor).untyped_storage()
        held[storage.data_ptr()] = storage.nbytes()
        return tensor

    learner.model.train()
    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        loss = learner.loss(0)  # while it lives, no address is used twice
    held |= {weight.data_ptr(): 4 * weight.nbytes for weight in learner.model.parameters()}
    del loss
    return sum(held.values())


def finite(outputs: Tensor) -> Tensor:
    """Keep a NaN from passing as a rank or a class."""
    if not outputs.isfinite().all():
        raise FloatingPointError("the model's outputs are not finite")
    return outputs
