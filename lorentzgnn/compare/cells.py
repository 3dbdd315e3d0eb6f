"""What is compared: one cell for each task, dataset, model and width."""

from typing import NamedTuple

from lorentzgnn import Euclidean, Lorentz, Poincare, Product, Sphere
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
    def is_hyperbolic(self) -> bool:
        return self.manifold in ("lorentz", "poincare")

    @property
    def contest(self) -> tuple[str, str, int]:
        """What the cells that compete with this one share."""
        return self.task, self.dataset, self.width

    def make_manifold(self, curvature: float = 1.0) -> Manifold:
        if self.is_flat:
            return Euclidean()
        if self.manifold == "product":
            return Product(Lorentz(curvature), Sphere(curvature))
        spaces = {"lorentz": Lorentz, "poincare": Poincare, "sphere": Sphere}
        return spaces[self.manifold](curvature)
