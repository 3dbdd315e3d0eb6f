"""What is compared: one cell for each task, dataset, model and width."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lorentzgnn import Euclidean, Lorentz, Poincare
from lorentzgnn.manifolds import Manifold


class Cell(NamedTuple):
    task: str
    dataset: str
    manifold: str
    model: str
    width: int

    def __str__(self) -> str:
        return "/".join(map(str, self))

    @property
    def is_flat(self) -> bool:
        return self.manifold == "euclidean"

    @property
    def contest(self) -> tuple[str, str, int]:
        """What the cells that compete with this one share."""
        return self.task, self.dataset, self.width

    def make_manifold(self, curvature: float = 1.0) -> Manifold:
        if self.is_flat:
            return Euclidean()
        return {"lorentz": Lorentz, "poincare": Poincare}[self.manifold](curvature)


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
    ]
    return list(dict.fromkeys(plan))


def quick_plan() -> list[Cell]:
    """Cells on generated graphs that need no download."""
    contests = [
        *(("distortion", f"synthetic-{name}", 2) for name in ("tree", "thinned-grid", "grid")),
        *(("link", f"synthetic-large-{name}", 2) for name in ("tree", "grid")),
    ]
    return _cells(contests, _MAIN_NETWORKS[:3])
