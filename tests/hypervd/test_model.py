import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.hypervd_dense import dense_logits, dense_loss, pad
from lorentzgnn import use_backend
from lorentzgnn.nn import without_spaces
from lorentzgnn_hypervd import HyperVD, InputError, mil_loss
from lorentzgnn_hypervd.models.inputs import InputMap, changes_over_time, continues
from lorentzgnn_hypervd.reporting.paper import TABLES
from lorentzgnn_hypervd.settings import RECIPES, ModelSettings, pick
from tests.hypervd.helpers import packed
from tests.hypervd.stand_in import file_of, real_videos

SMALL = {"visual_dim": 12, "audio_dim": 4, "hidden": 16, "width": 16, "coordinates": 8}
PAPER = {
    variant.name: variant
    for table in TABLES.values()
    for variant in table
    if "model" not in variant.changes
}
OPTIONS = [
    *{repr(variant.changes): variant.changes for variant in PAPER.values()}.values(),
    *RECIPES.values(),
    {"gamma": 0.5},
    {"threshold": 0.1},
    {"geometry": "poincare", "conv": "hyper"},
    {"geometry": "euclidean", "conv": "hyper", "convs": 2},
    {"conv": "tangent", "convs": 2},
    {"curvature": 0.5, "learn_curvature": True, "learn_bandwidth": True},
]
LENGTHS = st.lists(st.integers(1, 40), min_size=1, max_size=5)


def architecture(changes):
    return pick(ModelSettings, changes) | ({"audio_dim": 0} if "audio" in changes else {})


@pytest.fixture(scope="module")
def entries(xd):
    """The 12 inputs on which the authors' logits are known: visual [5, T, D], audio [T, D]."""
    found = {}
    for split, name in real_videos(xd):
        *crops, audio = (
            np.load(file_of(xd / "features", split, name, part)) for part in [*range(5), "vggish"]
        )
        found[name] = np.stack(crops)[:, : len(audio)], audio
    t = np.linspace(0, 1, 120)[:, None]
    edits = {
        "frozen": lambda x: x[..., [0] * 40 + list(range(40)), :],
        "fade": lambda x: (1 - t) * x[..., :1, :] + t * x[..., 50:51, :],
        "loud": lambda x: 4 * x,
        "two": lambda x: x[..., :2, :],
    }
    source = found["A.Beautiful.Mind.2001__#00-40-52_00-42-01_label_A"]
    return found | {name: tuple(map(edit, source)) for name, edit in edits.items()}


@pytest.fixture
def released(xd, device, launches):
    model = HyperVD.load(xd / "hypervd_pretrained.pkl").to(device)
    launches.clear()  # a model is always initialised on the default back end
    return model


def pack_crops(entries, names, crops=5):
    visual = [crop for name in names for crop in entries[name][0][:crops]]
    audio = [entries[name][1] for name in names for _ in range(crops)]
    ptr = torch.tensor([0, *map(len, visual)]).cumsum(0)
    return *(torch.tensor(np.concatenate(x), dtype=torch.float32) for x in (visual, audio)), ptr


def test_released_weights_give_the_authors_logits_alone_and_packed(released, xd, entries, sweep):
    model, device = released, released.bias.device
    expected = np.load(xd / "hypervd_logits.npz")
    assert len(expected) == len(entries) == 12
    for names in sweep(
        *([name] for name in expected), list(expected), [*list(expected)[:2], "two"]
    ):
        with torch.no_grad():
            logits = model(*(x.to(device) for x in pack_crops(entries, names)))
        assert logits.dtype == torch.float32
        wanted = np.concatenate([expected[name].ravel() for name in names])
        np.testing.assert_allclose(logits.cpu(), wanted, rtol=0, atol=1e-2, err_msg=str(names))


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-6), (torch.float32, 2e-3)])
def test_gradients_match_the_dense_equations(released, entries, dtype, tolerance, backend, device):
    model, names = released.to(dtype), ["fade", "two", next(iter(entries))]
    visual, audio, ptr = (x.to(device) for x in pack_crops(entries, names, crops=1))
    labels = torch.ones(3, dtype=torch.float64, device=device)
    mil_loss(model(visual.to(dtype), audio.to(dtype), ptr), ptr, labels).backward()

    weights = {name: p.detach().double().requires_grad_() for name, p in model.named_parameters()}
    logits = dense_logits(weights, pad(visual.double(), ptr), pad(audio.double(), ptr), ptr.diff())
    dense_loss(logits, ptr.diff(), labels).backward()
    for name, parameter in model.named_parameters():
        wanted = weights[name].grad
        assert wanted.norm() > 0
        assert (parameter.grad - wanted).norm() <= tolerance * wanted.norm(), name


