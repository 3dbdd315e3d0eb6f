"""Exported models serve graphs of other sizes."""

import onnxruntime
import pytest
import torch

from lorentzgnn import Lorentz, Product, Sphere
from lorentzgnn.models import HyperGAT, HyperGCN, HyperGIN, HyperGNN, HyperGraphSAGE
from tests.nn.support import assert_near, shaken

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:.*axis name")

MODELS = {
    "hyper": lambda: HyperGNN(5, 8, 2, 3, residual=True, norm="batch", diffusion_steps=2),
    "sage": lambda: HyperGNN(5, 8, 1, 3, conv="sage", manifold="poincare", head="mlr"),
    "attention": lambda: HyperGNN(5, 8, 1, 3, conv="attention", heads=2, norm="layer"),
    "tangent": lambda: HyperGNN(
        5, 8, 1, conv="tangent", manifold=Product(Lorentz(learnable=True), Sphere())
    ),
    **{
        kind.__name__: lambda kind=kind: kind(5, 8, 1, 3)
        for kind in (HyperGCN, HyperGraphSAGE, HyperGAT, HyperGIN)
    },
}


def graph(nodes, edges):
    return torch.randn(nodes, 5), torch.randint(nodes, (2, edges))


@pytest.mark.parametrize("name", MODELS)
def test_export_and_onnx(name, tmp_path):
    model, free = shaken(MODELS[name]()).eval(), torch.export.Dim.DYNAMIC
    exported = torch.export.export(model, graph(12, 30), dynamic_shapes=({0: free}, {1: free}))
    torch.onnx.export(exported, f=tmp_path / "model.onnx", verbose=False)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for x, edges in (graph(300, 2000), graph(5, 3)):
        expected = model(x, edges)
        assert_near(exported.module()(x, edges), expected)
        (out,) = session.run(None, {"x": x.numpy(), "edge_index": edges.numpy()})
        torch.testing.assert_close(torch.from_numpy(out), expected, atol=1e-4, rtol=0)
