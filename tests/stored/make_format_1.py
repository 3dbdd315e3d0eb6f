"""Writes the files in ``format_1``, from synthetic input. Run it from a checkout of 925bbfb."""

from pathlib import Path

import torch
from torch_geometric.nn import to_hetero

from lorentzgnn import Euclidean, Lorentz, Poincare, nn
from lorentzgnn.models import HyperGNN

FOLDER = Path(__file__).parent / "format_1"
CELL = "link/synthetic-large-tree/lorentz/hyper/2"
RELATIONS = [("a", "one", "a"), ("a", "other", "a")]


class Relational(torch.nn.Module):
    def __init__(self, m):
        super().__init__()
        self.enter, self.conv = nn.ToManifold(m), nn.HyperConv(4, 4, m)
        self.renormalize = nn.Renormalize(m)

    def forward(self, x, edge_index):
        return self.renormalize(self.conv(self.enter(x), edge_index))


def models():
    def gnn(manifold, **options):
        return HyperGNN(4, 4, 2, 3, manifold=manifold, **options).eval()

    return {
        "hyper": gnn(Lorentz()),
        "sage": gnn(Lorentz(0.7), conv="sage", residual=True, diffusion_steps=2, head="mlr"),
        "attention": gnn(Lorentz(2.0, learnable=True), conv="attention", heads=2, norm="batch"),
        "tangent": gnn(Poincare(0.7), conv="tangent", norm="layer", head="linear"),
        "flat": gnn(Euclidean()),
        "relations": to_hetero(Relational(Lorentz(0.7)), (["a"], RELATIONS), "mean"),
        "relations in the ball": to_hetero(Relational(Poincare()), (["a"], RELATIONS), "mean"),
    }


def predict(model, x, edges):
    if isinstance(model, HyperGNN):
        return model(x, edges)
    return model({"a": x}, dict(zip(RELATIONS, edges.chunk(2, 1), strict=True)))["a"]


def main():
    from benchmarks.geometry import cli, tuning

    torch.manual_seed(0)
    # Lengths on both sides of where ToManifold clipped.
    x, edges = torch.randn(12, 4) * torch.logspace(-1, 3, 12)[:, None], torch.randint(12, (2, 20))
    stored, made = {"input": (x, edges)}, models()
    with torch.no_grad():
        for name, model in made.items():
            for parameter in model.parameters():
                parameter.add_(0.1 * torch.randn_like(parameter))
            stored[name] = model.state_dict(), predict(model, x, edges)
    cli.QUICK = tuning.Budget(trials=2, seeds=2, length=0.1)
    cli.main(["--only", CELL, "--out", str(FOLDER)])
    (FOLDER / "scores.png").unlink()
    torch.save(stored, FOLDER / "state_dicts.pt")
    torch.save(made["hyper"], FOLDER / "whole_model.pt")


if __name__ == "__main__":
    main()
