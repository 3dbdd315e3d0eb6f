"""Run every kind of CPU kernel, shaped for another processor's registers, and compile it for that.

    python -m tests.backends.every_kernel neon

LLVM splits or joins registers for this processor, so each shape can be checked against torch here.
It takes a new process, as shapes are fixed when the kernels' modules are imported.
"""

import importlib.util
import sys
from collections import Counter
from pathlib import Path

import llvmlite.binding as llvm
import torch

# Lanes, registers, and the processor to compile for
TARGETS = {
    "avx512": (8, 32, "x86_64-unknown-linux-gnu", "x86-64-v4"),
    "avx2": (4, 16, "x86_64-unknown-linux-gnu", "x86-64-v3"),
    "neon": (2, 32, "aarch64-unknown-linux-gnu", "generic"),
}
FOLDER = Path(__file__).parents[2] / "lorentzgnn" / "backends" / "llvm"
ROWS, WIDTH = 1000, 80


def shape_kernels(lanes, registers):
    name = "lorentzgnn.backends.llvm.target"
    spec = importlib.util.spec_from_file_location(name, FOLDER / "target.py")
    sys.modules[name] = target = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(target)
    target.TARGET = target.TARGET._replace(lanes=lanes, registers=registers)


def also_compile_for(triple, processor):
    """Returns how many kernels each function has written."""
    from lorentzgnn.backends.llvm import compiler

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    other = llvm.Target.from_triple(triple).create_target_machine(cpu=processor, jit=True)
    object_code, writers = compiler.object_code, Counter()

    def for_both(module, machine):
        assert object_code(module, other).startswith(b"\x7fELF")
        frame = sys._getframe()
        while frame.f_back.f_code.co_name != "without_collection":
            frame = frame.f_back
        writers[frame.f_code.co_name] += 1
        return object_code(module, machine)

    compiler.object_code = for_both
    return writers


def results():
    from lorentzgnn import Lorentz, nn, ops
    from lorentzgnn.graphs import SimilarityGraph, TemporalGraph

    torch.manual_seed(0)
    m, ptr = Lorentz(), torch.tensor([0, 300, ROWS])
    v = (torch.randn(ROWS, WIDTH) / WIDTH**0.5).requires_grad_()
    x, edges = m.from_euclidean(v), torch.randint(ROWS, (2, 12 * ROWS))
    conv = nn.HyperConv(WIDTH, WIDTH, m)
    outputs = [
        nn.HyperLayerNorm(WIDTH, m)(conv(conv(x, edges), edges, torch.rand(12 * ROWS))),
        nn.HyperAttentionConv(WIDTH, 8, m, heads=2)(x, edges),
        nn.DenseHyperAgg(m)(x.view(10, 100, -1), torch.rand(10, 100, 100)),
        nn.DenseHyperAgg(m)(x.view(10, 100, -1), (torch.rand(10, 100, 100) < 0.1).float()),
        nn.global_centroid_pool(x, torch.arange(ROWS) % 7, m),
        ops.dropout(v.repeat(4, 1), 0.0, negative_slope=0.1),
        TemporalGraph(ptr) @ x,
        SimilarityGraph(m.from_euclidean(v[:, :3] * 9), ptr, m) @ x,
        m.cdist(x[:70], x[70:120]),
        m.edge_dist(x, x, edges),
    ]
    seeds = [torch.arange(out.numel()).view(out.shape).cos() for out in outputs]
    return *outputs, *torch.autograd.grad(outputs, [v, *conv.parameters()], seeds)


def main(name):
    shape_kernels(*TARGETS[name][:2])
    writers = also_compile_for(*TARGETS[name][2:])
    from lorentzgnn import use_backend
    from lorentzgnn.backends.llvm import language, linear
    from tests.nn.support import assert_near

    linear.forced = "own"
    found = results()
    with use_backend("torch"):
        for k, pair in enumerate(zip(found, results(), strict=True)):
            assert_near(*pair, name=f"result {k}")
    sources = "".join(path.read_text(encoding="utf-8") for path in FOLDER.glob("*.py"))
    every = {part.split("(")[0] for part in sources.split("@made_once\ndef ")[1:]} | {"_write"}
    assert set(writers) == every, every - set(writers)
    print(language.LANES, language.REGISTERS)


if __name__ == "__main__":
    main(sys.argv[1])
