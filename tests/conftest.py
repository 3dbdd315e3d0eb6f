"""Where tests run. ``device`` is each device found, and ``backend`` each back end that it has."""

import gc
import os
import random
import shutil
import sys
from collections import defaultdict
from contextlib import nullcontext
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

HAS_GPU, HAS_TRITON = torch.cuda.is_available(), find_spec("triton") is not None
if not HAS_GPU:  # before anything imports Triton
    os.environ.setdefault("TRITON_INTERPRET", "1")

from lorentzgnn import use_backend  # noqa: E402
from tests.launches import record_launches  # noqa: E402

SHARED = Path(__file__).resolve().parents[2] / "shared"
SUITES_ON_EVERY_DEVICE = ("backends", "graphs", "manifolds", "nn", "ops")
BACKENDS = {"cpu": ["llvm", "torch"], **({"cuda": ["torch"]} if HAS_GPU else {})}
INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
INTERPRETED_CASES = 4  # of each test, unless its marker says otherwise
if HAS_TRITON:
    BACKENDS["cpu" if INTERPRETED else "cuda"].append("triton")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.differing_executors],
)
settings.load_profile("seeded")

if "PYTEST_XDIST_WORKER" in os.environ:  # the workers already fill the cores
    torch.set_num_threads(1)
    os.environ["OMP_NUM_THREADS"] = "1"


def pytest_addoption(parser):
    parser.addoption(
        "--interpret-all", action="store_true", help="run every case in Triton's interpreter"
    )


def is_sampled(config, backend):
    """The interpreter takes a hundred times as long as a kernel, so by default it gets a sample."""
    return backend == "triton" and INTERPRETED and not config.getoption("--interpret-all")


def pytest_collection_modifyitems(config, items):
    """Of a test's cases on the interpreter, keep a seeded sample."""
    cases, left_out = defaultdict(list), set()
    for item in items:
        if hasattr(item, "callspec") and is_sampled(config, item.callspec.params.get("backend")):
            cases[item.path, item.originalname].append(item)
    for (_, name), group in cases.items():
        marker = group[0].get_closest_marker("interpreted_cases")
        random.Random(name).shuffle(group)
        left_out.update(group[marker.args[0] if marker else INTERPRETED_CASES :])
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


def pytest_collection_finish():
    """The compilers make many objects, and each collection would search all of torch's too."""
    gc.freeze()
    gc.set_threshold(50_000)


def pytest_unconfigure():
    gc.unfreeze()  # or Triton reports leaks at exit


def pytest_generate_tests(metafunc):
    marker, names = metafunc.definition.get_closest_marker, metafunc.fixturenames
    devices = ["cpu"] if marker("cpu_only") else list(BACKENDS)
    if marker("gpu_only"):  # with no device left, pytest skips the test
        devices.remove("cpu")
    if "backend" in names:
        only = marker("backends")
        places = [(d, b) for d in devices for b in BACKENDS[d] if not only or b in only.args]
        metafunc.parametrize(("place", "backend"), places, indirect=True)
    elif "device" in names or metafunc.definition.path.parent.name in SUITES_ON_EVERY_DEVICE:
        metafunc.parametrize("place", devices, indirect=True)


@pytest.fixture(autouse=True)
def place(request, monkeypatch):
    """In the suites that run on every device, new tensors and a module's constants lie there."""
    torch.manual_seed(0)
    device = torch.device(getattr(request, "param", "cpu"))
    moves = device.type != "cpu" and request.path.parent.name in SUITES_ON_EVERY_DEVICE
    for name, module in list(sys.modules.items()) if moves else ():
        for key, value in vars(module).items() if name.startswith("tests.") else ():
            if isinstance(value, torch.Tensor):
                monkeypatch.setattr(module, key, value.to(device))
    with device if moves else nullcontext():
        yield device


@pytest.fixture
def device(place):
    return place


@pytest.fixture
def launches():
    """The kernels that have run in this test, as (back end, name)."""
    with record_launches() as found:
        yield found


@pytest.fixture
def backend(request, launches):
    """Runs the test on one back end, and asserts that its kernels ran, and no other's."""
    with use_backend(request.param):
        yield request.param
    ran, own = {backend for backend, _ in launches}, {request.param} - {"torch"}
    assert ran <= own, f"kernels of {ran} ran"
    assert ran == own or request.node.get_closest_marker("may_launch_nothing"), "no kernel ran"


@pytest.fixture
def sweep(request, backend):
    """All of a sweep's values, or only the last where the cases are sampled."""
    return lambda *values: values[-1:] if is_sampled(request.config, backend) else values


@pytest.fixture(scope="session")
def shared():
    """The folder of real data beside the checkout. CI must have it."""
    if not SHARED.is_dir():
        (pytest.fail if os.environ.get("LORENTZGNN_REQUIRE_DATA") else pytest.skip)(f"no {SHARED}")
    return SHARED


@pytest.fixture(scope="session")
def browser():
    """Chromium from the PATH. CI must have it."""
    if not (path := shutil.which("chromium") or shutil.which("google-chrome")):
        (pytest.fail if os.environ.get("LORENTZGNN_REQUIRE_DATA") else pytest.skip)("no chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    """A browser's tab. The test fails if its page throws, opens a dialog or uses the network."""
    tab, faults = browser.new_page(viewport={"width": 1280, "height": 900}, offline=True), []
    tab.on("pageerror", faults.append)
    tab.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    tab.on("request", lambda r: r.url.startswith(("file:", "data:")) or faults.append(r.url))
    yield tab
    tab.close()
    assert not faults
