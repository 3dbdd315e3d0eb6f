import itertools

import pytest
import torch

from lorentzgnn.metrics import relative_delta


def test_points_on_a_line_are_a_tree_and_a_circle_is_not():
    line, angle = torch.randn(900, 1) * torch.randn(5), torch.arange(900) * 2 * torch.pi / 900
    assert relative_delta(line, samples=100) < 1e-6
    assert relative_delta(torch.stack([angle.cos(), angle.sin()], 1), samples=100) > 0.4
    assert relative_delta(torch.ones(9, 2)) == relative_delta(torch.randn(3, 2)) == 0


def test_it_lies_between_half_of_the_four_point_delta_and_all_of_it():
    x = torch.randn(12, 3).double()
    d, worst = torch.cdist(x, x), 0.0
    for a, b, c, e in itertools.combinations(range(12), 4):
        sums = sorted([d[a, b] + d[c, e], d[a, c] + d[b, e], d[a, e] + d[b, c]])
        worst = max(worst, (sums[2] - sums[1]) / d.max())
    assert worst / 2 <= relative_delta(x) <= worst + 1e-12
    assert relative_delta((7 * x + 1).numpy()) == pytest.approx(relative_delta(x))


def test_bad_features_are_named():
    with pytest.raises(ValueError, match="NaN"):
        relative_delta(torch.full((5, 2), torch.nan))
    with pytest.raises(ValueError, match=r"\[count, width\]"):
        relative_delta(torch.ones(5))
