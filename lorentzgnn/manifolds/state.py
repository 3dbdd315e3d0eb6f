"""The entry of a state dict that says which space its weights were learnt in."""

import math
import re
from typing import Any

import torch
from torch import Tensor

from .curvature import bounded_curvature

KEY = "space_name"
_NAME = re.compile(r"(\w+)\((?:c=([^()]+)|learnable=True)?\)")


def name_of(manifold: Any) -> str:
    if not manifold.geometry.is_simple:  # its factors have entries of their own
        return f"{manifold.name}()"
    if manifold.is_learnt:
        return f"{manifold.name}(learnable=True)"
    return f"{manifold.name}({'' if manifold.is_flat else f'c={manifold.curvature()!r}'})"


def write_space(manifold: Any, state: dict[str, Any], prefix: str, keep_vars: bool) -> None:
    # Text as floats, a byte in each: that survives safetensors, half precision and averaging.
    codes = list(name_of(manifold).encode())
    state[prefix + KEY] = torch.tensor(codes, dtype=torch.float32, device=manifold.device)
    if prefix + "log_c" in state and not keep_vars and _is_stored_already(state, prefix + "log_c"):
        state[prefix + "log_c"] = state[prefix + "log_c"].clone()


def _is_stored_already(state: dict[str, Any], key: str) -> bool:
    """Many layers share one manifold, and safetensors refuses entries that share memory."""
    others = (x for name, x in state.items() if name != key and name.endswith("log_c"))
    return any(x.untyped_storage() is state[key].untyped_storage() for x in others)


def check_space(manifold: Any, state: dict[str, Any], prefix: str) -> None:
    """Take the entry out of ``state``, and refuse another space. Format 1 has no such entry."""
    codes = state.pop(prefix + KEY, None)
    if codes is None or codes.is_meta:
        return
    stored = _decode(codes)
    if not (match := _NAME.fullmatch(stored)):
        raise RuntimeError(f"The state dict's entry '{prefix}{KEY}' is damaged: it names no space")
    if stored == name_of(manifold):
        return
    if match[1] == manifold.name:  # one curvature is learnt, or they differ
        log_c = state.get(prefix + "log_c", torch.tensor(math.nan))
        c = float(match[2]) if match[2] else bounded_curvature(log_c.float()).item()
        if math.isclose(c, manifold.c.item(), rel_tol=1e-6):
            return
        stored = stored if match[2] else f"{manifold.name}(c={c:.7g}, learnable=True)"
    own = repr(manifold) if manifold.is_learnt else name_of(manifold)
    raise RuntimeError(
        f"The state dict was saved on {stored}, but '{prefix.rstrip('.') or 'this manifold'}' is "
        f"{own}. Build the model on the same manifold; to move weights to another space on "
        "purpose, load lorentzgnn.nn.without_spaces(state_dict)"
    )


def _decode(codes: Tensor) -> str:
    return "".join(
        map(chr, codes.double().flatten().nan_to_num().round().clamp(0, 127).int().tolist())
    )
