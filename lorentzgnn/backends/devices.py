"""Choosing a device on which the library works."""

import warnings

import torch

from .dispatch import BackendError, backend_for, request


def find_device(name: str | torch.device | None = None) -> torch.device:
    """The named device, once it has been seen to work; by default a GPU that works, or the CPU.

    Raises:
        BackendError: With one line that says why the device cannot be used.

    Example:
        >>> find_device("cpu")
        device(type='cpu')
    """
    if name is None:
        if torch.cuda.is_available() and request.name != "llvm":
            try:
                return find_device("cuda")
            except BackendError as error:
                warnings.warn(f"{error}. Using the CPU.", stacklevel=2)
        name = "cpu"
    try:
        device = torch.device(name)
    except RuntimeError:
        raise BackendError(f"{name!r} is not a device: use cpu, cuda or cuda:N") from None
    if device.type == "cuda" and (device.index or 0) >= (found := torch.cuda.device_count()):
        raise BackendError(f"{device} does not exist: this machine has {found} CUDA devices")
    backend_for(request.name, device)
    try:  # a GPU may be full, or too old or too new for this build of torch
        torch.ones(1, dtype=torch.float64, device=device).sqrt().item()
    except (AssertionError, ImportError, RuntimeError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise BackendError(f"{device} cannot compute in float64: {cause}") from None
    return device
