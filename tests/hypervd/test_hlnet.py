from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from lorentzgnn_hypervd import HLNet, HyperVD, InputError
from lorentzgnn_hypervd.models import released
from lorentzgnn_hypervd.settings import Settings
from tests.hypervd.helpers import TINY, packed, read_rows
from tests.hypervd.stand_in import file_of, real_videos

BENCHMARKS = str(Path(__file__).parents[2] / "benchmarks")


@pytest.fixture
def dense(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    import hlnet_dense

    return hlnet_dense


def random_weights():
    """Small ones, under the authors' names."""
    shapes = {"conv1d1": (8, 9, 1), "conv1d2": (6, 8, 1), "classifier": (1, 12)}
    shapes |= {"approximator.0": (8, 6, 1), "approximator.2": (4, 8, 1)}
    shapes |= {"conv1d_approximator": (1, 4, 5)} | {f"gc{n}.residual": (4, 6, 5) for n in (1, 3, 5)}
    sizes = {f"{name}.bias": shape[:1] for name, shape in shapes.items()}
    shapes |= {f"gc{n}": (6 if n % 2 else 4, 4) for n in range(1, 7)}
    sizes |= {f"{name}.weight": shape for name, shape in shapes.items()}
    return {
        name: (0.4 * torch.randn(size)).double().requires_grad_() for name, size in sizes.items()
    }


def test_logits_loss_and_gradients_equal_the_dense_equations(dense):
    from hypervd_dense import pad

    theirs, labels = random_weights(), torch.tensor([1.0, 0, 1, 0]).double()
    model = HLNet(visual_dim=6, audio_dim=3, hidden=8, width=6, coordinates=4).double().eval()
    model.load_state_dict(released.convert(theirs)[1])
    visual, audio, ptr = packed([1, 37, 3, 20], 6, 3)
    visual, audio = 9 * visual.double() - 0.5, audio.double()
    logits = dense.dense_logits(theirs, pad(torch.cat([visual, audio], 1), ptr), ptr.diff())
    real = pad(torch.ones(len(visual)), ptr).bool()
    assert_close(model(visual, audio, ptr), logits[0][real])
    assert_close(model.online(visual, audio, ptr), logits[1][real])

    ours, expected = (
        model.loss(visual, audio, ptr, labels),
        dense.dense_loss(*logits, ptr.diff(), labels),
    )
    assert_close(ours, expected)
    (ours + expected).backward()
    gradients = released.convert({name: weight.grad for name, weight in theirs.items()})[1]
    assert_close({name: weight.grad for name, weight in model.named_parameters()}, gradients)


def test_the_released_weights_give_the_authors_logits(xd):
    model, known = HLNet.load(xd / "hlnet_pretrained.pkl"), np.load(xd / "hlnet_logits.npz")
    for split, name in real_videos(xd):
        length = known[name].shape[-1]
        *crops, audio = (
            torch.from_numpy(np.load(file_of(xd / "features", split, name, part))[:length])
            for part in [*range(5), "vggish"]
        )
        batch = torch.cat(crops), audio.repeat(5, 1), torch.arange(6) * length
        with torch.no_grad():
            logits = torch.stack([model(*batch), model.online(*batch)]).view(2, 5, -1)
        np.testing.assert_allclose(logits, known[name], rtol=0, atol=1e-2)
    with pytest.raises(InputError, match="holds the model hlnet, not hypervd"):
        HyperVD.load(xd / "hlnet_pretrained.pkl")


def test_the_benchmark_runs(xd, monkeypatch, capsys):
    monkeypatch.syspath_prepend(BENCHMARKS)
    import hlnet_speed

    monkeypatch.setattr("sys.argv", ["hlnet_speed.py", str(xd), "--quick"])
    hlnet_speed.main()
    assert capsys.readouterr().out.count("padded dense") == 2


def test_it_brings_its_own_defaults_and_refuses_hypervds_settings():
    settings = Settings.of({"model": "hlnet"})
    assert settings.model == HLNet().settings
    assert [settings.train.rate(epoch) for epoch in (1, 9, 10)] == pytest.approx([1e-4, 1e-4, 1e-5])
    detour = HLNet(fusion="detour")
    assert detour.settings == Settings.of({"model": "hlnet", "fusion": "detour"}).model
    assert detour.fusion.out_channels == 256
    with pytest.raises(InputError, match="geometry is a setting of HyperVD"):
        Settings.of({"model": "hlnet", "geometry": "poincare"})


@pytest.mark.usefixtures("study")
def test_the_online_head_learns_at_half_the_rate_in_bf16_too(hypervd):
    options = "--model", "hlnet", "--epochs", 1, "--precision", "bf16"
    assert hypervd("train", "data", "--out", "hl", *TINY, *options).code == 0
    groups = torch.load("hl/last.pt")["progress"]["optimizer"]["param_groups"]
    assert [group["lr"] for group in groups] == [1e-4, 5e-5] and len(groups[1]["params"]) == 6


def test_ablate_sets_it_beside_hypervd_or_varies_it_alone(hypervd, data, tmp_path):
    ablate = "ablate", data, "--hidden", 8, "--no-adapt-to-size", "--epochs", 1, "--seeds", 0
    outcome = hypervd(*ablate, "--out", tmp_path / "all", "--tables", "models", "--curvature", 2)
    rows = read_rows(tmp_path / "all/results.csv")
    assert [row["published_ap"] for row in rows] == ["78.64", "79.86", "85.67"]
    assert len({row["parameters"] for row in rows}) == 3 and "hidden 8" in outcome.out

    alone = *ablate, "--model", "hlnet", "--out", tmp_path / "alone", "--tables"
    assert "not geometry" in hypervd(*alone, "geometry").error()
    assert "model hlnet" in hypervd(*alone, "streams").out
    assert HLNet.load(tmp_path / "alone/runs/audio-false/seed-0").settings.audio_dim == 0
