import json

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from transformers import AutoModel, audio_utils

from lorentzgnn_hypervd.errors import InputError
from lorentzgnn_hypervd.extract.hub import HubNetwork, find_model
from lorentzgnn_hypervd.extract.i3d import I3D
from lorentzgnn_hypervd.extract.motion import Motion, Window, optical_flow
from lorentzgnn_hypervd.extract.sound import SAMPLES, log_mel
from lorentzgnn_hypervd.extract.vggish import MelStatistics, VGGish
from lorentzgnn_hypervd.extract.weights import load_weights
from tests.hypervd.clips import save_tiny_model
from tests.hypervd.helpers import RunsCode


def test_i3d_gives_the_golden_features(shared):
    folder, network = shared / "data/extractors", I3D()
    load_weights(network, folder / "i3d_rgb_scratch.safetensors", "I3D")
    golden = np.load(folder / "i3d_golden.npz")
    features = network(torch.from_numpy(golden["frames"])[None])[0]
    np.testing.assert_allclose(features, golden["features"], atol=1e-4)


def test_the_log_mel_agrees_with_that_of_transformers():
    times = np.arange(SAMPLES) / 16000
    samples = 0.3 * np.sin(2 * np.pi * 4000 * times**2)
    samples += 0.01 * np.random.default_rng(0).standard_normal(SAMPLES)
    bands = audio_utils.mel_filter_bank(257, 64, 125, 7500, 16000, triangularize_in_mel_space=True)
    window = audio_utils.window_function(400, "hann", periodic=True)
    mel = audio_utils.spectrogram(samples, window, 400, 160, 512, center=False, mel_filters=bands)
    assert mel.shape == (64, 96)
    np.testing.assert_allclose(log_mel(samples.astype("f")), np.log(mel.T + 0.01), atol=1e-4)


def test_silence_has_features_of_zero():
    assert not MelStatistics()(torch.from_numpy(log_mel(np.zeros(SAMPLES)))[None]).any()


@torch.no_grad()
def test_vggish_follows_its_definition():
    torch.manual_seed(0)
    network, windows = VGGish(), torch.randn(1, 96, 64)
    weights, x = network.state_dict(), windows[:, None].double()
    assert sum(map(torch.numel, weights.values())) == 72_141_184

    def of(layer):
        return weights[f"{layer}.weight"].double(), weights[f"{layer}.bias"].double()

    for index in (0, 3, 6, 8, 11, 13):
        x = F.conv2d(x, *of(f"features.{index}"), padding=1).relu()
        x = x if index in (6, 11) else F.max_pool2d(x, 2)
    x = torch.einsum("nctf->ntfc", x).reshape(1, -1)
    for index in (0, 2, 4):
        x = F.linear(x, *of(f"embeddings.{index}")).relu()
    torch.testing.assert_close(network(windows).double(), x, atol=1e-6, rtol=0)


def texture(right=0.0, down=0.0):
    y, x = np.mgrid[:112, :112] - np.array([down, right])[:, None, None]
    return 0.5 + 0.2 * (np.sin(x / 5 + np.sin(y / 9)) + np.sin(y / 6 + np.cos(x / 11)))


@pytest.mark.parametrize("shift", [(0.5, 0), (-2, 1), (3, -4)])
def test_the_flow_is_the_shift(shift):
    before, after = (torch.tensor(x).float()[None, None] for x in (texture(), texture(*shift)))
    inner = optical_flow(before, after)[0, :, 16:-16, 16:-16].flatten(1)
    assert inner.median(dim=1).values.tolist() == pytest.approx(shift, abs=0.2)


def test_motion_finds_a_struggle_and_not_a_pan():
    def film(paint):
        return Motion(np.stack([255 * paint(step) for step in range(6)]).astype(np.uint8))

    def struggle(step):
        picture = texture()
        picture[8:32, 84:104] = texture(2 * (-1) ** step)[8:32, 84:104]
        return picture

    still, pan, fight = film(lambda _: texture()), film(texture), film(struggle)
    assert still.features().abs().max() < 1e-3 and still.window(1.5) == Window()
    agitation = [(2 * motion.features().view(8, 32)[2, -1]).expm1() for motion in (pan, fight)]
    assert agitation[1] > 10 * agitation[0]
    size, down, right = fight.window(1.5)
    assert size == 0.5 and down < 0.2 and right > 0.8


def test_weights_are_read_without_running_code(tmp_path):
    network, path = torch.nn.BatchNorm1d(2), tmp_path / "weights.pt"
    names = "weight", "bias", "running_mean", "running_var", "logits"
    torch.save(dict.fromkeys(names, torch.ones(2) * 3), path, _use_new_zipfile_serialization=False)
    load_weights(network, path, "such")
    assert network.bias.tolist() == [3, 3] and not network.training
    with pytest.raises(InputError, match=r"not other weights: no weight of shape \[3\]"):
        load_weights(torch.nn.BatchNorm1d(3), path, "other")
    torch.save({"weight": RunsCode(tmp_path / "ran")}, path)
    with pytest.raises(InputError, match="weights.pt: refused"):
        load_weights(network, path, "such")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("kind", "frames"), [("xclip", 2), ("vit", 2), ("videomae", 16)])
def test_models_of_each_kind_give_the_same_row_each_time(tmp_path, kind, frames):
    save_tiny_model(tmp_path, kind)
    clips = torch.randint(256, (2, frames, 32, 32, 3), dtype=torch.uint8)
    first, second = (HubNetwork(tmp_path, kind) for _ in range(2))
    assert (first.frames, first.side, first(clips).shape) == (frames, 32, (2, 16))
    torch.testing.assert_close(second(clips[1:]), first(clips)[1:])


def test_xclip_is_its_own_vision_model_on_each_frame_twice(tmp_path):
    clip = torch.randint(256, (4, 32, 32, 3), dtype=torch.uint8)
    pixels = (clip / 255 - torch.tensor([0.4, 0.5, 0.6])) / torch.tensor([0.2, 0.3, 0.4])
    eight = pixels.permute(0, 3, 1, 2).repeat_interleave(2, dim=0)
    expected = AutoModel.from_pretrained(save_tiny_model(tmp_path)).vision_model(eight)
    found = HubNetwork(tmp_path, "tiny")(clip[None])[0]
    torch.testing.assert_close(found, expected.pooler_output.mean(dim=0))


def test_a_models_own_code_and_pickles_are_refused(tmp_path):
    config = json.loads((save_tiny_model(tmp_path, "vit") / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 2}))
    with pytest.raises(InputError, match="its weights lack"):
        HubNetwork(tmp_path, "tiny")
    (tmp_path / "model.safetensors").unlink()
    torch.save({"weight": RunsCode(tmp_path / "ran")}, tmp_path / "pytorch_model.bin")
    with pytest.raises(InputError, match="cannot be loaded"):
        HubNetwork(tmp_path, "tiny")
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.C", "AutoModel": "own.M"}}
    (tmp_path / "config.json").write_text(json.dumps(own))
    with pytest.raises(InputError, match="cannot be loaded"):
        HubNetwork(tmp_path, "tiny")
    assert not (tmp_path / "ran").exists()


def test_a_model_comes_from_the_hub():
    name = "facebook/dinov2-small"
    try:
        folder = find_model(name, None)
    except InputError as error:
        pytest.skip(str(error))
    assert find_model(name, folder.name) == folder
    network = HubNetwork(folder, name)
    features = network(torch.zeros(1, 1, network.side, network.side, 3, dtype=torch.uint8))
    assert features.shape == (1, 384) and features.std() > 0.1
