"""The arguments of the commands that train."""

import argparse
from pathlib import Path

from lorentzgnn_hypervd.cli.options import (
    add_command,
    add_data,
    add_runtime,
    add_settings,
    count,
)
from lorentzgnn_hypervd.reporting.paper import TABLES
from lorentzgnn_hypervd.settings import RECIPES, ModelSettings, TrainSettings


def add_training_commands(commands: argparse._SubParsersAction) -> None:
    demo = add_command(commands, "demo", "train and evaluate on a small synthetic data set")
    demo.add_argument(
        "--out", type=Path, help="a new folder (default: runs/demo, numbered if taken)"
    )
    add_settings(demo, ModelSettings, only="model")
    add_runtime(demo)

    train = add_command(commands, "train", "train a model, and score the test set once")
    add_data(train)
    train.add_argument("--out", type=Path, required=True, help="the run's folder")
    train.add_argument(
        "--resume", action="store_true", help="go on with the run in --out; more --epochs extend it"
    )
    train.add_argument(
        "--init", type=Path, metavar="RUN", help="fine-tune this run, checkpoint or released file"
    )
    train.add_argument("--tensorboard", action="store_true", help="also log to TensorBoard")
    train.add_argument("--no-test", action="store_true", help="leave the test set unscored")
    _add_training(train)

    ablate = add_command(commands, "ablate", "run the paper's tables; run it again to resume")
    add_data(ablate)
    ablate.add_argument("--out", type=Path, required=True, help="for runs, tables and figures")
    ablate.add_argument(
        "--seeds", type=count, nargs="+", default=[0, 1, 2], help="(default: 0 1 2)"
    )
    ablate.add_argument(
        "--tables", nargs="+", choices=list(TABLES), help="(default: all that the model has)"
    )
    _add_training(ablate)

    for command, what in (
        (train, "with --resume, replace test results that came from other data"),
        (ablate, "replace results that came from other data, or whose runs are gone"),
    ):
        command.add_argument("--overwrite", action="store_true", help=what)


def _add_training(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--recipe", choices=list(RECIPES), help="(default: released)")
    parser.add_argument("--config", type=Path, help="settings in a TOML file, or a run's run.json")
    add_runtime(parser)
    add_settings(
        parser.add_argument_group("training (defaults of the released recipe)"), TrainSettings
    )
    add_settings(
        parser.add_argument_group("model (defaults of the released recipe)"), ModelSettings
    )
