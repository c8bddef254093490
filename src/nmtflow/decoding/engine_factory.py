"""Select the engine for a device and a precision."""

from collections.abc import Sequence
from pathlib import Path

from nmtflow.decoding.engine import Engine
from nmtflow.models.model_directory import SavedModel, TranslationModel
from nmtflow.utils.errors import UserError
from nmtflow.utils.vector_type import HAS_INT8

DEVICES, PRECISIONS = ("auto", "cpu", "cuda"), ("auto", "int8", "bf16", "fp16", "fp32")
_GPU_DEVICE_FILES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")


def resolve_device(device: str, precision: str) -> str:
    """Validate `device` and `precision`, and return `cpu` or `cuda`."""
    for name, value, valid_values in (
        ("device", device, DEVICES),
        ("precision", precision, PRECISIONS),
    ):
        if value not in valid_values:
            raise UserError(f"{name} must be one of {', '.join(valid_values)}, not {value}.")
    # Querying torch takes over a second, so it is skipped on a machine without a GPU driver.
    if (
        device == "auto"
        and precision != "int8"
        and any(Path(path).exists() for path in _GPU_DEVICE_FILES)
    ):
        from nmtflow.models.hardware import choose_device

        return choose_device().type
    return "cpu" if device == "auto" else device


def open_engine(
    models: Sequence[SavedModel | TranslationModel], device: str, precision: str, shortlist: bool
) -> Engine:
    """Return the engine for `device` and `precision`. Only CpuEngine applies `shortlist`."""
    device = resolve_device(device, precision)
    if precision == "int8" and (device == "cuda" or not HAS_INT8):
        raise UserError("precision=int8 requires a CPU with AVX2 instructions. Use precision=auto.")
    if device == "cuda":
        from nmtflow.decoding.verification import open_verified_engine

        return open_verified_engine(models, device, precision)
    if precision in ("bf16", "fp16"):
        from nmtflow.decoding.eager_engine import EagerEngine

        return EagerEngine(models, device, precision)
    from nmtflow.decoding.cpu_engine import CpuEngine

    return CpuEngine(models, HAS_INT8 and precision != "fp32", shortlist)
