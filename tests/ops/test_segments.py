"""Sums, selections and searches within packed segments."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from lorentzgnn.ops import checked_ptr, segment_top, segment_totals
from lorentzgnn.ops.scan import decaying_sum
from lorentzgnn.ops.search import close_lists

pytestmark = pytest.mark.may_launch_nothing  # LLVM has kernels for only some of these

LENGTHS = st.lists(st.sampled_from([0, 1, 2, 15, 16, 17, 300]), min_size=1, max_size=5)


def bounds(lengths):
    ptr = torch.tensor([0, *lengths]).cumsum(0)
    segment = torch.repeat_interleave(ptr.diff())
    return checked_ptr(ptr, len(segment), ptr.device), segment[:, None] == segment


@given(LENGTHS, st.sampled_from([torch.float32, torch.float64]), st.integers(0, 20))
def test_top_takes_the_highest_of_each_segment(backend, lengths, dtype, most):
    special = torch.tensor([torch.nan, torch.inf, -torch.inf, 0.0, -0.0, 1, 1, -1])
    x = torch.cat([special, torch.randn(8)])[torch.randint(16, (sum(lengths),))].to(dtype)
    counts = torch.randint(most + 1, (len(lengths),))
    chosen = segment_top(x, bounds(lengths)[0], counts)
    for part, mask, count in zip(x.split(lengths), chosen.split(lengths), counts, strict=True):
        highest = part.sort(descending=True).values[:count]
        assert_close(part[mask].sort(descending=True).values, highest, equal_nan=True)


@given(LENGTHS, st.sampled_from([(True, True), (True, False), (False, True)]))
def test_decaying_sums_and_totals_equal_their_matrices(backend, lengths, sides):
    (ptr, together), x = bounds(lengths), torch.randn(sum(lengths), 3, dtype=torch.float64)
    gaps = (torch.arange(len(x))[:, None] - torch.arange(len(x))).double()
    felt = together & ((gaps >= 0) | sides[1]) & ((gaps <= 0) | sides[0])
    found = decaying_sum(x, ptr, 0.99, past=sides[0], future=sides[1])
    assert_close(found, (0.99 ** gaps.abs() * felt) @ x)
    assert_close(segment_totals(x, ptr), together.double() @ x)


def test_a_nan_stays_in_its_segment(backend):
    ptr, x = bounds([40, 3, 40])[0], torch.ones(83, 1)
    x[41] = torch.nan
    for out in (segment_totals(x, ptr), decaying_sum(x, ptr, 0.5)):
        assert out.isnan().flatten().tolist() == [False] * 40 + [True] * 3 + [False] * 40


@pytest.mark.backends("triton")
@given(LENGTHS, st.sampled_from([2, 20]), st.floats(0.1, 1.5))
def test_close_lists_miss_no_pair_and_stay_in_their_segment(backend, lengths, width, radius):
    (ptr, together), x = bounds(lengths), torch.randn(sum(lengths), width) / width**0.5
    source, target = close_lists(x, ptr, radius, 8).ends()
    listed = torch.zeros_like(together, dtype=torch.long)
    listed.index_put_((target, source), torch.ones_like(target), accumulate=True)
    distance = torch.cdist(x.double(), x.double()).masked_fill(~together, torch.inf)
    distance.fill_diagonal_(torch.inf)
    assert (listed[distance <= radius] == 1).all() and not listed[distance.isinf()].any()
    sparse = (distance < 1.01 * radius).sum(1) <= 8
    assert not listed[sparse][distance[sparse] > 1.01 * radius].any()
