import os
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from lorentzgnn import use_backend

SHARED = Path(__file__).resolve().parents[2] / "shared"
DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

if "PYTEST_XDIST_WORKER" in os.environ:  # the workers already fill the cores
    torch.set_num_threads(1)
    os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(scope="session")
def shared():
    """The folder of real data beside the checkout. CI must have it."""
    if not SHARED.is_dir():
        (pytest.fail if os.environ.get("LORENTZGNN_REQUIRE_DATA") else pytest.skip)(f"no {SHARED}")
    return SHARED


@pytest.fixture(params=DEVICES)
def device(request):
    return torch.device(request.param)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture(params=["kernels", "torch"])
def backend(request):
    """Both ways to run on the CPU: our kernels, and the torch ops that other devices use."""
    with use_backend("torch") if request.param == "torch" else nullcontext():
        yield request.param
