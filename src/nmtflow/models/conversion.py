"""Conversion of Hugging Face models to CTranslate2, cached by their content.

A converted model is CTranslate2's files, a subword model and `subwords.json`. Its direction, the
pieces that tell it the language pair, is stored apart, since one model can serve many pairs.
"""

import hashlib
import json
import logging
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from xxhash import xxh3_128

from nmtflow.models.hub import import_huggingface_module
from nmtflow.models.huggingface import PretrainedTokenizer, load_network
from nmtflow.models.pretrained import PRETRAINED_METADATA_FILE, PretrainedModel
from nmtflow.utils.errors import UserError
from nmtflow.utils.files import (
    DECODING_FILE,
    create_directory_atomically,
    fsync_path,
    read_json,
    write_json,
)

logger = logging.getLogger(__name__)

CONVERSION_VERSION = 1
MAX_UNUSED_SECONDS = 30 * 24 * 3600
ALIGNMENT_LAYER_FROM_END = 2
"""The decoder layer whose attention, averaged over its heads, serves as the word alignment."""
_LOADER_BY_MODEL_TYPE = {
    "marian": "BartLoader",
    "m2m_100": "M2M100Loader",
    "t5": "T5Loader",
    "mt5": "MT5Loader",
}


def is_convertible(model: PretrainedModel) -> bool:
    """Return whether `model` has a supported architecture and one SentencePiece vocabulary."""
    config = read_json(model.directory / "config.json")
    return (
        config.get("model_type") in _LOADER_BY_MODEL_TYPE
        and config.get("share_encoder_decoder_embeddings", True)
        and config.get("tokenizer_class") != "ByT5Tokenizer"
    )


def convert_model(model: PretrainedModel, output_directory: Path, quantization: str) -> None:
    """Write the converted `model` into the existing `output_directory`."""
    tokenizer = PretrainedTokenizer(model)
    network, subword_tokenizer = load_network(model), tokenizer.tokenizer
    config = network.config
    if config.model_type == "marian":
        # CTranslate2's Marian loader assumes that the start token's embedding is zero, which
        # fine-tuning can change.
        config.normalize_before = config.normalize_embedding = False
    loaders = import_huggingface_module("ctranslate2.converters.transformers")
    network.requires_grad_(False)
    spec = getattr(loaders, _LOADER_BY_MODEL_TYPE[config.model_type])().get_model_spec(network)
    pieces = _list_pieces(subword_tokenizer, config.vocab_size)
    spec.register_source_vocabulary(pieces)
    spec.register_target_vocabulary(pieces)
    spec.config.unk_token = subword_tokenizer.unk_token
    spec.config.eos_token = subword_tokenizer.eos_token
    spec.config.bos_token = spec.config.decoder_start_token = pieces[config.decoder_start_token_id]
    spec.config.layer_norm_epsilon = getattr(config, "layer_norm_epsilon", 1e-5)
    layer_index = max(0, len(spec.decoder.layer) - ALIGNMENT_LAYER_FROM_END)
    spec.decoder.alignment_layer = spec.decoder.alignment_layer.dtype.type(layer_index)
    spec.decoder.alignment_heads = spec.decoder.alignment_heads.dtype.type(0)
    spec.validate()
    spec.optimize(quantization=quantization)
    spec.save(str(output_directory))
    if subword_tokenizer.is_fast:
        subword_tokenizer.backend_tokenizer.save(str(output_directory / "tokenizer.json"))
    else:
        processor = getattr(subword_tokenizer, "spm_source", None) or subword_tokenizer.sp_model
        (output_directory / "source.spm").write_bytes(processor.serialized_model_proto())
    special_tokens = {*subword_tokenizer.all_special_tokens, *subword_tokenizer.get_added_vocab()}
    special_tokens &= {piece for piece in pieces if len(piece) > 1}
    special_tokens |= set(pieces) - subword_tokenizer.get_vocab().keys()
    write_json(
        output_directory / "subwords.json",
        {"characters": tokenizer.characters, "special_tokens": sorted(special_tokens)},
    )


