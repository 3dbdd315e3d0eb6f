"""The instruction set that kernels are written for, and its registers."""

import os
from typing import NamedTuple

import llvmlite.binding as llvm

VARIABLE = "LORENTZGNN_CPU_CAPABILITY"
# LLVM also turns off all that builds on a feature.
_CAPS = {"avx512": (), "avx2": ("avx512f",), "default": ("avx512f", "avx")}


class Target(NamedTuple):
    name: str
    lanes: int  # doubles in a register
    registers: int
    features: str


NEON = Target("neon", 2, 32, "+neon")


def _host() -> Target:
    # Unless ours says otherwise, torch's own cap holds for these kernels too.
    of_torch = os.environ.get("ATEN_CPU_CAPABILITY")
    cap = (os.environ.get(VARIABLE) or (of_torch if of_torch in _CAPS else "avx512")).lower()
    if cap not in _CAPS:
        raise ValueError(f"{VARIABLE} must be one of {list(_CAPS)}, not {cap!r}")
    found = llvm.get_host_cpu_features()
    if "sse2" not in found:
        return NEON._replace(features=found.flatten())
    usable = {name for name, present in found.items() if present} - {*_CAPS[cap]}
    features = ",".join([found.flatten(), *(f"-{name}" for name in _CAPS[cap])])
    if "avx512f" in usable:
        return Target("avx512", 8, 32, features)
    if {"avx", "avx2"} <= usable:
        return Target("avx2", 4, 16, features)
    return Target("default", 2, 16, features)


TARGET = _host()
PROCESSOR = llvm.get_host_cpu_name()
