"""One cell, from the search on validation to the scores on the test set."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import optuna
import torch

from .cells import Cell
from .space import first_trials, search_version, suggest
from .store import Result
from .tasks import LONGER, TASKS
from .training import Learner, Settings, evaluate, fit


class Budget(NamedTuple):
    """What every cell may spend. A dataset with several splits gets one seed on each."""

    trials: int = 20
    seeds: int = 5
    length: float = 1.0  # the share of each task's steps


class Run(NamedTuple):
    learner: Learner
    validation: float
    seconds: float


def train(
    cell: Cell,
    problem: Any,
    settings: Settings,
    seed: int,
    budget: Budget,
    report: Callable[[float, int], None] | None = None,
) -> Run:
    task = TASKS[cell.task]
    torch.manual_seed(seed)
    start = time.process_time()
    learner = task.learner(cell, problem, settings)
    steps = LONGER.get((cell.task, cell.dataset), task.steps)
    validation = fit(learner, math.ceil(steps * budget.length), task.checks, report)
    return Run(learner, validation, time.process_time() - start)


def tune(cell: Cell, problem: Any, budget: Budget) -> tuple[Settings, int]:
    """The settings that do best on one split's validation part, and how many trials diverged."""

    def objective(trial: optuna.Trial) -> float:
        def report(score: float, check: int) -> None:
            trial.report(score, check)
            if trial.should_prune():
                raise optuna.TrialPruned

        suggest(trial, cell)
        return train(cell, problem, _rounded(trial.params), 0, budget, report).validation

    task = TASKS[cell.task]
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        direction="maximize",
        sampler=optuna.samplers.TPESampler(n_startup_trials=8, seed=0),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=2, n_warmup_steps=task.checks // 4),
    )
    for settings in first_trials(cell)[: budget.trials]:
        study.enqueue_trial(settings)
    study.optimize(objective, budget.trials, catch=FloatingPointError)
    diverged = len(study.get_trials(states=[optuna.trial.TrialState.FAIL]))
    if diverged == budget.trials:
        raise FloatingPointError(f"every trial of {cell} diverged")
    return _rounded(study.best_params), diverged


def _rounded(settings: Settings) -> Settings:
    """Three digits, so that the stored settings are short and still exact."""
    return {k: float(f"{v:.3g}") if isinstance(v, float) else v for k, v in settings.items()}


def measure(
    cell: Cell, problems: Sequence[Any], settings: Sequence[Settings], budget: Budget
) -> Result:
    """Train each split with its settings, on seeds that the search never used, and test it."""
    task = TASKS[cell.task]
    runs = [
        train(cell, problem, chosen, seed, budget)
        for problem, chosen in zip(problems, settings, strict=True)
        for seed in range(1, math.ceil(budget.seeds / len(problems)) + 1)
    ]
    sizes = [sum(p.numel() for p in run.learner.model.parameters()) for run in runs]
    return Result(
        cell,
        task.metric,
        scores=[round(task.sign * evaluate(run.learner, "test"), 5) for run in runs],
        validation=[round(task.sign * run.validation, 5) for run in runs],
        cpu_seconds=round(sum(run.seconds for run in runs) / len(runs), 2),
        parameters=round(sum(sizes) / len(sizes)),
        settings=list(settings),
        budget=budget._asdict(),
    )


def run_cell(cell: Cell, problems: Sequence[Any], budget: Budget) -> Result:
    # Each split has its own search, since its validation items are other splits' test items.
    settings, diverged = zip(*(tune(cell, problem, budget) for problem in problems), strict=True)
    result = measure(cell, problems, settings, budget)
    return result._replace(diverged_trials=sum(diverged), search_version=search_version(cell.task))
