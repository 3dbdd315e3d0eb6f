"""Compiles the Triton kernels for several GPUs, with none at hand, and reads their registers.

    python benchmarks/registers.py [--quick] [--targets sm_90 gfx942] [--widths 16 64]

Layers run on CPU tensors, and each launch compiles its kernel as it would on that GPU, but does not
run it. The exit status is 1 if a kernel spills, has an atomic operation, or rounds roughly.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
import triton
from launches import Tally
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import KernelInterface
from workloads.steps import steps

from lorentzgnn import Euclidean, Lorentz, Poincare, nn, ops, use_backend
from lorentzgnn.backends import triton as backend
from lorentzgnn.graphs import SimilarityGraph, TemporalGraph
from lorentzgnn_hypervd import HyperVD, mil_loss

TARGETS = {
    **{f"sm_{n}": GPUTarget("cuda", n, 32) for n in (75, 80, 90, 120)},
    "gfx942": GPUTarget("hip", "gfx942", 64),
}
_ROUGH = re.compile(r"\b(sqrt\.approx|div\.approx|div\.full|(sqrt|div)\.rn\.ftz)\S*")


class Usage(NamedTuple):
    kernel: str
    registers: int
    spilled: int  # bytes of each thread
    faults: list[str]


class _Driver(NamedTuple):
    """All that Triton asks of a GPU before it launches."""

    target: GPUTarget

    def get_current_target(self) -> GPUTarget:
        return self.target

    def get_current_device(self) -> GPUTarget:
        return self.target

    def get_current_stream(self, device: Any) -> int:
        return 0


@contextmanager
def compiling_for(target: GPUTarget) -> Iterator[dict[str, Any]]:
    """Collects the kernels that are launched meanwhile."""
    compiled = {}

    def only_compile(kernel: Any, grid: Any, *args: Any, **options: Any) -> None:
        binary = kernel.run(*args, grid=grid, warmup=True, **options)
        compiled[binary.hash] = binary

    triton.runtime.driver.set_active(_Driver(target))
    backend.gpu.cache_clear()
    with (
        patch.object(KernelInterface, "__getitem__", lambda *a: partial(only_compile, *a)),
        patch.object(backend, "obstacle", lambda device: None),
        use_backend("triton"),
        Tally(),  # as on a GPU, the library then reads no results, which here are not computed
    ):
        yield compiled


def usage(binary: Any) -> Usage:
    def number(pattern: str) -> int:
        (found,) = set(re.findall(pattern + r"\s*(\d+)", report))
        return int(found)

    if "amdgcn" in binary.asm:
        report = code = binary.asm["amdgcn"]
        registers, spilled = number(r"\.vgpr_count:"), 4 * number(r"\.vgpr_spill_count:")
    else:
        with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
            file.write(binary.asm["cubin"])
            file.flush()
            command = triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", file.name
            report, code = subprocess.check_output(command, text=True), binary.asm["ptx"]
        registers, spilled = number("REG:"), number("STACK:") + number("LOCAL:")
    faults = [f"spills {spilled} bytes"] if spilled else []
    faults += ["has an atomic operation"] if "tt.atomic" in binary.asm["ttir"] else []
    faults += [f"has {match[0]}"] if (match := _ROUGH.search(code)) else []
    return Usage(binary.name, registers, spilled, faults)


def _both_passes(function: Callable[..., torch.Tensor], *args: Any) -> None:
    out = function(*args)
    out.backward(torch.ones_like(out))


def _every_kind_of_kernel(width: int) -> None:
    """What the layers' usual steps leave out: hubs, large graphs, half precision, segments."""
    m, ptr = Lorentz(), torch.tensor([0, 100, 300])
    x = torch.ones(300, width + 1, requires_grad=True)
    star = torch.stack([torch.arange(40_000) % 2, torch.zeros(40_000, dtype=torch.long)])
    few, weight = torch.randint(300, (2, 600)), torch.ones(40_000, requires_grad=True)
    attention = nn.HyperAttentionConv(width, width, m, edge_dim=1)
    for _ in range(2):  # the second use of a graph compares its edges
        _both_passes(nn.HyperConv(width, width, m), x, few)
        _both_passes(partial(attention, edge_attr=weight), x, star, weight)
        _both_passes(ops.linear, x.detach().to_sparse_csr(), torch.ones_like(x).requires_grad_())
    _both_passes(nn.HyperAgg(m), x, star, weight)
    _both_passes(nn.global_centroid_pool, x, torch.arange(300) // 9, m)
    for half in (torch.float16, torch.bfloat16):
        _both_passes(m.from_space, x.to(half))
    m.edge_dist(x, x, few), m.cdist(x, x)
    _both_passes(lambda: TemporalGraph(ptr, bandwidth=weight[0]) @ x.double())
    _both_passes(SimilarityGraph(x, ptr, m).__matmul__, x.double())
    _both_passes(mil_loss, x[:, 0], ptr, torch.ones(2))


def _every_formula(width: int) -> None:
    features, ptr = (torch.ones(300, 1024), torch.ones(300, 128)), torch.tensor([0, 100, 300])
    _both_passes(HyperVD(), *features, ptr)
    for _, step, *_ in steps(200, width, videos=0):
        step()
    for m in (Lorentz(), Lorentz(learnable=True), Poincare(learnable=True), Euclidean()):
        x = torch.ones(300, m.ambient_dim(width), requires_grad=True)
        edges, ptr = torch.randint(300, (2, 600)), torch.tensor([0, 300])
        for verb in (m.dist, m.expmap, m.logmap, m.boost, m.proju, m.egrad2rgrad, m.norm):
            _both_passes(verb, x, x)
        for of_three in (m.transp, m.inner, partial(lambda m, x, y, _: m.geodesic(0.3, x, y), m)):
            _both_passes(of_three, x, x, x)
        for conv in (nn.HyperConv, nn.HyperSAGEConv, nn.HyperAttentionConv, nn.TangentConv):
            _both_passes(conv(width, width, m), x, edges)
        _both_passes(SimilarityGraph(x, ptr, m).__matmul__, x.double())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--targets", nargs="+", choices=list(TARGETS), default=list(TARGETS))
    parser.add_argument("--widths", type=int, nargs="+", default=[64])
    parser.add_argument(
        "--quick", action="store_true", help="each kind of kernel, not each formula"
    )
    args = parser.parse_args()
    if backend.INTERPRETED:
        parser.error("unset TRITON_INTERPRET: the interpreter compiles nothing")
    warnings.filterwarnings("ignore", ".*Sparse.*")
    print(f"Triton {triton.__version__}\n")
    print("| Target | Width | Kernels | Most registers | Spilled bytes |\n|---|---|---|---|---|")
    names, faults = set(), []
    for target in args.targets:
        for width in args.widths:
            torch.manual_seed(0)
            with compiling_for(TARGETS[target]) as compiled:
                _every_kind_of_kernel(width)
                if not args.quick:
                    _every_formula(width)
            found = [usage(binary) for binary in compiled.values()]
            most, spilled = max(x.registers for x in found), sum(x.spilled for x in found)
            print(f"| {target} | {width} | {len(found)} | {most} | {spilled} |", flush=True)
            names |= {x.kernel for x in found}
            faults += [f"{target}, width {width}: {x.kernel} {f}" for x in found for f in x.faults]
    print("\nCompiled:", *sorted(names))
    sys.exit("\n".join(faults) or 0)


if __name__ == "__main__":
    main()
