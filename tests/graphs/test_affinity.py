import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from lorentzgnn.graphs import AffinityGraph, affinity


def products(rows, columns):
    return rows @ columns.mT + rows[..., :1] * columns[..., 1:2].mT  # not symmetric


@given(st.lists(st.integers(0, 40), max_size=6), st.sampled_from([0, 500, 10**6]))
def test_it_equals_the_dense_softmax(lengths, kept):
    ptr = torch.tensor([0, *lengths]).cumsum(0)
    segment = torch.repeat_interleave(ptr.diff())
    x, h, seed = torch.randn(3, len(segment), 3, dtype=torch.float64)
    dense = products(x, x).masked_fill(segment[:, None] != segment, -math.inf).softmax(1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(affinity, "_ENTRIES_KEPT", kept)
        patch.setattr(affinity, "_STRIP_ROWS", 7)
        got = AffinityGraph(x.split(2, dim=1), ptr, products) @ h.requires_grad_()
        assert_close((got, *torch.autograd.grad(got, h, seed)), (dense @ h, dense.T @ seed))


def test_a_nan_shows_in_its_sequence_alone():
    x, h = torch.randn(2, 12, 2)
    x[3, 0] = h[11, 0] = torch.nan
    out = AffinityGraph(x, torch.tensor([0, 4, 7, 12]), products) @ h
    assert out[:, 0].isnan().tolist() == [True] * 4 + [False] * 3 + [True] * 5


def test_no_tensor_grows_with_the_square_of_a_long_sequence(monkeypatch):
    class Largest(TorchDispatchMode):
        size = 0

        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            out = function(*args, **kwargs or {})
            self.size = max(self.size, out.numel() if isinstance(out, torch.Tensor) else 0)
            return out

    monkeypatch.setattr(affinity, "_ENTRIES_KEPT", 10**6)
    x = torch.randn(2000, 2, requires_grad=True)
    with Largest() as largest:
        graph = AffinityGraph(x, torch.tensor([0, 2000]), products)
        (graph @ x).sum().backward()
    assert largest.size == 2000 * affinity._STRIP_ROWS and not graph._blocks[0].weights


def test_rows_that_do_not_match_are_refused():
    with pytest.raises(ValueError, match="must be packed"):
        AffinityGraph([torch.ones(3, 2), torch.ones(4, 2)], torch.tensor([0, 3]), products)
