"""The cells of the published benchmark, and of the quick one."""

from collections.abc import Iterable, Sequence

from lorentzgnn.compare.cells import Cell

EMBEDDINGS = [("lorentz", "embedding"), ("euclidean", "embedding")]
_MAIN_NETWORKS = [
    ("lorentz", "hyper"),
    ("euclidean", "hyper"),
    ("euclidean", "gcn"),
    ("euclidean", "mlp"),
]
_ATTENTION_NETWORKS = [("lorentz", "attention"), ("euclidean", "attention"), ("euclidean", "gat")]
# With the other convs, Poincaré and Lorentz are the same model.
_TANGENT_NETWORKS = [("lorentz", "tangent"), ("poincare", "tangent"), ("euclidean", "tangent")]
_SAGE_NETWORKS = [("lorentz", "sage"), ("euclidean", "sage"), ("euclidean", "graphsage")]
_GIN_NETWORKS = [("lorentz", "gin"), ("euclidean", "gin"), ("euclidean", "pyg-gin")]
_IN_EVERY_SPACE = [
    *(
        ("distortion", name, w)
        for name in ("phylogeny", "synthetic-grid", "wordnet")
        for w in (2, 16)
    ),
    *(("link", name, 16) for name in ("airport", "cora")),
    ("graph", "mutag", 16),
    *(("node", name, 16) for name in ("cora", "facebook")),
]


def _cells(
    contests: Iterable[tuple[str, str, int]], networks: Sequence[tuple[str, str]]
) -> list[Cell]:
    return [
        Cell(task, dataset, manifold, model, width)
        for task, dataset, width in contests
        for manifold, model in (
            EMBEDDINGS if task in ("distortion", "reconstruction") else networks
        )
    ]


def full_plan() -> list[Cell]:
    """Every cell, the most telling first."""
    first = [
        *(("distortion", name, 2) for name in ("balanced-tree", "phylogeny")),
        ("reconstruction", "mammals", 5),
        *(("link", name, 16) for name in ("disease", "airport", "cora")),
        *(("node", name, 16) for name in ("airport", "cora")),
    ]
    controls = [
        ("distortion", "synthetic-grid", 2),
        ("link", "synthetic-large-grid", 2),
        ("link", "synthetic-large-grid", 16),
    ]
    shapes = ["balanced-tree", "phylogeny", "diseasome", "synthetic-thinned-grid", "synthetic-grid"]
    rest = [
        *(("distortion", name, width) for width in (2, 16) for name in shapes),
        *(("reconstruction", name, 2) for name in ("mammals", "phylogeny", "synthetic-grid")),
        ("reconstruction", "mammals", 16),
        *(("link", name, 2) for name in ("disease", "airport", "cora")),
        *(("node", name, 16) for name in ("cornell", "texas")),
        *(("graph", name, 16) for name in ("mutag", "proteins")),
    ]
    plan = [
        *_cells(first + controls, _MAIN_NETWORKS),
        *_cells(first, _ATTENTION_NETWORKS),
        *_cells((contest for contest in first + rest if contest[0] == "node"), _SAGE_NETWORKS),
        *_cells(rest, _MAIN_NETWORKS),
        *_cells(first + controls + rest, _ATTENTION_NETWORKS + _TANGENT_NETWORKS),
        *_cells([("distortion", "wordnet", 2), ("distortion", "wordnet", 16)], []),
        *_cells([("node", "facebook", 16)], _MAIN_NETWORKS[:3]),
        *_cells([("graph", "mutag", 16)], _GIN_NETWORKS),
        *(
            Cell(task, dataset, manifold, "embedding" if task == "distortion" else "hyper", width)
            for task, dataset, width in _IN_EVERY_SPACE
            for manifold in (["sphere", "product"] if width > 2 else ["sphere"])
        ),
    ]
    return list(dict.fromkeys(plan))


def quick_plan() -> list[Cell]:
    """Cells on generated graphs that need no download."""
    contests = [
        *(("distortion", f"synthetic-{name}", 2) for name in ("tree", "thinned-grid", "grid")),
        *(("link", f"synthetic-large-{name}", 2) for name in ("tree", "grid")),
    ]
    return _cells(contests, _MAIN_NETWORKS[:3])
