"""What PyG's ``GraphMaskExplainer`` needs of a conv.

It replaces ``explain_message`` by a layer norm and a ReLU of each message, which would be no lifted
point. We put a function in its place that gives it the same readings, and only applies its gates.
"""

from types import MethodType
from typing import Any

from torch import Tensor
from torch_geometric.nn import MessagePassing

_PYG_MODULE = "torch_geometric.explain.algorithm.graphmask_explainer"


def show_inputs(conv: Any, source: Tensor, target: Tensor | None, ends: tuple[Tensor, ...]) -> None:
    """If that explainer is at work on ``conv``, give it the features at the ends of each edge."""
    if conv.explain_message.__module__ not in (_PYG_MODULE, __name__):
        return
    conv.explain_message = MethodType(explain_message, conv)
    senders = conv.manifold.to_euclidean(source.detach())[ends[0]]
    conv.latest_source_embeddings = conv.latest_target_embeddings = senders
    if target is not None:
        conv.latest_target_embeddings = conv.manifold.to_euclidean(target.detach())[ends[1]]


def explain_message(conv: Any, out: Tensor, x_i: Any = None, x_j: Any = None) -> Tensor:
    space = out.detach()[..., 1:].to(conv.latest_source_embeddings.dtype)
    conv.latest_messages = space.mean(1) if space.dim() == 3 else space  # over the heads
    if (gate := getattr(conv, "message_scale", None)) is not None:
        return out * gate.view(-1, *[1] * (out.dim() - 1))
    # GraphMaskExplainer never detaches itself, so another explainer may come after it.
    return out if conv._edge_mask is None else MessagePassing.explain_message(conv, out, None)
