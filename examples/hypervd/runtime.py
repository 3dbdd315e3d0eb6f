"""Where the work runs: the device, and the other processes that ``torchrun`` started."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass

import torch
import torch.distributed as dist

from lorentzgnn import BackendError, find_device
from lorentzgnn_hypervd.errors import InputError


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

    def gather[T](self, item: T) -> list[T]:
        """Every process's item, in the order of their ranks."""
        items = [item] * self.processes
        if self.processes > 1:
            dist.all_gather_object(items, item)
        return items

    def wait_for_all(self) -> None:
        self.gather(None)

    @contextmanager
    def on_main(self, context: AbstractContextManager) -> Iterator[None]:
        """Enter a context in the main process alone. If that is refused, all processes stop."""
        with ExitStack() as stack:
            refusal = None
            try:
                if self.is_main:
                    stack.enter_context(context)
            except InputError as error:
                refusal = str(error)
            if refusal := self.gather(refusal)[0]:
                raise InputError(refusal)
            yield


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
    if name is not None and name.partition(":")[0] not in ("cpu", "cuda", "mps"):
        raise InputError(f"--device {name}: use cpu, cuda or cuda:N")
    try:
        return find_device(name)
    except BackendError as error:
        raise InputError(f"--device {name}: {error}" if name else str(error)) from None