def describe_direction(model: PretrainedModel) -> dict[str, list[str]]:
    """Return the pieces before and after each source, and those that start each translation."""
    tokenizer = PretrainedTokenizer(model)
    get_pieces = tokenizer.tokenizer.convert_ids_to_tokens
    special_pieces = get_pieces(tokenizer.tokenizer("")["input_ids"])
    eos_index = special_pieces.index(tokenizer.tokenizer.eos_token)
    prompt_pieces = tokenizer.tokenizer.tokenize(tokenizer.prompt.strip())
    forced_id = tokenizer.forced_bos_id
    return {
        "source_prefix": special_pieces[:eos_index] + prompt_pieces,
        "source_suffix": special_pieces[eos_index:],
        "target_prefix": [] if forced_id is None else get_pieces([forced_id]),
    }


def load_cached_conversion(
    model: PretrainedModel, quantization: str
) -> tuple[Path, dict[str, list[str]]]:
    """Return the directory and the direction of the converted `model`, converting it if needed.

    With both in the cache, neither torch nor transformers is imported.
    """
    cache_root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    directory = cache_root / "nmtflow/ctranslate2" / _hash_model(model, quantization)
    direction_key = json.dumps([model.languages, model.prompt, model.codes]).encode()
    direction_path = directory / f"direction-{xxh3_128(direction_key).hexdigest()}.json"
    is_known = direction_path.is_file()
    direction = read_json(direction_path) if is_known else describe_direction(model)
    try:
        if not directory.is_dir():
            _remove_unused_conversions(directory.parent)
            _convert_atomically(model, directory, quantization)
    except OSError as error:
        raise UserError(
            f"The converted model cannot be written to {directory.parent}: {error}. "
            "Set XDG_CACHE_HOME to a writable directory with free space."
        ) from None
    with suppress(OSError):  # The cache may be read-only.
        os.utime(directory)
        if not is_known:
            write_json(direction_path, direction)
    return directory, direction


def _convert_atomically(model: PretrainedModel, directory: Path, quantization: str) -> None:
    logger.info(f"converting the model to CTranslate2 in {directory}")
    try:
        with create_directory_atomically(directory) as staging_directory:
            convert_model(model, staging_directory, quantization)
            for path in staging_directory.iterdir():
                fsync_path(path)
    except (OSError, UserError):
        if not directory.is_dir():  # Otherwise a concurrent process has converted it.
            raise


def _remove_unused_conversions(cache_directory: Path) -> None:
    for directory in cache_directory.glob("*"):
        with suppress(OSError):
            if time.time() - directory.stat().st_mtime > MAX_UNUSED_SECONDS:
                shutil.rmtree(directory.rename(directory.with_name(f".{directory.name}")))


def _hash_model(model: PretrainedModel, quantization: str) -> str:
    version = import_huggingface_module("ctranslate2").__version__
    digest = xxh3_128(f"{CONVERSION_VERSION} {version} {quantization}".encode())
    for path in sorted(model.directory.iterdir()):
        is_metadata = path.name in (PRETRAINED_METADATA_FILE, DECODING_FILE)
        if path.suffix in (".json", ".safetensors", ".model", ".spm") and not is_metadata:
            with path.open("rb") as file:
                digest.update(path.name.encode() + hashlib.file_digest(file, xxh3_128).digest())
    return digest.hexdigest()


def _list_pieces(tokenizer: Any, vocabulary_size: int) -> list[str]:
    """Return a distinct piece for each row of the embeddings, which may be padded."""
    piece_by_id = {token_id: piece for piece, token_id in tokenizer.get_vocab().items()}
    piece_by_id |= getattr(tokenizer, "id_to_lang_token", {})
    return [piece_by_id.get(index, f"<unused {index}>") for index in range(vocabulary_size)]
