"""Where the work runs: the device, and the other processes that ``torchrun`` started."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch
import torch.distributed as dist

from lorentzgnn_hypervd.errors import InputError

T = TypeVar("T")


@dataclass(frozen=True)
class Runtime:
    device: torch.device = torch.device("cpu")
    precision: str = "float32"
    workers: int | None = None
    rank: int = 0
    processes: int = 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def autocast(self) -> AbstractContextManager:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bf16")

    def gather(self, item: T) -> list[T]:
        """Every process's item, in the order of their ranks."""
        items = [item] * self.processes
        if self.processes > 1:
            dist.all_gather_object(items, item)
        return items

    def wait_for_all(self) -> None:
        self.gather(None)


@contextmanager
def start_runtime(device_name: str | None, workers: int | None) -> Iterator[Runtime]:
    device = _find_device(device_name)
    if "WORLD_SIZE" not in os.environ:
        yield Runtime(device, workers=workers)
        return
    if device.type == "cuda":
        device = _find_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Runtime(
            device, workers=workers, rank=dist.get_rank(), processes=dist.get_world_size()
        )
    finally:
        dist.destroy_process_group()


def _find_device(name: str | None) -> torch.device:
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise InputError(f"--device {name}: use cpu, cuda or cuda:N")
    if device.type == "cuda" and (device.index or 0) >= (found := torch.cuda.device_count()):
        raise InputError(f"--device {name}: this machine has {found} CUDA devices")
    return device
