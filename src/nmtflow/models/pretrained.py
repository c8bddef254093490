"""The files and the language pair of a Hugging Face model. This module does not import torch."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

from nmtflow.config.names import LANGUAGE_PATTERN, get_base_language, split_language_pair
from nmtflow.corpus.languages import get_language_name
from nmtflow.models.hub import WEIGHT_FILES, download_snapshot, has_safetensors
from nmtflow.text.entities.locales import get_locale
from nmtflow.utils.errors import UserError
from nmtflow.utils.files import read_json

PRETRAINED_METADATA_FILE, PRETRAINED_FORMAT_VERSION = "pretrained.json", 1
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(?:@[\w./-]+)?")
_TRANSLATION_TASK = re.compile(r"translation_(\w+)_to_(\w+)")


def is_pretrained_model(model: str | PathLike[str]) -> bool:
    """Return whether `model` is a Hugging Face directory, or a Hub name such as `owner/name`.

    A name whose owner is a local directory is a mistyped path.
    """
    path = Path(model)
    if not path.exists():
        return bool(_HUB_NAME.fullmatch(str(model))) and not Path(path.parts[0]).exists()
    is_other_format = any((path / name).is_file() for name in ("model.json", "export.json"))
    return (path / "config.json").is_file() and not is_other_format


@dataclass(frozen=True)
class PretrainedModel:
    directory: Path
    languages: tuple[str, str]
    prompt: str | None
    """The prefix of each sentence. If None, a multilingual OPUS-MT model gets its target token."""
    codes: tuple[str, str] | None
    """The model's own language codes. If None, they are derived from `languages`."""

    @property
    def model_type(self) -> str | None:
        return _read_object(self.directory / "config.json").get("model_type")

    @property
    def max_length(self) -> int:
        """The number of subwords above which a sentence is translated in parts.

        T5 ends its output after about 110 subwords. The others have at least 512 positions.
        """
        return 64 if self.model_type == "t5" else 200

    @classmethod
    def from_name_or_path(
        cls,
        model: str | PathLike[str],
        languages: Sequence[str] | None = None,
        prompt: str | None = None,
        codes: Sequence[str] | None = None,
        allow_new_pair: bool = False,
    ) -> Self:
        """Locate `model`, a directory or a Hub `name[@revision]`, and determine its direction.

        `allow_new_pair` accepts `languages` that the model was not trained on, for fine-tuning.
        """
        directory = Path(model) if Path(model).is_dir() else download_snapshot(str(model))
        config = _read_object(directory / "config.json")
        if not config:
            raise UserError(f"{model} is not a Hugging Face model: it has no config.json.")
        _check_weight_files(str(model), directory, config)
        metadata = _read_metadata(directory)
        model_languages = metadata.get("languages") or _read_tokenizer_languages(directory)
        if not (languages := languages or model_languages):
            raise UserError(f"{model} does not state its languages. Set the pair: --pair en-fr")
        source, target = languages
        if model_languages and _get_base_pair(model_languages) == _get_base_pair(languages):
            prompt = metadata.get("prompt") if prompt is None else prompt
            codes = codes or metadata.get("codes")
        elif model_languages and not allow_new_pair and prompt is None and not codes:
            actual_pair = "-".join(model_languages)
            raise UserError(f"{model} translates {actual_pair}, not {source}-{target}.")
        if prompt is None:
            prompt = _select_task_prompt(str(model), config, languages, allow_new_pair)
        return cls(directory, (source, target), prompt, (codes[0], codes[1]) if codes else None)


def check_native_direction(
    model: object,
    languages: Sequence[str],
    pair: str | None,
    prompt: str | None,
    codes: Sequence[str] | None,
) -> None:
    """Raise UserError if the options for a Hugging Face model contradict an nmtflow `model`."""
    if prompt is not None or codes:
        raise UserError(f"prompt and codes apply only to Hugging Face models, not to {model}.")
    if pair and _get_base_pair(split_language_pair(pair)) != _get_base_pair(languages):
        raise UserError(f"{model} translates {'-'.join(languages)}, not {pair}.")


def _get_base_pair(languages: Sequence[str]) -> tuple[str, ...]:
    return tuple(map(get_base_language, languages))


def _read_object(path: Path) -> dict[str, Any]:
    """Return the JSON object in `path`, or an empty one if the file does not exist."""
    try:
        return dict(read_json(path)) if path.is_file() else {}
    except (ValueError, TypeError) as error:
        raise UserError(f"{path} is damaged: {error}. Copy the model directory again.") from None


def _read_metadata(directory: Path) -> dict[str, Any]:
    metadata = _read_object(directory / PRETRAINED_METADATA_FILE)
    if metadata.get("format", 0) > PRETRAINED_FORMAT_VERSION:
        raise UserError(f"{directory} was written by a newer nmtflow. Upgrade nmtflow.")
    return metadata


def _check_weight_files(name: str, directory: Path, config: dict[str, Any]) -> None:
    """Raise UserError unless transformers would read the weights from safetensors files only."""
    file_names = [
        *_read_object(directory / WEIGHT_FILES[1]).get("weight_map", {}).values(),
        config.get("transformers_weights") or WEIGHT_FILES[0],
    ]
    if (directory / "adapter_config.json").exists():
        raise UserError(f"{name} has a PEFT adapter. Merge it into the model's weights first.")
    if not has_safetensors(directory) or not all(
        str(file_name).endswith(".safetensors") for file_name in file_names
    ):
        raise UserError(
            f"{name} has no weights in {WEIGHT_FILES[0]}. Pickled weights, such as "
            "pytorch_model.bin, can run code and are never loaded. If you trust them, load the "
            "model and its tokenizer with transformers, and write both with save_pretrained."
        )


def _read_tokenizer_languages(directory: Path) -> list[str] | None:
    """Return the pair of a bilingual OPUS-MT model. Others name a group, such as `ROMANCE`."""
    config = _read_object(directory / "tokenizer_config.json")
    codes = [str(config.get(key)).rpartition("/")[2] for key in ("source_lang", "target_lang")]
    if all(re.fullmatch(LANGUAGE_PATTERN, code) and get_locale(code) for code in codes):
        return None if "mul" in codes else list(map(get_base_language, codes))
    return None


def _select_task_prompt(
    name: str, config: dict[str, Any], languages: Sequence[str], allow_new_pair: bool
) -> str | None:
    """Return T5's prefix for `languages`, or None if `config` has no translation task."""
    prompts = {
        match.groups(): str(task.get("prefix", ""))
        for task_name, task in (config.get("task_specific_params") or {}).items()
        if (match := _TRANSLATION_TASK.fullmatch(task_name))
    }
    if not prompts or _get_base_pair(languages) in prompts:
        return prompts.get(_get_base_pair(languages))
    new_prompt = "translate {} to {}: ".format(*map(get_language_name, languages))
    if allow_new_pair:
        return new_prompt
    raise UserError(
        f"{name} translates {', '.join(map('-'.join, prompts))}, not {'-'.join(languages)}. "
        f"If it was fine-tuned for that pair, set `prompt` to its prefix, such as {new_prompt!r}."
    )
