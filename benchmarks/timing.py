"""Time and memory of contenders that take turns in one process."""

import argparse
import itertools
import math
import os
import statistics
import time
from collections.abc import Callable, Mapping
from unittest.mock import patch

import torch
from torch.profiler import ProfilerActivity, profile

from lorentzgnn import BackendError, find_device
from lorentzgnn.backends.llvm import memory, target

os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler logs each start and stop

Work = Callable[[], object]


def working_device(name: str) -> torch.device:
    """The type of a ``--device`` argument."""
    try:
        return find_device(name)
    except BackendError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _seconds(work: Work, calls: int, device: torch.device) -> float:
    started = time.perf_counter()
    for _ in range(calls):
        work()
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return (time.perf_counter() - started) / calls


def median_ms(
    contenders: Mapping[str, Work], rounds: int, device: torch.device, turn_s: float = 0.0
) -> dict[str, float]:
    """The contenders take turns, so that a busy moment hits them alike.

    Each is first called to warm up. A turn repeats quick work until it lasts about ``turn_s``.
    """
    calls = {}
    for name, work in contenders.items():
        for _ in range(3 if turn_s else 1):  # kernels compile, and the heap grows to its size
            work()
        calls[name] = max(int(turn_s / _seconds(work, 1, device)), 1)
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _, (name, work) in itertools.product(range(rounds), contenders.items()):
        times[name].append(1000 * _seconds(work, calls[name], device))
    return {name: statistics.median(values) for name, values in times.items()}


def peak_megabytes(work: Work, device: torch.device) -> float:
    """The most that torch holds at once during ``work``, beyond what it held before."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        work()
        return (torch.cuda.max_memory_allocated(device) - before) / 1e6
    # The profiler does not see a buffer that comes from the pool.
    with (
        patch.object(memory, "POOLED_FROM", math.inf),
        profile(activities=[ProfilerActivity.CPU], profile_memory=True) as run,
    ):
        work()
    events = run.profiler.kineto_results.events()
    changes = sorted((e.start_ns(), e.nbytes()) for e in events if e.name() == "[memory]")
    return max(itertools.accumulate((size for _, size in changes), initial=0)) / 1e6


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return f"torch {torch.__version__}, {torch.cuda.get_device_name(device)}"
    ours, torchs = target.TARGET.name, torch.backends.cpu.get_cpu_capability()
    return f"torch {torch.__version__}, {target.PROCESSOR}, our kernels {ours}, torch's {torchs}"