def test_gradients_flow_through_the_similarity_graph(xd, entries):
    """With the conv's input held still, the graph is the only way back to the features."""
    model = HyperVD.load(xd / "hypervd_pretrained.pkl")
    model.branches["similarity"][0].register_forward_pre_hook(lambda _, a: (a[0].detach(), a[1]))
    model.encode(*pack_crops(entries, ["fade"], crops=1))[0].sum().backward()
    assert model.fusion.visual.layers[0].weight.grad.norm() > 0


def test_bf16_keeps_the_geometry_in_float32(xd, entries):
    model = HyperVD.load(xd / "hypervd_pretrained.pkl")
    batch = pack_crops(entries, list(entries), crops=1)
    with torch.no_grad():
        exact = model(*batch)
        with torch.autocast("cpu", torch.bfloat16):
            points, logits = model.encode(*batch), model(*batch)
    assert {x.dtype for x in (*points, logits)} == {torch.float32}
    assert 0 < (logits - exact).abs().mean() < 0.01 * exact.abs().mean()


def count_parameters(**changes):
    return sum(parameter.numel() for parameter in HyperVD(**changes).parameters())


def test_parameter_counts_match_the_paper():
    assert count_parameters() == 607_043
    assert count_parameters(audio_dim=0) == 598_851
    published = [variant for variant in PAPER.values() if variant.million_parameters]
    assert len({variant.million_parameters for variant in published}) == 7
    for variant in published:
        millions = count_parameters(**architecture(variant.changes)) / 1e6
        assert millions == pytest.approx(variant.million_parameters, abs=1e-3), variant.name


@pytest.mark.parametrize("changes", OPTIONS, ids=str)
def test_every_variant_trains_all_its_weights_and_keeps_videos_apart(changes, device):
    model = HyperVD(**SMALL | architecture(changes)).to(device)
    visual, audio, ptr = (x.to(device) for x in packed([7, 1, 20], 12, 4))
    mil_loss(model(visual, audio, ptr), ptr, torch.tensor([1, 0, 1], device=device)).backward()
    for name, parameter in model.named_parameters():
        assert parameter.grad.isfinite().all() and parameter.grad.any(), name
    model.eval()
    alone = model(visual[8:], audio[8:], ptr[2:] - 8)
    torch.testing.assert_close(model(visual, audio, ptr)[8:], alone, rtol=1e-3, atol=1e-3)


