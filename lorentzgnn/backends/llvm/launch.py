"""Running kernels: alone, or several in turn on each tile of rows, on torch's own threads."""

import ctypes
import os
import struct
from collections.abc import Callable
from typing import Any

import torch
from llvmlite import ir

from .compiler import load, made_once, new_name

I64, POINTER = ir.IntType(64), ir.PointerType()
# A kernel takes its packed arguments, the start and the stop of its rows, and its task's number.
KERNEL = ir.FunctionType(ir.VoidType(), [POINTER, I64, I64, I64])
_KERNEL = ctypes.CFUNCTYPE(None, ctypes.c_char_p, *[ctypes.c_int64] * 3)

TASK_COST = 1 << 15  # in numbers touched; a smaller task does not repay waking a thread
TILE = 96  # rows; a multiple of every kernel's own block
_TASKS_A_THREAD = 8

# torch's OpenMP threads spin for a while after each op, so a pool of ours would fight them.
_run_on_team = getattr(ctypes.CDLL(None), "GOMP_parallel", None) if os.name == "posix" else None
if _run_on_team is not None:
    _run_on_team.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint]
    _run_on_team.restype = None


class Stage:
    """A kernel with its arguments, ready to run.

    Attributes:
        cost: Roughly the numbers that one row touches, which decides how many threads share it.
        tasks: If not 0, it has room for the partial sums of only so many tasks. With 1, it gets
            all rows in one call.
        finish: What to do once all rows are done.
    """

    tasks = 0
    finish: Callable[[], None] | None = None

    def __init__(self, kernel: Compiled, cost: int, packed: bytes, alive: Any) -> None:
        self.kernel, self.cost, self.packed, self.alive = kernel, cost, packed, alive


class Compiled:
    """A kernel in machine code. It checks its arguments' types; callers vouch for their shapes."""

    def __init__(
        self, address: int, signature: str, dtypes: dict[int, torch.dtype], is_tiled: bool
    ) -> None:
        """``signature`` is in the format of ``struct``, and ``dtypes`` has the arrays' places."""
        self.address, self.run_here, self.is_tiled = address, _KERNEL(address), is_tiled
        self._pack, self._arrays = struct.Struct(signature).pack, tuple(dtypes.items())

    def stage(self, cost: int, *args: Any) -> Stage:
        """The arguments are numbers, tensors, and ``None`` for a tensor that is not used."""
        values = list(args)
        for place, dtype in self._arrays:
            x = args[place]
            if x is not None and not (x.dtype is dtype and x.is_cpu):
                raise TypeError(f"A kernel expects {dtype} on the CPU, not {x.dtype} on {x.device}")
            values[place] = 0 if x is None else x.data_ptr()
        return Stage(self, cost, self._pack(*values), args)

    def __call__(self, rows: int, cost: int, *args: Any) -> None:
        run(rows, self.stage(cost, *args))

    def answer(self, rows: int, cost: int, *args: Any) -> int:
        """Run a kernel whose last argument is its ``answer``, and return that."""
        answer = ctypes.c_int64()
        run(rows, self.stage(cost, *args, ctypes.addressof(answer)))
        return answer.value


def tasks_for(rows: int, cost: int, sums: int = 0) -> int:
    """Among how many tasks to split a reduction to so many ``sums``, which each keeps apart."""
    if rows * cost < 2 * TASK_COST:
        return 1
    return torch.get_num_threads() * (_TASKS_A_THREAD if 256 * sums < rows * cost else 1)


def run(rows: int, *stages: Stage) -> None:
    """Run each stage over all rows. A stage may read the same row of what earlier ones write.

    They take turns on each tile, so that what passes between them stays in the cache.
    """
    cost, tasks = 0, rows or 1
    for stage in stages:
        cost += stage.cost
        if 0 < stage.tasks < tasks:
            tasks = stage.tasks
    if rows * cost < 2 * TASK_COST:
        for stage in stages:
            stage.kernel.run_here(stage.packed, 0, rows, 0)
    elif tasks == 1 and len(stages) > 1:  # one that must have all rows at once holds up no other
        for stage in stages:
            run(rows, stage)
        return
    else:
        _share(rows, max(TASK_COST // cost, -(-rows // tasks)), stages)
    for stage in stages:
        if stage.finish is not None:
            stage.finish()


def _share(rows: int, task: int, stages: tuple[Stage, ...]) -> None:
    if len(stages) > 1 or stages[0].kernel.is_tiled or task > TILE // 2:
        task += -task % TILE
    # The next free row, the rows, those of a task and of a tile, and the stages.
    words: list[Any] = [0, rows, task, TILE if len(stages) > 1 else task, 2 * len(stages)]
    for stage in stages:
        words += stage.kernel.address, stage.packed
    plan = (ctypes.c_char_p * len(words))(*words)
    threads, (address, run_here) = min(torch.get_num_threads(), -(-rows // task)), _worker()
    if threads > 1 and _run_on_team is not None:
        _run_on_team(address, plan, threads, 0)
    else:
        run_here(plan)


@made_once
def _worker() -> tuple[int, Callable[..., None]]:
    """What each thread runs. Threads claim tasks as they go, which evens out skewed degrees."""
    module, name = ir.Module(), new_name()
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [POINTER]), name)
    entry, claim, tile, stage, next_tile, done = (function.append_basic_block() for _ in range(6))
    emit, plan = ir.IRBuilder(entry), function.args[0]

    def field(index: ir.Value, kind: ir.Type = I64) -> ir.Value:
        return emit.load(emit.gep(plan, [index], source_etype=I64), typ=kind)

    def least(a: ir.Value, b: ir.Value) -> ir.Value:
        return emit.select(emit.icmp_signed("<", a, b), a, b)

    rows, task, step, entries = (field(I64(k)) for k in range(1, 5))
    emit.branch(claim)
    emit.position_at_end(claim)
    first = emit.atomic_rmw("add", plan, task, "monotonic")
    last, number = least(emit.add(first, task), rows), emit.sdiv(first, task)
    emit.cbranch(emit.icmp_signed("<", first, rows), tile, done)

    emit.position_at_end(tile)
    start = emit.phi(I64)
    stop = least(emit.add(start, step), last)
    start.add_incoming(first, claim)
    start.add_incoming(stop, next_tile)
    emit.branch(stage)

    emit.position_at_end(stage)
    at = emit.phi(I64)
    kernel = field(emit.add(at, I64(5)), KERNEL.as_pointer())
    emit.call(kernel, [field(emit.add(at, I64(6)), POINTER), start, stop, number])
    following = emit.add(at, I64(2))
    at.add_incoming(I64(0), tile)
    at.add_incoming(following, stage)
    emit.cbranch(emit.icmp_signed("<", following, entries), stage, next_tile)

    emit.position_at_end(next_tile)
    emit.cbranch(emit.icmp_signed("<", stop, last), tile, claim)
    emit.position_at_end(done)
    emit.ret_void()
    address = load(module, name)
    return address, ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address)
