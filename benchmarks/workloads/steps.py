"""A training step of every public layer and of HyperVD, beside its peer, on synthetic input."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from hypervd_dense import dense_logits, dense_loss, pad
from timing import Work

from lorentzgnn_hypervd import HyperVD, mil_loss

from . import convs, layers
from .case import Call

DEGREE, SNIPPETS = 10, 100


class _Loss(torch.nn.Module):
    def __init__(self, model: HyperVD, loss: Callable[[], torch.Tensor]) -> None:
        super().__init__()
        self.model, self.forward = model, loss


def _hypervd(videos: int) -> dict[str, Call]:
    model, rows = HyperVD(), videos * SNIPPETS
    visual, audio = 0.25 * torch.randn(rows, 1024), 0.25 * torch.randn(rows, 128)
    ptr, labels = torch.arange(videos + 1, device="cpu") * SNIPPETS, torch.arange(videos) % 2.0
    padded = pad(visual, ptr), pad(audio, ptr), ptr.diff()

    def dense() -> torch.Tensor:
        logits = dense_logits(dict(model.named_parameters()), *padded, dropout=0.6)
        return dense_loss(logits, padded[2], labels)

    ours = _Loss(model, lambda: mil_loss(model(visual, audio, ptr), ptr, labels))
    return {"HyperVD": Call(ours, ()), "padded dense": Call(_Loss(model, dense), ())}


def steps(nodes: int, width: int, videos: int) -> Iterator[tuple[str, Work, str, Work]]:
    """Our name and forward and backward pass, and then the peer's."""
    edges = torch.randint(nodes, (2, DEGREE * nodes)).unique(dim=1)
    graph: Any = partial(tuple, (edges, nodes))
    cases: list[tuple[str, Callable[[], dict[str, Call]]]] = [
        ("", partial(convs.hyper_conv, graph, width)),
        ("", partial(convs.sage_conv, graph, width)),
        ("", partial(convs.attention, graph, width, 1)),
        (", 4 heads", partial(convs.attention, graph, max(width // 4, 1), 4)),
        ("", partial(convs.gin_conv, graph, width)),
        ("", partial(convs.rgcn_conv, graph, width, 4)),
        ("", partial(convs.appnp, graph, width)),
        ("", partial(convs.tangent_conv, graph, width, "origin")),
        (", at the nodes", partial(convs.tangent_conv, graph, width, "node")),
        ("", partial(convs.dense, nodes // 100, 100, width, 0.1)),
        *(("", partial(layers.layer, name, nodes, width)) for name in layers.names()),
        *([(f", {videos} videos", partial(_hypervd, videos))] if videos else []),
    ]
    for detail, make in cases:
        (name, ours), (peer_name, peer), *_ = (x for x in make().items() if x[0] != "floor")
        yield name + detail, ours.work(True, False), peer_name, peer.work(True, False)
