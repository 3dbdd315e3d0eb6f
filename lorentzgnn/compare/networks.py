"""Our models and PyG's controls behind one interface."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import GAT, GCN, GIN, MLP, GraphSAGE
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import add_self_loops, to_torch_csr_tensor

from lorentzgnn.manifolds import Manifold
from lorentzgnn.models import HyperGNN
from lorentzgnn.nn import FastDropout, HyperAgg, HyperAPPNP, HyperGINConv

from .cells import Cell
from .training import Settings

Inputs = tuple[Tensor, Tensor, Tensor]
_TELEPORT = 0.1


def adam(model: torch.nn.Module, settings: Settings) -> torch.optim.Optimizer:
    """Adam, with weight decay on matrices alone."""
    matrices = [parameter for parameter in model.parameters() if parameter.dim() > 1]
    others = [parameter for parameter in model.parameters() if parameter.dim() <= 1]
    groups: list[dict[str, Any]] = [
        {"params": matrices, "weight_decay": settings["weight_decay"]},
        {"params": others},
    ]
    return torch.optim.Adam(groups, settings["lr"], betas=(0.9, 0.99), fused=True)


def _body(
    cell: Cell, settings: Settings, manifold: Manifold, features: int, classes: int | None
) -> torch.nn.Module:
    options = {
        "in_channels": features,
        "hidden_channels": cell.width,
        "num_layers": settings["layers"],
        "out_channels": classes or cell.width,
        "dropout": settings.get("dropout", 0.0),
        "act": "relu" if cell.width >= 4 else "elu",  # a ReLU would leave a plane one quadrant
    }
    if cell.model == "mlp":
        return MLP(**options, norm=None)
    jump = "cat" if settings["skip"] else None
    if cell.model == "gcn":
        return GCN(**options, jk=jump, normalize=False)
    if cell.model == "graphsage":
        return GraphSAGE(**options, jk=jump)
    if cell.model == "pyg-gin":
        return GIN(**options, jk=jump)
    if cell.model == "gat":
        return GAT(**options, jk=jump, heads=settings["heads"], add_self_loops=False)
    options |= {"out_channels": classes, "residual": settings["skip"]}
    if "input_dropout" not in settings:  # the controls drop no input either
        options["input_dropout"] = 0.0
    if classes:
        options["head"] = settings["head"]
    if cell.model != "tangent":
        scale = settings["gate_scale"]
        options |= {"gate": "norm", "scale": scale} if scale else {"gate": None}
    conv = HyperGINConv if cell.model == "gin" else cell.model
    model = HyperGNN(**options, manifold=manifold, conv=conv)
    model.to_manifold.max_norm = "clip"  # part of the protocol, so that stored results repeat
    return model


class Network(torch.nn.Module):
    """A cell's model, then ``hops`` means over neighbours, or ``diffusion_steps`` of APPNP.

    Nothing clips a control's output. It gives logits if ``classes`` is set, and otherwise points
    on ``.manifold``.
    """

    def __init__(
        self, cell: Cell, settings: Settings, features: int, classes: int | None = None
    ) -> None:
        super().__init__()
        self.classes = classes
        self.manifold = cell.make_manifold(settings.get("curvature", 1.0))
        self.dropout = FastDropout(settings.get("input_dropout", 0.0))
        self.body = _body(cell, settings, self.manifold, features, classes)
        self.smoothing = [HyperAgg(self.manifold)] * settings.get("hops", 0)
        if steps := settings.get("diffusion_steps"):
            self.smoothing.append(HyperAPPNP(steps, _TELEPORT, self.manifold))

    def prepare(self, x: Tensor, edge_index: Tensor) -> Inputs:
        """The arguments of ``forward``, with the work that PyG would repeat done once."""
        adjacency = edge_index
        if isinstance(self.body, GCN):
            adjacency = to_torch_csr_tensor(*gcn_norm(edge_index, num_nodes=len(x)), size=len(x))
        elif isinstance(self.body, GraphSAGE):
            adjacency = to_torch_csr_tensor(edge_index.flip(0), size=len(x))
            x = x.to_dense()  # it averages the features before it maps them
        elif isinstance(self.body, GAT):
            adjacency = add_self_loops(edge_index, num_nodes=len(x))[0]
        return x, edge_index, adjacency

    def forward(self, x: Tensor, edge_index: Tensor, adjacency: Tensor) -> Tensor:
        x = self.dropout(x)
        if isinstance(self.body, MLP):
            return self.body(x)
        if not isinstance(self.body, HyperGNN):
            return self._smooth(self.body(x, adjacency), edge_index)
        points = self._smooth(self.body.encode(x, adjacency), edge_index)
        return self.body.head(points) if self.classes else points

    def _smooth(self, x: Tensor, edge_index: Tensor) -> Tensor:
        for layer in self.smoothing:
            x = layer(x, edge_index)
        return x
