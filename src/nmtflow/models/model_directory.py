"""Save and load model directories.

A model directory contains weights, settings, the text processor and provenance, but no code.
"""

import hashlib
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from safetensors import SafetensorError
from xxhash import xxh3_128

from nmtflow.config.model import ModelConfig
from nmtflow.models.dimensions import VocabularySizes
from nmtflow.models.weights import WeightFile, Weights, write_weights
from nmtflow.text.processor import SOURCE, TARGET, TextProcessor
from nmtflow.text.shortlist import Shortlist
from nmtflow.utils.errors import UserError
from nmtflow.utils.files import read_json, write_json
from nmtflow.version import __version__

if TYPE_CHECKING:
    from nmtflow.models.seq2seq import Seq2SeqModel

FORMAT_VERSION = 2
"""Version 2 adds ensembles, sparse weights and int8 weights. Version 1 needs no migration."""
METADATA_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"
SHORTLIST_FILE = "shortlist.safetensors"


def get_vocabulary_sizes(text_processor: TextProcessor) -> VocabularySizes:
    vocabulary = text_processor.vocabulary
    factor_sizes = text_processor.get_factor_sizes(SOURCE), text_processor.get_factor_sizes(TARGET)
    return VocabularySizes(len(vocabulary.pieces), vocabulary.target_size, *factor_sizes)


@dataclass
class SavedModel:
    """The contents of a single model's directory, with NumPy weights. Does not import torch."""

    weights: Weights
    text_processor: TextProcessor
    settings: ModelConfig
    provenance: dict[str, Any]
    shortlist: Shortlist | None = None

    def save(self, model_directory: Path, int8: bool = False) -> None:
        model_directory.mkdir(parents=True, exist_ok=True)
        self.text_processor.save_to_directory(model_directory)
        write_weights(model_directory / WEIGHTS_FILE, self.weights, int8)
        if self.shortlist:
            self.shortlist.save_to_file(model_directory / SHORTLIST_FILE)
        metadata = {
            "languages": [language.code for language in self.text_processor.languages],
            "parameters": sum(weight.size for weight in self.weights.values()),
            # Defaults are stored too, so that changing a default does not affect saved models.
            "settings": self.settings.model_dump(mode="json"),
            "origin": self.provenance,
        }
        metadata["settings_digest"] = _hash_settings(metadata)
        _write_metadata(model_directory, metadata)

    @classmethod
    def load(cls, model_directory: Path) -> Self:
        with wrap_model_load_errors(model_directory):
            metadata = _read_verified_metadata(model_directory)
            if "members" in metadata:
                raise UserError(
                    f"{model_directory} is an ensemble or a fused model. "
                    "Specify one of its member-N subdirectories."
                )
            text_processor = TextProcessor.from_directory(model_directory)
            settings = ModelConfig.model_validate(metadata["settings"])
            saved_model = cls(
                WeightFile(model_directory / WEIGHTS_FILE),
                text_processor,
                settings,
                metadata["origin"],
            )
            if SHORTLIST_FILE in metadata["files"]:
                saved_model.shortlist = Shortlist.from_file(
                    model_directory / SHORTLIST_FILE, *get_vocabulary_sizes(text_processor)[:2]
                )
            return saved_model


@dataclass
class TranslationModel:
    """A model whose weights are loaded into a torch module."""

    network: "Seq2SeqModel"
    text_processor: TextProcessor
    settings: ModelConfig
    provenance: dict[str, Any]
    shortlist: Shortlist | None = None

    def to_saved_model(self) -> SavedModel:
        state_dict = self.network.state_dict()
        weights = {name: tensor.float().cpu().numpy() for name, tensor in state_dict.items()}
        return SavedModel(
            weights, self.text_processor, self.settings, self.provenance, self.shortlist
        )

    def save(self, model_directory: Path) -> None:
        self.to_saved_model().save(model_directory)

    @classmethod
    def from_saved_model(cls, saved_model: SavedModel) -> Self:
        from nmtflow.models.factory import build_network

        network = build_network(
            saved_model.settings.get_architecture_config(),
            get_vocabulary_sizes(saved_model.text_processor),
            saved_model.weights,
        )
        return cls(
            network,
            saved_model.text_processor,
            saved_model.settings,
            saved_model.provenance,
            saved_model.shortlist,
        )

    @classmethod
    def load(cls, model_directory: Path) -> Self:
        with wrap_model_load_errors(model_directory):
            return cls.from_saved_model(SavedModel.load(model_directory))


def list_ensemble_members(model_directory: Path) -> list[Path]:
    """Return the member directories of an ensemble, or `[model_directory]` for a single model."""
    with wrap_model_load_errors(model_directory):
        member_count = _read_metadata(model_directory).get("members", 0)
        return [model_directory / f"member-{index + 1}" for index in range(member_count)] or [
            model_directory
        ]


