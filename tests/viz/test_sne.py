import pytest
import torch

from lorentzgnn import Poincare
from lorentzgnn.viz import cosne
from lorentzgnn.viz.sne import _affinities, _divergence_gradient

BALL = Poincare()


@pytest.fixture
def clusters():
    members = torch.arange(120) % 4
    centres = torch.eye(4, 6) * torch.tensor([0.5, 1.2, 2.0, 2.8])[:, None]
    return BALL.from_euclidean(centres[members] + 0.1 * torch.randn(120, 6)), members


def test_clusters_and_norms_survive(clusters):
    x, members = clusters
    points = cosne(BALL.cdist(x, x), norms=x.norm(dim=1), perplexity=15)
    nearest = BALL.cdist(points, points).fill_diagonal_(torch.inf).argmin(1)
    assert torch.equal(members[nearest], members)
    assert (points.norm(dim=1) - x.norm(dim=1)).abs().mean() < 0.05


def test_the_seed_alone_decides_the_layout(clusters):
    distances = BALL.cdist(clusters[0], clusters[0])
    state = torch.get_rng_state()
    first, again, other = (cosne(distances, seed=seed, steps=10) for seed in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert torch.equal(state, torch.get_rng_state())


def test_the_written_gradient_equals_autograd():
    x = torch.randn(400, 3)  # more than one block
    affinities = _affinities(torch.cdist(x, x), 10)
    points = BALL.from_euclidean(torch.randn(400, 2).double()).requires_grad_()
    others = ~torch.eye(400, dtype=torch.bool)
    kernel = 1 / (BALL.dist2(points[:, None], points)[others] + 0.1**2)
    (-(affinities[others] * (kernel / kernel.sum()).log()).sum()).backward()
    gradient = _divergence_gradient(torch.view_as_complex(points.detach()), affinities, 1)
    torch.testing.assert_close(torch.view_as_real(gradient), points.grad, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("count", [0, 1, 2, 9])
def test_few_or_coincident_points_stay_inside_the_disk(count):
    points = cosne(torch.zeros(count, count).numpy(), norms=torch.ones(count), steps=100)
    assert points.shape == (count, 2)
    assert (points.norm(dim=1) < 1).all()


@pytest.mark.parametrize(
    ("distances", "options", "cause"),
    [
        (torch.zeros(3, 2), {}, "square"),
        (torch.full((2, 2), torch.nan), {}, "finite"),
        (torch.zeros(1).expand(10_001, 10_001), {}, "at most 10000"),
        (torch.zeros(2, 2), {"norms": torch.tensor([0.5, 3.0])}, "unit ball"),
        (torch.zeros(2, 2), {"perplexity": 0}, "perplexity"),
    ],
)
def test_bad_input_is_refused(distances, options, cause):
    with pytest.raises(ValueError, match=cause):
        cosne(distances, **options)
