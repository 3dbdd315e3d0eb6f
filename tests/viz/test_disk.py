import io

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

from lorentzgnn import Euclidean, Lorentz, Poincare
from lorentzgnn.viz import geodesic_arcs, plot_disk, to_disk

DISK = Poincare()


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.mark.parametrize("manifold", [Lorentz(4.0), Poincare(0.25)])
def test_width_two_is_an_isometry_up_to_curvature(manifold):
    x = manifold.from_euclidean(torch.randn(20, 2).double())
    points = to_disk(x, manifold)
    torch.testing.assert_close(DISK.cdist(points, points), manifold.cdist(x, x) * manifold.c**0.5)


@pytest.mark.parametrize("width", [1, 7])
def test_other_widths_keep_the_distance_from_the_origin(width, device):
    vectors = torch.randn(20, width).double()
    points = to_disk(Lorentz().from_euclidean(vectors).to(device), Lorentz().to(device))
    torch.testing.assert_close(DISK.dist0(points), vectors.norm(dim=1))


@given(st.lists(st.floats(-3, 3), min_size=4, max_size=4))
def test_arcs_are_shortest_paths(coordinates):
    ends = DISK.from_euclidean(torch.tensor(coordinates, dtype=torch.float64).view(2, 2))
    arc = geodesic_arcs(ends[:1], ends[1:])[0]
    torch.testing.assert_close(arc[[0, -1]], ends)
    torch.testing.assert_close(DISK.dist(arc[:-1], arc[1:]).sum(), DISK.dist(*ends))


@pytest.mark.parametrize(("manifold", "samples"), [(Lorentz(), 24), (Euclidean(), 2)])
def test_each_edge_is_drawn_once(ax, manifold, samples):
    x = manifold.from_euclidean(torch.randn(3, 2)).requires_grad_()
    plot_disk(x, manifold, edge_index=torch.tensor([[0, 1, 2, 2], [1, 0, 1, 2]]), ax=ax)
    assert [len(line) for line in ax.collections[0].get_segments()] == [samples] * 2


def test_users_text_stays_text(ax):
    names = [r"$\broken{$", "_hidden"]
    plot_disk(torch.zeros(2, 2), DISK, labels=names, color=names, ax=ax)
    ax.figure.savefig(io.BytesIO())  # would fail if the name were read as mathematics
    assert [text.get_text() for text in ax.texts] == names
    assert [text.get_text() for text in ax.get_legend().get_texts()] == names


def test_floats_get_a_colour_bar_and_labels_may_be_few(ax):
    plot_disk(torch.zeros(3, 2), DISK, color=torch.rand(3), labels={2: "root"}, ax=ax)
    assert len(ax.figure.axes) == 2
    assert [text.get_text() for text in ax.texts] == ["root"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"x": torch.full((2, 2), torch.nan)}, "x holds NaN"),
        ({"color": [1, 2, 3]}, "color has shape"),
        ({"color": [0.0, torch.nan]}, "color holds NaN"),
        ({"labels": ["a"]}, "1 entries for 2 points"),
        ({"labels": {5: "a"}}, "point 5"),
        ({"edge_index": torch.tensor([[0], [2]])}, "node 2"),
    ],
)
def test_bad_input_is_refused(ax, options, cause):
    with pytest.raises(ValueError, match=cause):
        plot_disk(**{"x": torch.zeros(2, 2), "manifold": DISK, "ax": ax, **options})
