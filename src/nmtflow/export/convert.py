"""Convert a model directory to a CTranslate2 model with its text processor."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from nmtflow.config.names import split_language_pair
from nmtflow.export import EXPORT_FORMAT_VERSION, EXPORT_METADATA_FILE, import_ctranslate2
from nmtflow.export.runtime_package import write_runtime_package
from nmtflow.models.conversion import convert_model, describe_direction, is_convertible
from nmtflow.models.decoding_settings import read_decoding_settings
from nmtflow.models.dimensions import get_positional_encodings
from nmtflow.models.model_directory import TranslationModel
from nmtflow.models.pretrained import PretrainedModel, check_native_direction, is_pretrained_model
from nmtflow.models.transformer import EncoderLayer, Transformer
from nmtflow.text.vocabulary import BASE_SPECIAL_TOKENS, BOS_ID, EOS_ID, UNK_ID
from nmtflow.utils.errors import UserError
from nmtflow.utils.files import create_directory_atomically, write_json

EXAMPLE_SCRIPT = '''"""Translate standard input through CTranslate2.

It needs either nmtflow or, in an environment without it: pip install ./runtime
"""

import sys
from pathlib import Path

from nmtflow.export.runtime import ExportedTranslator

translator = ExportedTranslator(Path(__file__).parent)
sys.stdin.reconfigure(encoding="utf-8-sig", newline="\\n")
for translation in translator.translate([line.rstrip("\\r\\n") for line in sys.stdin]):
    print(translation)
'''


def export_model(
    model: str | Path,
    output_directory: Path,
    quantization: str,
    pair: str | None = None,
    prompt: str | None = None,
    codes: Sequence[str] | None = None,
) -> None:
    """Write the CTranslate2 model, its text processing, the runtime and an example script."""
    with create_directory_atomically(output_directory) as staging_directory:
        if is_pretrained_model(model):
            languages = split_language_pair(pair) if pair else None
            pretrained_model = PretrainedModel.from_name_or_path(model, languages, prompt, codes)
            metadata = _export_pretrained_model(pretrained_model, staging_directory, quantization)
        else:
            metadata = _export_native_model(Path(model), staging_directory, quantization)
            check_native_direction(model, metadata["languages"], pair, prompt, codes)
        metadata["decode"] = read_decoding_settings(Path(model)).model_dump()
        write_json(staging_directory / EXPORT_METADATA_FILE, metadata)
        (staging_directory / "example.py").write_text(EXAMPLE_SCRIPT)
        needs_tokenizers = (staging_directory / "tokenizer.json").is_file()
        write_runtime_package(staging_directory / "runtime", ["tokenizers"] * needs_tokenizers)


def _export_pretrained_model(
    model: PretrainedModel, output_directory: Path, quantization: str
) -> dict[str, Any]:
    if not is_convertible(model):
        raise UserError(
            f"{model.directory} cannot be exported. Only OPUS-MT, NLLB, M2M-100 and T5 models "
            "with one SentencePiece vocabulary can."
        )
    direction = describe_direction(model)
    convert_model(model, output_directory, quantization)
    return {
        "format": EXPORT_FORMAT_VERSION,
        "languages": model.languages,
        "max_length": model.max_length,
        "direction": direction,
    }


def _export_native_model(
    model_directory: Path, output_directory: Path, quantization: str
) -> dict[str, Any]:
    model = TranslationModel.load(model_directory)
    network, vocabulary = model.network, model.text_processor.vocabulary
    if not isinstance(network, Transformer):
        raise UserError(
            f"{model_directory} is an LSTM. Only `architecture: transformer` can be exported."
        )
    if network.vocabulary_sizes.source_factors or network.vocabulary_sizes.target_factors:
        raise UserError(
            f"{model_directory} uses word features, which CTranslate2 cannot predict. "
            "Train it with `case: inline` and `features: 0`."
        )
    spec = _build_spec(network, 3 * model.settings.max_length + 16)
    spec.register_source_vocabulary(list(vocabulary.pieces))
    spec.register_target_vocabulary(list(vocabulary.pieces[: vocabulary.target_size]))
    spec.config.unk_token = BASE_SPECIAL_TOKENS[UNK_ID]
    spec.config.eos_token = BASE_SPECIAL_TOKENS[EOS_ID]
    spec.config.bos_token = spec.config.decoder_start_token = BASE_SPECIAL_TOKENS[BOS_ID]
    spec.validate()
    spec.optimize(quantization=quantization)
    spec.save(str(output_directory))
    model.text_processor.save_to_directory(output_directory / "text")
    languages = [language.code for language in model.text_processor.languages]
    return {"format": 1, "languages": languages, "max_length": model.settings.max_length}


def _build_spec(network: Transformer, max_positions: int) -> Any:
    """Return a CTranslate2 TransformerSpec with the weights of `network`."""
    architecture = network.config
    spec = import_ctranslate2().specs.TransformerSpec.from_config(
        (architecture.encoder_layers, architecture.decoder_layers),
        architecture.heads,
        alignment_layer=network.alignment_layer,
        alignment_heads=1,
    )
    spec.encoder.embeddings[0].weight = _copy_to_numpy(network.words.weight)
    spec.decoder.embeddings.weight = _copy_to_numpy(network.get_output_weight())
    spec.decoder.projection.weight = _copy_to_numpy(network.get_output_weight())
    for stack_spec, norm in (
        (spec.encoder, network.encoder_norm),
        (spec.decoder, network.decoder_norm),
    ):
        stack_spec.position_encodings.encodings = get_positional_encodings(
            max_positions, architecture.width
        ).copy()
        _copy_norm(stack_spec.layer_norm, norm)
    for layer_spec, encoder_layer in zip(spec.encoder.layer, network.encoder_layers, strict=True):
        _copy_layer(layer_spec, encoder_layer)
    for layer_spec, decoder_layer in zip(spec.decoder.layer, network.decoder_layers, strict=True):
        _copy_layer(layer_spec, decoder_layer)
        cross_attention = decoder_layer.source
        _copy_norm(layer_spec.attention.layer_norm, cross_attention.norm)
        _copy_linears(
            layer_spec.attention.linear,
            [cross_attention.query, cross_attention.projection, cross_attention.output],
        )
    return spec


def _copy_layer(layer_spec: Any, layer: EncoderLayer) -> None:
    attention, feed_forward = layer.attention, layer.feed_forward
    _copy_norm(layer_spec.self_attention.layer_norm, attention.norm)
    _copy_linears(layer_spec.self_attention.linear, [attention.projection, attention.output])
    _copy_norm(layer_spec.ffn.layer_norm, feed_forward.norm)
    _copy_linears(
        [layer_spec.ffn.linear_0, layer_spec.ffn.linear_1],
        [feed_forward.inner, feed_forward.output],
    )


def _copy_norm(norm_spec: Any, norm: nn.LayerNorm) -> None:
    norm_spec.gamma, norm_spec.beta = _copy_to_numpy(norm.weight), _copy_to_numpy(norm.bias)


def _copy_linears(linear_specs: list[Any], layers: list[nn.Linear]) -> None:
    for linear_spec, layer in zip(linear_specs, layers, strict=True):
        linear_spec.weight = _copy_to_numpy(layer.weight)
        linear_spec.bias = _copy_to_numpy(layer.bias)


def _copy_to_numpy(tensor: torch.Tensor) -> Any:
    return tensor.detach().numpy().copy()
