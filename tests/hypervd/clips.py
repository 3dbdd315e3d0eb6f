"""Synthetic video files, whose pictures and sound say what time it is, and a tiny extractor."""

import json
from fractions import Fraction

import av
import numpy as np

GREY_PER_SECOND = 40


def clock(seconds):
    return np.full((48, 64, 3), round(GREY_PER_SECOND * seconds) % 256, np.uint8)


def fight_between(start, end, seed=0):
    """Dark noise, which is bright red for a while."""
    rng = np.random.default_rng(seed)
    return lambda t: (rng.integers(0, 40, (48, 64, 3)) + [200 * (start <= t < end), 0, 0]).astype(
        np.uint8
    )


def write_clip(
    path, seconds=2, paint=clock, *, fps=24, times=None, sound=None, codec="libx264", **options
):
    """`sound` is (layout, rate, start, end), and holds a tone of 1 kHz in every channel."""
    path.parent.mkdir(parents=True, exist_ok=True)
    times = [i / fps for i in range(round(seconds * fps))] if times is None else times
    rotation, aspect = options.pop("rotation", 0), options.pop("aspect", None)
    with av.open(str(path), "w", options=options) as file:
        fast = (
            {"preset": "ultrafast", "crf": "10", "g": "12", "bf": "2"}
            if codec == "libx264"
            else {"qmax": "2"}
        )
        video = file.add_stream(codec, rate=Fraction(fps).limit_denominator(1001), options=fast)
        video.cctx.height, video.cctx.width = paint(0).shape[:2]
        base = Fraction(1, 24000) if path.suffix != ".avi" else 1 / Fraction(fps)
        video.cctx.time_base, video.cctx.thread_count = base, 1
        if rotation:
            video.set_display_rotation(rotation)
        if aspect:
            video.cctx.sample_aspect_ratio = aspect
        packets = _tone(file, *sound) if sound else []
        for time in times:
            frame = av.VideoFrame.from_ndarray(paint(time), "rgb24")
            frame.pts, frame.time_base = round(time / base), base
            packets += video.encode(frame)
        packets += video.encode()
        file.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path


def _tone(file, layout, rate, start, end):
    stream = file.add_stream("aac", rate=rate, layout=layout, options={"aac_coder": "fast"})
    tone = 0.5 * np.sin(2 * np.pi * 1000 * np.arange(round((end - start) * rate)) / rate)
    channels = np.tile(tone.astype(np.float32), (av.AudioLayout(layout).nb_channels, 1))
    frame = av.AudioFrame.from_ndarray(channels, "fltp", layout)
    frame.sample_rate, frame.pts, frame.time_base = rate, round(start * rate), Fraction(1, rate)
    return stream.encode(frame) + stream.encode()


def save_tiny_model(folder, kind="xclip", seed=0):
    """Random weights, in the hub's layout."""
    import torch
    import transformers

    small = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    small["num_hidden_layers"] = 1
    eyes = small | {"image_size": 32, "patch_size": 16}
    torch.manual_seed(seed)
    if kind == "xclip":
        joint = {f"mit_{name}": value for name, value in small.items()}
        config = transformers.XCLIPConfig(
            text_config=small | {"vocab_size": 4}, vision_config=eyes | joint, projection_dim=16
        )
        model = transformers.XCLIPModel(config)
    elif kind == "vit":
        model = transformers.ViTForImageClassification(transformers.ViTConfig(**eyes))
    else:
        model = transformers.VideoMAEModel(transformers.VideoMAEConfig(**eyes))
    model.save_pretrained(folder)
    steps = {"size": 32, "image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.4]}
    (folder / "preprocessor_config.json").write_text(json.dumps(steps))
    return folder
