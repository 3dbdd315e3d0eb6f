"""From LLVM's intermediate form to a function that runs on torch's own threads."""

import ctypes
import os
import struct
import threading
from typing import Any

import llvmlite.binding as llvm
import torch
from llvmlite import ir

ENTRY = "kernel"
HEADER = "qqq"  # what every kernel receives first: the next free row, the rows, the rows in a task
TASK_COST = 1 << 15  # in numbers touched; a smaller task does not repay waking a thread

_lock = threading.Lock()  # LLVM's global context is not thread-safe

# torch's OpenMP threads spin for a while after each op, so a pool of ours would fight them.
_run_on_team = getattr(ctypes.CDLL(None), "GOMP_parallel", None) if os.name == "posix" else None
if _run_on_team is not None:
    _run_on_team.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint]
    _run_on_team.restype = None


def _host() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=llvm.get_host_cpu_name(), features=llvm.get_host_cpu_features().flatten(), jit=True
    )


class Compiled:
    """A kernel in machine code. It checks its arguments' types; callers vouch for their shapes."""

    def __init__(self, module: ir.Module, signature: str, dtypes: dict[int, torch.dtype]) -> None:
        """``signature`` is in the format of ``struct``, and ``dtypes`` has the arrays' places."""
        with _lock:
            machine = _host()
            module.triple, module.data_layout = machine.triple, str(machine.target_data)
            code = llvm.parse_assembly(str(module))
            passes = llvm.create_new_module_pass_manager()
            passes.add_sroa_pass()
            passes.add_aggressive_dce_pass()
            passes.add_instruction_combine_pass()
            passes.run(code, llvm.create_pass_builder(machine, llvm.PipelineTuningOptions()))
            self._engine = llvm.create_mcjit_compiler(code, machine)
            self._engine.finalize_object()
            self._address = self._engine.get_function_address(ENTRY)
        self._run_here = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self._address)
        self._arguments = struct.Struct(HEADER + signature)
        self._arrays = tuple(dtypes.items())
        self._buffer = ctypes.c_char * self._arguments.size

    def __call__(self, rows: int, row_cost: int, *args: Any) -> None:
        """Run over ``rows`` rows, on several threads if ``row_cost`` makes that worthwhile.

        The arguments are numbers, tensors, and ``None`` for a tensor that is not used.
        """
        values = list(args)
        for place, dtype in self._arrays:
            x = args[place]
            if x is not None and not (x.dtype is dtype and x.is_cpu):
                raise TypeError(f"A kernel expects {dtype} on the CPU, not {x.dtype} on {x.device}")
            values[place] = 0 if x is None else x.data_ptr()
        task = TASK_COST // max(row_cost, 1)
        task = (task | 7) + 1 if task else 1  # cheap rows go in whole blocks of up to 8
        threads = min(torch.get_num_threads(), rows // task) if rows > task else 1
        buffer = self._buffer()
        self._arguments.pack_into(buffer, 0, 0, rows, task, *values)
        if threads > 1 and _run_on_team is not None:
            _run_on_team(self._address, buffer, threads, 0)
        else:
            self._run_here(buffer)
        # Keeps the tensors alive until the kernel ends: torch.compile frees a variable after its
        # last use.
        del args
