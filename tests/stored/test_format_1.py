"""What the first release stored opens, and gives the same numbers."""

import shutil

import pytest
import torch

from benchmarks.geometry import cli
from benchmarks.geometry.graphs import load_problems
from lorentzgnn.compare.store import read_results
from lorentzgnn.compare.tuning import Budget, measure
from tests.nn.support import assert_near
from tests.stored.make_format_1 import CELL, FOLDER, models, predict


@pytest.fixture(scope="module")
def stored():
    return torch.load(FOLDER / "state_dicts.pt", weights_only=True)


@pytest.mark.parametrize("name", models())
def test_a_state_dict_gives_its_outputs_and_again_when_saved_anew(name, stored):
    state, expected = stored[name]
    for _ in range(2):
        model = models()[name]
        model.load_state_dict(state)
        assert_near(predict(model, *stored["input"]), expected, 1e-5)
        state = model.state_dict()


def test_a_whole_pickled_model_gives_its_outputs(stored):
    model = torch.load(FOLDER / "whole_model.pt", weights_only=False)
    assert_near(predict(model, *stored["input"]), stored["hyper"][1], 1e-5)


def test_benchmark_results_repeat_and_resume(tmp_path, monkeypatch):
    shutil.copy(FOLDER / "results.json", tmp_path)
    ((cell, old),) = read_results(tmp_path).items()
    budget = Budget(**old.budget)
    again = measure(cell, load_problems(cell.task, cell.dataset, tmp_path), old.settings, budget)
    assert again.scores == pytest.approx(old.scores, rel=1e-3)
    monkeypatch.setattr(cli, "QUICK", budget)
    cli.main(["--only", CELL, CELL.replace("lorentz", "euclidean"), "--out", str(tmp_path)])
    results = read_results(tmp_path)
    assert len(results) == 2 and results[cell] == old
