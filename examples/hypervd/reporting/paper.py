"""The tables of Peng et al.: each row's settings, and what they published for XD-Violence."""

from typing import Any, NamedTuple


class Variant(NamedTuple):
    name: str
    changes: dict[str, Any]
    ap: float | None  # their trapezoid PR area, in percent
    million_parameters: float | None = None  # only counts that follow from the stated widths
    gflops: float | None = None
    seconds: float | None = None  # to score the test set on an RTX 3090


def _released(name: str) -> Variant:
    return Variant(name, {}, 85.67, 0.607, seconds=3.09)


EUCLIDEAN = Variant(
    "Euclidean GCN, cosine",
    {"geometry": "euclidean", "similarity": "cosine"},
    79.85,
    gflops=17.2,
    seconds=2.84,
)
POINCARE = Variant("Poincaré HGCN, distance", {"geometry": "poincare"}, 82.88, seconds=3.40)
LORENTZ = _released("Lorentz, distance")
_HLNET_AP, _HLNET_DETOUR_AP = 78.64, 79.86

TABLES = {
    "streams": [
        _released("Audio and visual"),
        Variant("Visual only", {"audio": False}, 82.51, 0.599),
    ],
    "fusion": [
        _released("Detour"),
        Variant("Concat", {"fusion": "concat"}, 83.35),
        Variant("Additive", {"fusion": "additive"}, 82.41),
        Variant("Gated", {"fusion": "gated"}, 82.51),
        Variant("Bilinear", {"fusion": "bilinear"}, 81.33),
    ],
    "geometry": [
        EUCLIDEAN,
        Variant("Poincaré HGCN, cosine", {"geometry": "poincare", "similarity": "cosine"}, 81.62),
        POINCARE,
        Variant("Lorentz, cosine", {"similarity": "cosine"}, 83.25),
        LORENTZ,
    ],
    "branches": [
        Variant("Temporal only", {"branches": "temporal"}, 80.58),
        Variant("Similarity only", {"branches": "similarity"}, 69.01),
        _released("Both"),
    ],
    "width": [
        Variant("Concat, 256", {"fusion": "concat"}, 83.35),
        Variant("Concat, 128", {"fusion": "concat", "width": 128}, 82.28, 0.664),
        Variant("Concat, 64", {"fusion": "concat", "width": 64}, 81.32, 0.627),
        Variant("Concat, 32", {"fusion": "concat", "width": 32}, 80.46, 0.609),
    ],
    "depth": [
        _released("1 conv (the paper's 2 layers)"),
        Variant("3 convs (4 layers)", {"convs": 3}, 83.84, 0.611),
        Variant("5 convs (6 layers)", {"convs": 5}, 82.30, 0.616),
    ],
    "coordinates": [
        Variant("16", {"coordinates": 16}, 82.70, 0.599),
        _released("32"),
        Variant("64", {"coordinates": 64}, 84.43),
    ],
    "models": [
        Variant("HL-Net", {"model": "hlnet"}, _HLNET_AP),
        Variant("HL-Net, detour fusion", {"model": "hlnet", "fusion": "detour"}, _HLNET_DETOUR_AP),
        _released("HyperVD"),
    ],
}
# With ``--model hlnet``, whose own fusion is concat.
HLNET_TABLES = {
    "streams": [
        Variant("Audio and visual", {}, _HLNET_AP),
        Variant("Visual only", {"audio": False}, None),
    ],
    "fusion": [
        Variant("Concat", {}, _HLNET_AP),
        Variant("Detour", {"fusion": "detour"}, _HLNET_DETOUR_AP),
        *(Variant(f.title(), {"fusion": f}, None) for f in ("additive", "gated", "bilinear")),
    ],
}
TABLES_THAT_NEED_AUDIO = ("streams", "fusion")
