"""The CPU's instruction sets, its choice of matmul, and its pool of buffers."""

import gc
import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from lorentzgnn import Lorentz, empty_cache
from lorentzgnn.backends.llvm import linear, memory

pytestmark = pytest.mark.cpu_only

SHAPES = {"avx512": "8 32", "avx2": "4 16", "default": "2 16", "neon": "2 32"}


def python(*arguments, **variables):
    command, root = [sys.executable, *arguments], Path(__file__).parents[2]
    return subprocess.run(
        command, capture_output=True, text=True, cwd=root, env=os.environ | variables
    )


@pytest.mark.parametrize("name", ["avx512", "avx2", "neon"])
def test_each_shape_of_kernel_is_right_and_compiles_for_its_processor(name):
    done = python("-m", "tests.backends.every_kernel", name)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[-1] == SHAPES[name]


def test_the_variables_cap_the_instruction_set():
    code = """
import os, runpy
def chosen(**variables):
    os.environ.update(variables)
    return runpy.run_path("lorentzgnn/backends/llvm/target.py")["TARGET"]
assert chosen(ATEN_CPU_CAPABILITY="default").lanes == 2
assert chosen(ATEN_CPU_CAPABILITY="", LORENTZGNN_CPU_CAPABILITY="AVX2").lanes <= 4
assert chosen(LORENTZGNN_CPU_CAPABILITY="default").lanes == 2
chosen(LORENTZGNN_CPU_CAPABILITY="avx3")
"""
    error = python("-c", code, LORENTZGNN_CPU_CAPABILITY="").stderr.splitlines()[-1]
    assert "LORENTZGNN_CPU_CAPABILITY must be one of" in error and "'avx3'" in error


class TestMatmul:
    @pytest.fixture
    def winner(self, monkeypatch, tmp_path):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
        return linear.winner.__wrapped__

    @pytest.mark.parametrize("verdict", ["own", "torch"])
    def test_a_machine_keeps_its_first_verdict(self, verdict, winner, monkeypatch):
        monkeypatch.setattr(linear, "_race", lambda *_: verdict)
        assert winner("narrow") == verdict
        monkeypatch.setattr(linear, "_race", lambda *_: pytest.fail("it raced again"))
        assert winner("narrow") == verdict

    def test_a_damaged_verdict_is_replaced(self, winner, tmp_path):
        winner("narrow")
        (file,) = (tmp_path / "lorentzgnn").iterdir()
        file.write_bytes(b"\xff")
        assert winner("narrow") == file.read_text()

    def test_a_home_that_cannot_be_written_is_no_obstacle(self, winner, tmp_path):
        (tmp_path / "lorentzgnn").write_text("not a folder")
        state = torch.get_rng_state()
        assert winner("wide") in ("own", "torch") and torch.equal(torch.get_rng_state(), state)


class TestPool:
    @pytest.fixture(autouse=True)
    def pool(self, monkeypatch):
        monkeypatch.setattr(memory, "pool", memory.Pool())

    def points(self, rows=4000, value=0.1):
        return Lorentz().from_euclidean(torch.full((rows, 32), value))

    def test_a_block_is_used_again_once_its_tensor_is_gone(self):
        first = self.points().data_ptr()
        assert self.points(3900).data_ptr() == first

    @pytest.mark.parametrize(
        "hold", [lambda x: x[5:], np.asarray, torch.from_dlpack, torch.Tensor.untyped_storage]
    )
    def test_whatever_holds_the_memory_keeps_its_values(self, hold):
        def values(held):
            is_storage = isinstance(held, torch.UntypedStorage)
            return torch.empty(0).set_(held) if is_storage else torch.as_tensor(held)

        held = hold(self.points())
        expected = values(held).clone()
        gc.collect()
        self.points(value=0.2)
        assert torch.equal(values(held), expected)

    def test_saving_a_tensor_writes_nothing_of_the_one_before_it(self):
        self.points(5000)
        x, file = self.points(), io.BytesIO()
        torch.save(x, file)
        assert x.untyped_storage().nbytes() == x.nbytes and file.tell() < x.nbytes + 4096

    def test_what_is_kept_is_bounded_and_can_be_freed(self):
        for rows in range(2000, 40_000, 1500):
            largest = self.points(rows).nbytes
        assert largest <= memory.pool.idle_bytes <= 2 * largest
        empty_cache()
        assert memory.pool.idle_bytes == 0
