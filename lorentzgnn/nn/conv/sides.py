"""Linear layers for the two sides of a bipartite graph."""

from collections.abc import Callable

from torch import Tensor

Channels = int | tuple[int, int]


def split_channels(in_channels: Channels) -> tuple[int, int | None]:
    """The sources' width, and the targets' if they get weights of their own."""
    if isinstance(in_channels, int):
        return in_channels, None
    source, target = in_channels
    return source, target


def for_both_sides[Layer](
    in_channels: Channels, make: Callable[[int], Layer], targets_used: bool
) -> tuple[Layer, Layer | None]:
    """A layer for the sources, and one for the targets if they are given a width and are used."""
    source, target = split_channels(in_channels)
    return make(source), make(target) if target is not None and targets_used else None


def on_both_sides(
    layer: Callable[..., Tensor],
    root_layer: Callable[..., Tensor] | None,
    source: Tensor,
    target: Tensor | None,
    **options: bool,
) -> tuple[Tensor, Tensor | None]:
    """Map both sides, and only once where they are the same."""
    mapped = layer(source, **options)
    if target is None:
        return mapped, None
    if root_layer is None and target is source:
        return mapped, mapped
    return mapped, (layer if root_layer is None else root_layer)(target, **options)