@pytest.mark.backends("triton")
@pytest.mark.parametrize(
    ("changes", "pool", "compiled"),
    [
        ({}, "logits", True),
        ({"learn_curvature": True, "learn_bandwidth": True, "threshold": 0.1}, "scores", False),
        ({"geometry": "poincare", "similarity": "cosine", "gamma": 0.5}, "logits", False),
    ],
    ids=str,
)
def test_a_step_on_triton_equals_that_on_torch(changes, pool, compiled, backend, device, launches):
    model = HyperVD(**SMALL, **changes).to(device, torch.float64).eval()
    launches.clear()
    visual, audio, ptr = packed([7, 1, 20], 12, 4)
    inputs = 0.2 * visual.to(model.bias), 0.2 * audio.to(model.bias), ptr
    labels = torch.tensor([1, 0, 1], device=device)

    def loss():
        return mil_loss(model(*inputs), ptr, labels, pool=pool)

    found = (torch.compile(loss, fullgraph=True, backend="aot_eager") if compiled else loss)()
    assert {"_close_rows", "messages", "_scan", "_top"} <= {name for _, name in launches}
    with use_backend("torch"):
        expected = loss()
    results = ((x, *torch.autograd.grad(x, list(model.parameters()))) for x in (found, expected))
    torch.testing.assert_close(*results, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize(
    "change",
    [
        {"gamma": 2.0},
        {"bandwidth": 1.0},
        {"threshold": 0.99},
        {"epsilon": 1.0},
        {"similarity": "cosine"},
        {"curvature": 2.0},
        {"gate": "norm"},
    ],
    ids=str,
)
def test_each_constant_changes_the_logits(change):
    batch = packed([30], 12, 4)
    model, changed = HyperVD(**SMALL).eval(), HyperVD(**SMALL, **change).eval()
    changed.load_state_dict(without_spaces(model.state_dict()), strict=False)
    assert (model(*batch) - changed(*batch)).abs().max() > 1e-4


def test_the_logits_are_the_mean_of_the_branches():
    model, batch = HyperVD(**SMALL).eval(), packed([9, 4], 12, 4)
    similarity, temporal = model(*batch, per_branch=True)
    assert not torch.allclose(similarity, temporal)
    torch.testing.assert_close((similarity + temporal) / 2, model(*batch))


def test_changes_over_time_stay_within_each_video():
    x, ptr = torch.tensor([[0.0], [2], [-2], [50], [7], [8]]), torch.tensor([0, 3, 4, 6])
    assert changes_over_time(x, continues(ptr, 6)).flatten().tolist() == [2, 3, 4, 0, 1, 1]


def test_a_long_video_is_scored_in_blocks_with_the_same_result():
    model, batch = (
        HyperVD(**SMALL, branches="temporal", motion=True).eval(),
        packed([2049, 3000], 12, 4),
    )
    with torch.no_grad():
        blocked = model(*batch)
    torch.testing.assert_close(blocked, model(*batch), rtol=1e-4, atol=1e-4)


def test_bad_arguments_are_named():
    visual, audio, ptr = packed([4])
    with pytest.raises(ValueError, match=r"visual must be \[N, 1024\]"):
        HyperVD()(visual[:, :5], audio, ptr)
    with pytest.raises(ValueError, match=r"audio must be \[4, 128\], got None"):
        HyperVD()(visual, None, ptr)
    with pytest.raises(InputError, match="gated fusion needs audio"):
        HyperVD(fusion="gated", audio_dim=0)
    with pytest.raises(ValueError, match="ptr must rise"):
        mil_loss(torch.zeros(4), torch.tensor([0, 3]), torch.ones(1))


@given(LENGTHS, st.integers(1, 20), st.sampled_from(["logits", "scores"]))
def test_loss_pools_the_highest_snippets_of_each_video(lengths, q, pool):
    logits = 3 * torch.randn(sum(lengths), dtype=torch.float64)
    labels = torch.arange(len(lengths)).double() % 2
    highest = [z.sort(descending=True).values[: len(z) // q + 1] for z in logits.split(lengths)]
    scores = [z.mean().sigmoid() if pool == "logits" else z.sigmoid().mean() for z in highest]
    loss = mil_loss(logits, torch.tensor([0, *lengths]).cumsum(0), labels, q=q, pool=pool)
    torch.testing.assert_close(loss, F.binary_cross_entropy(torch.stack(scores), labels))


@pytest.mark.parametrize("pool", ["logits", "scores"])
def test_loss_keeps_its_gradient_where_scores_saturate_and_shows_a_nan(pool):
    logits, ptr = torch.full([3], 60.0, requires_grad=True), torch.tensor([0, 3])
    mil_loss(logits, ptr, torch.zeros(1), pool=pool).backward()
    assert logits.grad.sum() == pytest.approx(1)
    assert mil_loss(torch.tensor([0, torch.nan, 0]), ptr, torch.zeros(1), pool=pool).isnan()


@given(LENGTHS, st.sampled_from([None, 1, 4]), st.integers(1, 50))
def test_the_scene_is_the_mean_of_the_video_or_of_the_window(lengths, window, block):
    x, _, ptr = packed(lengths, 3, 1)
    plain, centred = (
        torch.cat([*InputMap(3, 0, motion=True, scene=share, window=window).blocks(x, ptr, size)])
        for share, size in ((0, len(x)), (0.75, block))
    )
    means = [
        (video[max(t + 1 - window, 0) : t + 1] if window else video).mean(dim=0)
        for video in plain.split(lengths)
        for t in range(len(video))
    ]
    torch.testing.assert_close(centred, plain - 0.75 * torch.stack(means))
