import dataclasses
import itertools
import re

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lorentzgnn_hypervd import HyperVD, InputError, ModelSettings
from lorentzgnn_hypervd.settings import RECIPES, Settings
from tests.hypervd.helpers import TINY, read_rows


def test_numpys_and_torchs_scalars_count_as_pythons():
    settings = ModelSettings(
        hidden=np.int64(8), dropout=torch.tensor(0.5), root=np.True_, fusion=np.str_("gated")
    )
    plain = ModelSettings(hidden=8, dropout=0.5, root=True, fusion="gated")
    assert repr(dataclasses.asdict(settings)) == repr(dataclasses.asdict(plain))
    assert HyperVD(settings, curvature=2).settings.curvature == 2


@pytest.mark.parametrize(
    ("name", "value", "wanted"),
    [
        ("hidden", True, "a whole number from 1 to 16384"),
        ("hidden", "8", "a whole number from 1 to 16384"),
        ("dropout", True, "a number from 0 to 0.99"),
        ("gamma", float("inf"), "a number from 1e-06 to 1000000"),
        ("root", 1, "true or false"),
        ("gate", ["time"], "one of time, norm"),
        ("false_alarms_per_hour", -1, "a number from 0 to 1000000"),
    ],
)
def test_a_bad_value_gets_one_line_with_its_name(name, value, wanted):
    with pytest.raises(
        InputError, match=f"^{re.escape(f'{name} must be {wanted}, not {value!r}')}$"
    ):
        Settings.of({name: value})


@given(st.sampled_from(list(RECIPES)), st.integers(1, 10**6))
def test_the_schedule_follows_the_epochs(recipe, epochs):
    usual, train = (
        Settings.of({"recipe": recipe, **more}).train for more in ({}, {"epochs": epochs})
    )
    assert (usual.epochs, usual.cosine_period) == (
        (50, 60) if recipe in ("released", "text") else (12, 14)
    )
    assert 0 <= train.cosine_period - epochs * usual.cosine_period / usual.epochs < 1


@pytest.mark.usefixtures("study")
def test_the_learning_rate_never_climbs(hypervd):
    # The other run's record has 2 epochs and a period of 3.
    train = "train", "data", *TINY, "--config", "run/run.json", "--epochs", 6, "--out"
    assert hypervd(*train, "longer").code == 0
    rates = [float(row["lr"]) for row in read_rows("longer/metrics.csv")]
    assert len(rates) == 6 and all(a > b > 0 for a, b in itertools.pairwise(rates))
    for command in "train", "ablate":
        outcome = hypervd(command, *train[1:], "refused", "--cosine-period", 3)
        assert "cosine_period must be at least epochs, 6, not 3" in outcome.error()
