"""Select the device and precision, and configure the process for torch."""

import ctypes
import os
import platform

import torch

from nmtflow.utils.errors import UserError
from nmtflow.utils.parallel import count_available_cores

DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def choose_device(requested_device: str = "auto") -> torch.device:
    if requested_device == "cpu" or (requested_device == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    try:
        torch.ones(1, device="cuda").add(1).item()
    except (AssertionError, RuntimeError) as error:
        raise UserError(
            f"torch {torch.__version__} cannot use the GPU: {str(error).splitlines()[0]}. Install "
            "a build that supports the GPU and driver (cu126 for a V100), or set `device: cpu` in "
            "site.yaml."
        ) from None
    return torch.device("cuda", torch.cuda.current_device())


def choose_dtype(device: torch.device, precision: str = "auto") -> torch.dtype:
    """Return the dtype for `precision` on `device`.

    `auto` is bf16 if the hardware supports it, else fp16 on a GPU with tensor cores, else fp32.
    """
    if precision == "fp16" and device.type == "cpu":
        raise UserError("precision fp16 requires a GPU. On a CPU, use auto, bf16 or fp32.")
    if precision != "auto":
        return DTYPES[precision]
    if device.type == "cpu":
        has_bf16 = torch.cpu.get_capabilities().get("avx512_bf16", False)
        return torch.bfloat16 if has_bf16 else torch.float32
    if torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.bfloat16
    return torch.float16 if torch.cuda.get_device_capability(device) >= (7, 0) else torch.float32


def configure_torch_process(thread_count: int | None = None) -> None:
    """Set the thread count, kernel cache sizes and malloc thresholds.

    These settings are process-wide, so call this only in a process that nmtflow owns.
    """
    torch.set_num_threads(min(thread_count or torch.get_num_threads(), count_available_cores()))
    # oneDNN and torch each cache one kernel per batch shape, at nearly 1 MB per kernel.
    for variable_name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(variable_name, "512")
    if platform.libc_ver()[0] == "glibc":
        # By default glibc unmaps each freed large tensor, so reallocation causes page faults.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 1 << 30)
        libc.mallopt(_M_TRIM_THRESHOLD, (1 << 31) - 1)
