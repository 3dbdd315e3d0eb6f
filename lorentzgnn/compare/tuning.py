"""One cell, from the search on validation to the scores on the test set."""

import math
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from statistics import mean
from typing import Any, NamedTuple

import optuna
import torch
from joblib import Parallel, delayed
from tqdm import tqdm

from .cells import Cell
from .space import first_trials, search_version, suggest
from .store import Result
from .tasks import TASKS
from .training import Learner, Settings, evaluate, fit, training_bytes

SPARSE_WARNINGS = "Sparse (CSR tensor support|invariant checks)"


class Budget(NamedTuple):
    """What every cell may spend. A dataset with several splits gets one seed on each."""

    trials: int = 20
    seeds: int = 5
    length: float = 1.0  # the share of each task's steps


class Run(NamedTuple):
    learner: Learner
    validation: float
    seconds: float


def _checks(cell: Cell, budget: Budget) -> int:
    return math.ceil(TASKS[cell.task].checks * min(budget.length, 1))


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
    steps = getattr(problem, "steps", None) or task.steps
    validation = fit(learner, math.ceil(steps * budget.length), _checks(cell, budget), report)
    return Run(learner, validation, time.process_time() - start)


def tune(cell: Cell, problem: Any, budget: Budget) -> tuple[Settings, int]:
    """The settings that do best on one split's validation part, and how many trials diverged."""

    def objective(trial: optuna.Trial) -> float:
        def report(score: float, check: int) -> None:
            trial.report(score, check)
            if trial.should_prune():
                raise optuna.TrialPruned

        suggest(trial, cell, has_words)
        return train(cell, problem, _rounded(trial.params), 0, budget, report).validation

    warmup, has_words = _checks(cell, budget) // 4, getattr(problem, "has_words", False)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        direction="maximize",
        sampler=optuna.samplers.TPESampler(n_startup_trials=8, seed=0),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=2, n_warmup_steps=warmup),
    )
    for settings in first_trials(cell, has_words)[: budget.trials]:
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
    cell: Cell,
    problems: Sequence[Any],
    settings: Sequence[Settings],
    budget: Budget,
    deal_test: bool = False,
) -> Result:
    """Train each split with its settings, on seeds that the search never used, and test it.

    With ``deal_test`` each seed is tested on its own share of the items, so that the scores vary
    with the luck of the test set too.
    """
    task, seeds = TASKS[cell.task], math.ceil(budget.seeds / len(problems))
    rows = []
    for problem, chosen in zip(problems, settings, strict=True):
        for seed in range(seeds):
            learner, validation, seconds = train(cell, problem, chosen, seed + 1, budget)
            learner.share = slice(seed, None, seeds) if deal_test else slice(None)
            size = sum(weight.numel() for weight in learner.model.parameters())
            rows.append((evaluate(learner, "test"), validation, seconds, size))
    scores, validations, times, sizes = zip(*rows, strict=True)
    return Result(
        cell,
        task.metric,
        scores=[round(task.sign * score, 5) for score in scores],
        validation=[round(task.sign * score, 5) for score in validations],
        cpu_seconds=round(mean(times), 2),
        parameters=round(mean(sizes)),
        settings=list(settings),
        budget=budget._asdict(),
        memory_mb=round(training_bytes(learner) / 1e6, 2),
    )


def run_cell(
    cell: Cell, problems: Sequence[Any], budget: Budget, deal_test: bool = False
) -> Result:
    # Each split has its own search, since its validation items are other splits' test items.
    settings, diverged = zip(*(tune(cell, problem, budget) for problem in problems), strict=True)
    result = measure(cell, problems, settings, budget, deal_test)
    return result._replace(diverged_trials=sum(diverged), search_version=search_version(cell.task))


@contextmanager
def one_thread() -> Iterator[None]:
    """So that CPU time measures work, and not threads that wait; and that results repeat."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with warnings.catch_warnings(), torch.random.fork_rng(devices=[]), torch.enable_grad():
            warnings.filterwarnings("ignore", SPARSE_WARNINGS)
            yield
    finally:
        torch.set_num_threads(threads)


def run_cells(
    cells: Sequence[Cell],
    problems: Callable[[Cell], Sequence[Any]],
    budget: Budget,
    *,
    deal_test: bool = False,
    jobs: int = 1,
    progress: bool = True,
) -> Iterator[Result]:
    """Each cell's result as it is finished, by one of ``jobs`` processes."""
    tasks = (delayed(_run_alone)(cell, problems(cell), budget, deal_test) for cell in cells)
    pool = Parallel(
        max(min(jobs, len(cells)), 1),
        return_as="generator_unordered",
        batch_size=1,
        initializer=warnings.filterwarnings,
        initargs=("ignore", f"{SPARSE_WARNINGS}|.*torch.jit.script"),
    )
    return iter(
        tqdm(pool(tasks), total=len(cells), unit="model", disable=None if progress else True)
    )


def _run_alone(*arguments: Any) -> Result:
    with one_thread():
        return run_cell(*arguments)
