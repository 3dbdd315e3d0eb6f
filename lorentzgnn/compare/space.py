"""Each task's search space and first trials: the same for our models and for the controls."""

from optuna import Trial

from .cells import Cell
from .layouts import LAYOUTS
from .training import Settings

Recipes = tuple[tuple[str, ...], list[tuple]]  # the names of the settings, and rows of values


def search_version(task: str) -> int:
    """Raise it with each change to a task's space or first trials, so that no run mixes two."""
    return 2 if task == "node" else 1


def suggest(trial: Trial, cell: Cell, has_words: bool) -> None:
    """Draw each setting that the cell's model has, into ``trial.params``."""
    if cell.task == "distortion":
        trial.suggest_categorical("layout", LAYOUTS)
        trial.suggest_float("radius", 0.5, 20, step=0.5)
        trial.suggest_float("lr", 0.01, 0.5, log=True)
    elif cell.task == "reconstruction":
        trial.suggest_float("lr", 0.02, 0.5, log=True)
        trial.suggest_float("temperature", 0.05, 2, log=True)
        trial.suggest_int("random_steps", 50, 350, step=100)
    else:
        _suggest_network(trial, cell, has_words)


def _suggest_network(trial: Trial, cell: Cell, has_words: bool) -> None:
    trial.suggest_float("lr", 0.005, 0.08, log=True)
    if has_words:  # thousands of features overfit; a dozen underfit
        trial.suggest_int("layers", 1, 2)
        trial.suggest_float("weight_decay", 1e-5, 0.04, log=True)
        trial.suggest_float("input_dropout", 0.2, 0.8, step=0.1)
        trial.suggest_float("dropout", 0.0, 0.5, step=0.25)
    else:
        trial.suggest_int("layers", *((1, 3) if cell.task == "link" else (2, 5)))
        trial.suggest_float("weight_decay", 1e-8, 1e-3, log=True)
        if cell.task == "node":
            trial.suggest_categorical("dropout", [0.0, 0.1, 0.2])
    if cell.task == "link":
        trial.suggest_categorical("folds", [1, 3, 6])
    if cell.model != "mlp":
        trial.suggest_categorical("skip", [False, True])
        if has_words and cell.task == "link":
            trial.suggest_int("hops", 0, 2)
        elif has_words:
            trial.suggest_categorical("diffusion_steps", [0, 4, 10])
    if cell.model == "gat":
        trial.suggest_categorical("heads", [h for h in (1, 2, 4) if cell.width % h == 0])
    if cell.model in ("hyper", "sage", "attention", "gin"):
        trial.suggest_categorical("gate_scale", [None, 3.0, 10.0])
    if cell.task == "node" and cell.model in ("hyper", "sage", "attention", "tangent"):
        trial.suggest_categorical("head", ["mlr", "prototype"])
    if not cell.is_flat:
        trial.suggest_float("curvature", 0.25, 4, log=True)


def first_trials(cell: Cell, has_words: bool = False) -> list[Settings]:
    """The recipes that every model tries first. A model ignores the settings that it lacks."""
    if cell.task == "distortion":
        return [
            {"layout": "scaling", "radius": 1.0, "lr": 0.03},
            {"layout": "nested", "radius": 16.0, "lr": 0.2},
            {"layout": "radial", "radius": 4.0, "lr": 0.1},
        ]
    if cell.task == "reconstruction":
        return [{"lr": 0.2, "temperature": 0.3, "random_steps": 150}]
    names, recipes = _word_recipes(cell) if has_words else _recipes(cell)
    shared = {"folds": 6, "heads": 1, "head": "mlr", "curvature": 1.0}
    return [shared | dict(zip(names, row, strict=True)) for row in recipes]


def _word_recipes(cell: Cell) -> Recipes:
    names = ("lr", "layers", "weight_decay", "input_dropout", "dropout", "skip", "gate_scale")
    usual = (0.01, 2, 5e-4, 0.5, 0.5, False, None, 0)  # for a GCN
    if cell.task == "link":
        return (*names, "hops"), [
            usual,
            (0.04, 1, 5e-4, 0.5, 0.0, True, 3.0, 1),
            (0.02, 1, 5e-4, 0.6, 0.0, False, 3.0, 1),
            (0.02, 2, 1e-4, 0.7, 0.25, False, None, 1),
        ]
    return (*names, "diffusion_steps"), [
        (0.01, 1, 0.02, 0.7, 0.0, True, 3.0, 10),
        (0.02, 2, 0.004, 0.7, 0.25, False, None, 10),
        (0.02, 1, 0.005, 0.5, 0.0, True, 3.0, 0),  # for neighbours that mislead
        (0.02, 1, 0.02, 0.6, 0.0, False, 3.0, 4),
        usual,
    ]


def _recipes(cell: Cell) -> Recipes:
    names = ("lr", "layers", "weight_decay", "skip", "gate_scale")
    if cell.task == "node":
        return (*names, "dropout", "curvature"), [
            (0.02, 4, 7e-5, False, 3.0, 0.1, 0.5),
            (0.02, 4, 7e-5, True, 3.0, 0.1, 0.5),
            (0.02, 4, 1e-5, False, 10.0, 0.0, 1.0),
            (0.04, 4, 1e-8, True, None, 0.0, 1.0),
        ]
    layers = 2 if cell.task == "link" else 4
    return names, [
        (0.02, 2, 1e-8, False, 10.0),
        (0.02, layers, 1e-8, True, None),
        (0.04, layers, 1e-8, True, 10.0),
    ]
