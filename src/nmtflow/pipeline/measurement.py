"""Translate a test set, and measure what the report shows beside the scores."""

import math
import time
from pathlib import Path
from typing import Any

from safetensors import safe_open

from nmtflow.evaluation.samples import select_sample_indices
from nmtflow.pipeline.context import StageContext
from nmtflow.translator import Translator
from nmtflow.utils.files import read_json

MAX_TIMING_COUNT = 3
MIN_TIMED_SECONDS = 0.5
"""A test set that translates faster is timed again, since one short timing is mostly noise."""


def translate_and_measure(
    context: StageContext, translator: Translator, sources: list[str]
) -> tuple[list[str], dict[str, Any]]:
    """Return the translations, the samples' word `links`, and the model's `statistics`."""
    # The samples go first, so that compiling and starting workers are not timed.
    sample_indices = select_sample_indices(sources)
    sample_sources = [sources[index] for index in sample_indices]
    sample_hypotheses = list(translator.hypotheses(sample_sources, alignment=True))
    if context.device == "cuda" and not translator.pretrained_model:
        translator.translate(sources)  # Warm-up: captures the CUDA graphs of these batch sizes.
    timings: list[float] = []
    while len(timings) < MAX_TIMING_COUNT and sum(timings) < MIN_TIMED_SECONDS:
        start_time = time.perf_counter()
        translations = translator.translate(sources)
        timings.append(time.perf_counter() - start_time)
    links = {
        index: best.alignment
        for index, (best,) in zip(sample_indices, sample_hypotheses, strict=True)
        if best.text == translations[index]
    }
    statistics = {
        "lines_per_second": round(len(sources) / min(timings), 1),
        "device": context.device,
        "threads": context.threads,
        **_measure_model_size(context.inputs["model"]),
    }
    return translations, {"links": links, "statistics": statistics}


def _measure_model_size(model_directory: Path) -> dict[str, Any]:
    byte_count = sum(path.stat().st_size for path in model_directory.rglob("*") if path.is_file())
    if (model_directory / "model.json").is_file():
        parameter_count = read_json(model_directory / "model.json")["parameters"]
    else:
        parameter_count = sum(map(_count_parameters, model_directory.glob("*.safetensors")))
    return {"parameters": parameter_count, "megabytes": round(byte_count / 1e6, 2)}


def _count_parameters(path: Path) -> int:
    with safe_open(path, "numpy") as file:
        return sum(math.prod(file.get_slice(name).get_shape()) for name in file.keys())  # noqa: SIM118
