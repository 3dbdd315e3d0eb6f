"""From LLVM's intermediate form to machine code."""

import gc
import threading
from collections.abc import Callable
from functools import cache, wraps
from itertools import count
from typing import Any, cast

import llvmlite.binding as llvm
from llvmlite import ir

from .target import PROCESSOR, TARGET

_lock = threading.Lock()  # LLVM's global context is not thread-safe
_numbers = count()


def new_name() -> str:
    """All kernels share one engine, which spares a megabyte each, and so one set of names."""
    return f"kernel{next(_numbers)}"


def made_once[Maker: Callable[..., Any]](make: Maker) -> Maker:
    """Cache a function that writes a kernel.

    Its many small objects would set off a full garbage collection, which takes longer than all the
    kernels of a model.
    """

    @wraps(make)
    def without_collection(*args: Any) -> Any:
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return make(*args)
        finally:
            if was_enabled:
                gc.enable()

    return cast(Maker, cache(without_collection))


@cache
def _tools() -> tuple[llvm.TargetMachine, llvm.ExecutionEngine]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=PROCESSOR, features=TARGET.features, jit=True
    )
    return machine, llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)


def object_code(module: ir.Module, machine: llvm.TargetMachine) -> bytes:
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    with llvm.create_context() as context, llvm.parse_assembly(str(module), context) as code:
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_aggressive_dce_pass()
        passes.add_instruction_combine_pass()
        passes.run(code, llvm.create_pass_builder(machine, llvm.PipelineTuningOptions()))
        return machine.emit_object(code)


def load(module: ir.Module, name: str) -> int:
    """The address of the module's function ``name``, compiled for this processor."""
    with _lock:
        machine, engine = _tools()
        engine.add_object_file(llvm.ObjectFileRef.from_data(object_code(module, machine)))
        engine.finalize_object()
        return engine.get_function_address(name)
