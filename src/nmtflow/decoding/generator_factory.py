"""Select the generator of a pretrained model for a device and a precision."""

import logging

from nmtflow.decoding.ctranslate2_generator import CTranslate2Generator
from nmtflow.decoding.engine_factory import resolve_device
from nmtflow.decoding.generation import GenerationOptions, TextGenerator
from nmtflow.models.conversion import is_convertible, load_cached_conversion
from nmtflow.models.hub import import_huggingface_module
from nmtflow.models.pretrained import PretrainedModel
from nmtflow.utils.errors import UserError

logger = logging.getLogger(__name__)

_COMPUTE_TYPES = {"int8": "int8", "bf16": "bfloat16", "fp16": "float16", "fp32": "float32"}


def open_generator(
    model: PretrainedModel, device: str, precision: str, thread_count: int
) -> TextGenerator:
    """Return a CTranslate2 generator if the model and the device allow one."""
    device = resolve_device(device, precision)
    if is_convertible(model):
        try:
            return _open_ctranslate2_generator(model, device, precision, thread_count)
        except (RuntimeError, ValueError) as error:
            if device == "cpu":
                raise UserError(f"CTranslate2 cannot run {model.directory}: {error}") from None
            # CTranslate2's wheels need other CUDA libraries than some builds of torch install.
            logger.warning(f"Using transformers, since CTranslate2 cannot use the GPU: {error}")
    from nmtflow.decoding.transformers_generator import TransformersGenerator
    from nmtflow.models.hardware import configure_torch_process

    configure_torch_process(thread_count)
    return TransformersGenerator(model, device, precision)


def _open_ctranslate2_generator(
    model: PretrainedModel, device: str, precision: str, thread_count: int
) -> CTranslate2Generator:
    ctranslate2 = import_huggingface_module("ctranslate2")
    supported_types = ctranslate2.get_supported_compute_types(device)
    if precision == "auto":
        # T5's activations overflow in fp16.
        preferred = "int8" if device == "cpu" else "bf16"
        precision = preferred if _COMPUTE_TYPES[preferred] in supported_types else "fp32"
    elif _COMPUTE_TYPES[precision] not in supported_types:
        raise UserError(f"precision={precision} is not supported for this model on the {device}.")
    directory, direction = load_cached_conversion(
        model, "int8" if precision == "int8" else "float32"
    )
    try:
        engine = ctranslate2.Translator(
            str(directory),
            device,
            compute_type=_COMPUTE_TYPES[precision],
            inter_threads=thread_count if device == "cpu" else 1,
            intra_threads=1,
            # A process that is stopped exits only after the queued batches.
            max_queued_batches=1,
        )
        generator = CTranslate2Generator(directory, direction, engine)
    except (OSError, RuntimeError, ValueError) as error:
        raise RuntimeError(f"{error}. If {directory} is damaged, delete it.") from None
    if device == "cuda":
        # The CUDA libraries are loaded by the first translation.
        generator.generate_texts(["A"], GenerationOptions(1, 1, 1.0), False)
    return generator
