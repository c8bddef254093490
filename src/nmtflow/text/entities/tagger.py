"""Name recognition with a Hugging Face token-classification model."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from nmtflow.text.entities.entity import Entity
from nmtflow.utils.errors import UserError

ENTITY_TYPE_BY_LABEL = {
    "PER": "person",
    "LOC": "location",
    "GPE": "location",
    "ORG": "organization",
    "PRO": "product",
}

VOCABULARY_FILE_NAMES = {"tokenizer.json", "vocab.txt", "merges.txt", "sentencepiece.bpe.model"}


def tag_names(model_name: str, line: str) -> Iterator[Entity]:
    if line.islower():
        return
    for prediction in _load_pipeline(model_name)(line):
        if entity_type := ENTITY_TYPE_BY_LABEL.get(prediction["entity_group"][:3]):
            start, end = prediction["start"], prediction["end"]
            yield Entity(entity_type, start, end, line[start:end])


def _find_cached_model(model_name: str) -> str | None:
    """Return the model's cache directory. Offline, loading it by name retries for minutes."""
    from huggingface_hub import try_to_load_from_cache

    config_path = Path(model_name).exists() or try_to_load_from_cache(model_name, "config.json")
    if not isinstance(config_path, str):
        return None
    directory = Path(config_path).parent
    file_names = {path.name for path in directory.iterdir()}
    is_complete = "model.safetensors" in file_names and file_names & VOCABULARY_FILE_NAMES
    return str(directory) if is_complete else None


@cache
def _load_pipeline(model_name: str) -> Any:
    try:
        from transformers import logging, pipeline
    except ImportError:
        raise UserError('text.recogniser requires transformers: pip install ".[names]"') from None
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        return pipeline(
            "token-classification",
            _find_cached_model(model_name) or model_name,
            aggregation_strategy="first",
            trust_remote_code=False,
            model_kwargs={"use_safetensors": True},
        )
    except (OSError, ValueError) as error:
        raise UserError(f"text.recogniser: {model_name} cannot be loaded. {error}") from None
