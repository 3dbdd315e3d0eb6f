import numpy as np
import pytest
import torch

from lorentzgnn_hypervd import HLNet, HyperVD, InputError, LiveScorer
from tests.hypervd.helpers import TINY, packed, read_scores

SMALL = {"visual_dim": 6, "audio_dim": 3, "hidden": 8, "width": 8, "coordinates": 4, "live": True}
MODELS = {
    "released": lambda: HyperVD(**SMALL, window=4),
    "deep": lambda: HyperVD(
        **SMALL, window=3, convs=3, motion=True, root=True, gamma=2.0, subtract_scene=0.5
    ),
    "ball": lambda: HyperVD(**SMALL, window=5, geometry="poincare", similarity="cosine"),
    "no past": lambda: HyperVD(**SMALL, window=1, motion=True),
    "hlnet": lambda: HLNet(**SMALL, window=2, subtract_scene=1),
}


@pytest.mark.parametrize("name", MODELS)
def test_streamed_scores_equal_those_of_the_whole_video(name):
    model, (visual, audio, ptr) = MODELS[name]().eval(), packed([14, 14], 6, 3)
    audio = audio[:14]
    whole = model.scores(model(visual, audio.repeat(2, 1), ptr).view(2, 14)).logit()
    assert model(visual[:0], audio[:0], ptr[:1]).shape == (0,)
    scorer = LiveScorer(model)
    for _ in range(2):
        streamed = [scorer.push(visual[t::14], audio[t]) for t in range(14)]
        torch.testing.assert_close(whole.new_tensor(streamed).logit(), whole, atol=1e-4, rtol=0)
        assert scorer._past[1].size(1) == model.reach + 1
        scorer.reset()


def test_a_refused_snippet_leaves_no_trace():
    model, (visual, audio, _) = MODELS["deep"](), packed([2], 6, 3)
    scorer, undisturbed = LiveScorer(model), LiveScorer(model)
    assert scorer.push(visual[0], audio[0]) == undisturbed.push(visual[0], audio[0])
    for bad, cause in [
        ((visual[1] * torch.nan, audio[1]), "visual holds a NaN"),
        ((visual[1, :5], audio[1]), "width 6"),
        ((visual, audio[1]), "2 crops, after 1"),
        ((visual[1], audio), "one row"),
        ((visual[1], None), "needs audio"),
    ]:
        with pytest.raises(InputError, match=cause):
            scorer.push(*bad)
    assert scorer.push(visual[1], audio[1]) == undisturbed.push(visual[1], audio[1])


@pytest.mark.parametrize("kind", [HyperVD, HLNet])
def test_a_model_that_looks_ahead_is_refused(kind):
    with pytest.raises(InputError, match="train --live"):
        LiveScorer(kind(hidden=4))


@pytest.mark.usefixtures("study")
@pytest.mark.parametrize(("kind", "options"), [(HyperVD, ["--window", 4]), (HLNet, [])])
def test_a_live_run_streams_what_predict_writes(hypervd, tmp_path, kind, options):
    options = [*options, "--model", kind.kind, "--recipe", "tuned", "--min-steps", 1, "--epochs", 2]
    assert hypervd("train", "data", "--out", "live", "--live", *TINY, *options).code == 0
    assert hypervd("predict", "data", "--checkpoint", "live", "--out", tmp_path / "out").code == 0
    scorer = LiveScorer(kind.load("live"))
    streamed = [scorer.push(row) for row in np.load("data/v7.npy")]
    np.testing.assert_allclose(streamed, read_scores(tmp_path / "out")["v7"], atol=1e-4)


@pytest.mark.parametrize("command", ["train", "ablate"])
def test_a_window_is_not_ignored_in_silence(hypervd, tmp_path, command):
    assert "needs --live" in hypervd(command, "data", "--out", tmp_path, "--window", 4).error()