def validate_ensemble_members(
    names: Sequence[object], text_processors: Sequence[TextProcessor]
) -> None:
    """Raise UserError unless all `text_processors` assign the same token ids."""
    for name, text_processor in zip(names, text_processors, strict=True):
        if not text_processors[0].has_same_encoding(text_processor):
            raise UserError(
                f"{name} and {names[0]} differ in vocabulary or case mode, so they cannot "
                "form an ensemble. Train both on the same corpus, with the same "
                "`case` and `vocabulary`."
            )


def read_fusion_settings(model_directory: Path) -> dict[str, float] | None:
    """Return the shallow fusion settings, or None if the directory has no language model."""
    if not _read_metadata(model_directory).get("fusion"):
        return None
    return dict(_read_verified_metadata(model_directory)["fusion"])


def save_ensemble(
    model_directories: Sequence[Path],
    output_directory: Path,
    fusion: dict[str, float] | None = None,
) -> None:
    """Copy the models in `model_directories` into one ensemble directory.

    If `fusion` is given, `output_directory` must already contain the language model's files.
    """
    member_directories = [
        member_directory
        for model_directory in model_directories
        for member_directory in list_ensemble_members(model_directory)
    ]
    validate_ensemble_members(
        member_directories,
        [
            SavedModel.load(member_directory).text_processor
            for member_directory in member_directories
        ],
    )
    for member_number, member_directory in enumerate(member_directories, 1):
        shutil.copytree(
            member_directory,
            output_directory / f"member-{member_number}",
            copy_function=shutil.copyfile,
        )
    member_metadata = list(map(_read_metadata, member_directories))
    parameter_count = sum(metadata["parameters"] for metadata in member_metadata)
    metadata = {
        "languages": member_metadata[0]["languages"],
        "parameters": parameter_count,
        "members": len(member_metadata),
    }
    _write_metadata(output_directory, metadata | {"fusion": fusion})


@contextmanager
def wrap_model_load_errors(*model_directories: Path) -> Iterator[None]:
    """Convert exceptions caused by inconsistent files in `model_directories` to UserError."""
    try:
        yield
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RuntimeError,
        SafetensorError,
    ) as error:
        if not model_directories:
            raise
        paths = " or ".join(str(directory / METADATA_FILE) for directory in model_directories)
        cause = str(error).partition("\n")[0]
        raise UserError(f"{paths} is damaged: {cause}. Copy the model directory again.") from None


def _write_metadata(model_directory: Path, metadata: dict[str, Any]) -> None:
    """Write model.json with `metadata` and the digest of each other file in the directory."""
    files = sorted(
        path for path in model_directory.iterdir() if path.is_file() and path.name != METADATA_FILE
    )
    digests = {path.name: _hash_file(path) for path in files}
    write_json(
        model_directory / METADATA_FILE,
        {"format": FORMAT_VERSION, "nmtflow": __version__, **metadata, "files": digests},
    )


def _read_metadata(model_directory: Path) -> dict[str, Any]:
    if (model_directory / "editor.json").is_file():
        raise UserError(f"{model_directory} is a post-editor. Use `nmtflow post-edit`.")
    if (model_directory / "export.json").is_file():
        raise UserError(f"{model_directory} is an exported model. Run it with its example.py.")
    if (
        not (model_directory / METADATA_FILE).is_file()
        and (model_directory / "config.json").is_file()
    ):
        raise UserError(
            f"{model_directory} is a Hugging Face model, but this needs one that nmtflow trained."
        )
    if not (model_directory / METADATA_FILE).is_file():
        raise UserError(f"{model_directory} is not a model directory: it has no {METADATA_FILE}.")
    metadata = dict(read_json(model_directory / METADATA_FILE))
    if metadata["format"] > FORMAT_VERSION:
        raise UserError(
            f"{model_directory} has format {metadata['format']}, written by nmtflow "
            f"{metadata['nmtflow']}; this version supports formats up to {FORMAT_VERSION}. "
            "Upgrade nmtflow."
        )
    return metadata


def _read_verified_metadata(model_directory: Path) -> dict[str, Any]:
    """Read model.json and verify the digests of the settings and of each listed file."""
    metadata = _read_metadata(model_directory)
    if "settings_digest" in metadata and metadata["settings_digest"] != _hash_settings(metadata):
        raise ValueError("its settings do not match settings_digest")
    for name, expected_digest in metadata["files"].items():
        path = model_directory / Path(name).name
        if not path.is_file() or _hash_file(path) != expected_digest:
            raise UserError(f"{path} is missing or damaged. Copy the model directory again.")
    return metadata


def _hash_settings(metadata: dict[str, Any]) -> str:
    return xxh3_128(json.dumps(metadata["settings"], sort_keys=True).encode()).hexdigest()


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxh3_128).hexdigest()
