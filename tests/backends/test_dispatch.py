"""Which back end runs, and the errors for one that cannot."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch._subclasses import FakeTensorMode

from lorentzgnn import BackendError, Lorentz, find_device, nn, use_backend
from lorentzgnn.backends import dispatch

pytestmark = pytest.mark.cpu_only

CUDA = torch.device("cuda")


def ran(launches):
    names = {backend for backend, _ in launches}
    launches.clear()
    return names or {"torch"}


def lift():
    return Lorentz().from_euclidean(torch.ones(3, 4))


def in_another_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def python(code, **variables):
    """The last line that a new process prints, or of its error."""
    environment = {k: v for k, v in os.environ.items() if k != "TRITON_INTERPRET"} | variables
    command = [sys.executable, "-c", f"import torch, lorentzgnn\n{code}"]
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    return (done.stderr if done.returncode else done.stdout).splitlines()[-1]


def test_blocks_nest_and_end_even_on_an_error(launches):
    with pytest.raises(ZeroDivisionError), use_backend("torch"):
        with use_backend("llvm"):
            lift()
            assert ran(launches) == {"llvm"}
        lift()
        assert ran(launches) == {"torch"}
        raise ZeroDivisionError
    lift()
    assert ran(launches) == {"llvm"}


def test_a_block_is_local_to_its_thread(launches):
    with use_backend("torch"):
        in_another_thread(lift)
    assert ran(launches) == {"llvm"}


@pytest.mark.parametrize("elsewhere", ["torch", "llvm"])
@pytest.mark.parametrize("where", [lambda run: run(), in_another_thread], ids=["here", "thread"])
def test_a_backward_pass_uses_the_back_end_of_its_forward_pass(backend, elsewhere, where, launches):
    m, edges = Lorentz(), torch.randint(5, (2, 12))
    x = m.from_euclidean(torch.randn(5, 4, requires_grad=True))
    for conv in (nn.HyperConv, nn.HyperAttentionConv, nn.TangentConv):
        x = conv(4, 4, m)(x, edges)
    loss = m.cdist(x, x).sum() + m.edge_dist(x, x, edges).sum()
    launches.clear()
    where(use_backend(elsewhere)(loss.backward))
    assert {name for name, _ in launches} == {backend} - {"torch"}


def test_an_unknown_name_is_refused():
    with pytest.raises(ValueError, match="'triton', 'llvm', 'torch'.*'cuda'"), use_backend("cuda"):
        pass


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("torch", "['torch', 'torch']"),
        ("tritn", "LORENTZGNN_BACKEND must be one of ['triton', 'llvm', 'torch'], not 'tritn'"),
        ("triton", "cannot run on cpu: it needs a CUDA or ROCm device, or TRITON_INTERPRET=1"),
    ],
)
def test_the_variable_holds_for_every_thread_of_a_process(name, expected):
    if name == "triton":
        pytest.importorskip("triton")
    code = """
from concurrent.futures import ThreadPoolExecutor
from lorentzgnn.backends.dispatch import choose
def name():
    lorentzgnn.Lorentz().from_euclidean(torch.ones(2))
    return choose("sparse", torch.ones(2, 2)).NAME
print([name(), ThreadPoolExecutor().submit(name).result()])
"""
    assert expected in python(code, LORENTZGNN_BACKEND=name)


@pytest.fixture
def reloading(monkeypatch):
    """The Triton back end is imported, and chosen, anew."""
    for name in [name for name in sys.modules if name.startswith("lorentzgnn.backends.triton")]:
        monkeypatch.delitem(sys.modules, name)
    for name in ("load", "backend_for"):
        monkeypatch.setattr(dispatch, name, getattr(dispatch, name).__wrapped__)
    return monkeypatch


def test_without_triton_a_gpu_uses_torch_and_asking_for_it_is_an_error(reloading, recwarn):
    reloading.setitem(sys.modules, "triton", None)
    assert dispatch.backend_for(None, CUDA).NAME == "torch" and not recwarn
    with pytest.raises(BackendError, match="'triton' cannot run: .*triton"), use_backend("triton"):
        pass


def test_too_old_a_triton_is_named(reloading):
    reloading.setattr(pytest.importorskip("triton"), "__version__", "3.5.1")
    with pytest.warns(UserWarning, match="3.6 or later, and 3.5.1 .* slower"):
        assert dispatch.backend_for(None, CUDA).NAME == "torch"
    with pytest.raises(BackendError, match="3.6 or later"), use_backend("triton"):
        pass


def test_a_gpu_gets_triton_and_never_llvm():
    pytest.importorskip("triton")
    assert dispatch.backend_for(None, CUDA).NAME == "triton"
    with pytest.raises(BackendError, match="'llvm' cannot run on cuda: it takes CPU tensors only"):
        dispatch.backend_for("llvm", CUDA)


def test_mps_is_refused_at_the_first_call():
    with FakeTensorMode(), pytest.raises(BackendError, match="float64, which MPS does not have"):
        Lorentz().from_euclidean(torch.empty(3, 4, device="mps"))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("mps", "MPS does not have"),
        ("gpu", "'gpu' is not a device"),
        ("cuda:99", "cuda:99 does not exist"),
        ("meta", "cannot compute in float64"),
    ],
)
def test_a_device_that_cannot_work_is_refused_in_one_line(name, cause):
    with pytest.raises(BackendError, match=cause) as failure:
        find_device(name)
    assert "\n" not in str(failure.value)


@pytest.mark.skipif(torch.cuda.is_available(), reason="the GPU would work")
def test_by_default_a_gpu_that_does_not_work_is_passed_over(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.warns(UserWarning, match="Using the CPU"):
        assert find_device() == torch.device("cpu")
