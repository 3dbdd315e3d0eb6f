"""Counts what a forward and backward pass asks of a GPU, for every layer and for HyperVD.

    python benchmarks/launches.py [--device cuda]

It needs no GPU: on the CPU, the Triton kernels run in the interpreter. A launch is a Triton kernel,
or a torch operator that does more than make a view or allocate. Bytes are those of all new dense
tensors. The graph has been seen before. All input is synthetic.
"""

import argparse
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch
from timing import Work
from torch.utils._python_dispatch import TorchDispatchMode


class Tally(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.kernels = self.operators = self.bytes = 0
        self._paused = False

    @property
    def launches(self) -> int:
        return self.kernels + self.operators

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        if self._paused or op.is_view or op is torch.ops.aten._unsafe_view.default:
            return result
        results = result if isinstance(result, tuple | list) else [result]
        tensors = [x for x in results if isinstance(x, torch.Tensor)]
        self.operators += bool(tensors) and "empty" not in op.name()
        if not op._schema.is_mutable:
            self.bytes += sum(x.nbytes for x in tensors if x.layout == torch.strided)
        return result

    @contextmanager
    def kernel(self) -> Iterator[None]:
        """What the interpreter does with torch meanwhile is no work of a GPU's."""
        self.kernels, self._paused = self.kernels + 1, True
        yield
        self._paused = False


def count(step: Work) -> Tally:
    from triton.runtime.jit import KernelInterface

    tally, with_grid = Tally(), KernelInterface.__getitem__
    step()
    with (
        patch.object(KernelInterface, "__getitem__", lambda *a: tally.kernel()(with_grid(*a))),
        tally,
    ):
        step()
    return tally


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--nodes", type=int, default=2000, help="a multiple of 100")
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--videos", type=int, default=64, help="of 100 snippets; 0 for no HyperVD")
    args = parser.parse_args()
    if args.device == "cpu":
        os.environ["TRITON_INTERPRET"] = "1"
    from workloads.steps import steps  # only now, as PyG imports Triton

    from lorentzgnn import BackendError, find_device, use_backend

    warnings.filterwarnings("ignore", ".*Sparse.*")
    torch.manual_seed(0)
    try:
        with use_backend("triton"):
            with find_device(args.device):
                cases = list(steps(args.nodes, args.width, args.videos))
            print("| Layer | Launches | Of them Triton's | Peer | Its launches | Bytes over its |")
            print("|---|---|---|---|---|---|")
            for name, step, peer_name, peer_step in cases:
                ours, peer = count(step), count(peer_step)
                cells = name, ours.launches, ours.kernels, peer_name, peer.launches
                print("|", " | ".join(map(str, cells)), f"| {ours.bytes / peer.bytes:.2f} |")
    except BackendError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
