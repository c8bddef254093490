"""Load and save the network and the tokenizer of a Hugging Face translation model."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from nmtflow.config.names import get_script
from nmtflow.corpus.annotations import strip_features
from nmtflow.corpus.languages import (
    find_best_language_matches,
    score_language_match,
)
from nmtflow.models.hub import import_huggingface_module
from nmtflow.models.pretrained import (
    PRETRAINED_FORMAT_VERSION,
    PRETRAINED_METADATA_FILE,
    PretrainedModel,
)
from nmtflow.text.alphabet import ExactAlphabet
from nmtflow.text.markup import BLOCK_END, strip_markup
from nmtflow.utils.errors import UserError
from nmtflow.utils.files import write_json


@contextmanager
def _wrap_load_errors(model: PretrainedModel) -> Iterator[Any]:
    """Yield the transformers module, and convert its errors to UserError."""
    transformers = import_huggingface_module("transformers")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield transformers
    except (OSError, ValueError, RuntimeError, TypeError, LookupError, SafetensorError) as error:
        cause = str(error).partition("\n")[0]
        raise UserError(
            f"{model.directory} cannot be loaded as a translation model: {cause}"
        ) from None


def load_network(model: PretrainedModel) -> Any:
    """Return the network in fp32. Code that is shipped with the model is never executed."""
    with _wrap_load_errors(model) as transformers:
        network = transformers.AutoModelForSeq2SeqLM.from_pretrained(
            model.directory, use_safetensors=True, trust_remote_code=False
        )
        return network.float()


class PretrainedTokenizer:
    """The model's tokenizer, set up for its language pair."""

    def __init__(self, model: PretrainedModel) -> None:
        with _wrap_load_errors(model) as transformers:
            self.tokenizer = tokenizer = transformers.AutoTokenizer.from_pretrained(
                model.directory, trust_remote_code=False
            )
        self.pad_id: int = tokenizer.pad_token_id
        self.prompt = f"{model.prompt.rstrip()} " if model.prompt else ""
        self.forced_bos_id: int | None = None
        """The id of the target language's code, which must be the first output token."""
        source, target = model.codes or model.languages
        if hasattr(tokenizer, "src_lang"):
            token_ids = get_language_token_ids(tokenizer)
            tokenizer.src_lang = resolve_language_code(source, token_ids)
            tokenizer.tgt_lang = resolve_language_code(target, token_ids)
            self.forced_bos_id = token_ids[tokenizer.tgt_lang]
        elif model.prompt is None and getattr(tokenizer, "supported_language_codes", None):
            codes = [token.strip("<>") for token in tokenizer.supported_language_codes]
            self.prompt = f">>{resolve_language_code(target.strip('<>'), codes)}<< "

    @cached_property
    def characters(self) -> str:
        """The characters that the tokenizer encodes without its unknown token."""
        tokenizer = self.tokenizer
        rare_character = "\U00013000"
        rare_ids = tokenizer(rare_character, add_special_tokens=False)["input_ids"]
        if rare_character in tokenizer.decode(rare_ids):
            return "".join(filter(str.isprintable, map(chr, range(0x10000))))
        return "".join(sorted(token for token in tokenizer.get_vocab() if len(token) == 1))

    def encode_source(self, line: str) -> list[int]:
        """Return the input ids of the corpus line `line`, with the prompt or language code."""
        return list(self.tokenizer(self.prompt + self._prepare_line(line))["input_ids"])

    def encode_target(self, line: str) -> list[int]:
        """Return the labels of the corpus line `line`, with the language code if there is one."""
        return list(self.tokenizer(text_target=self._prepare_line(line))["input_ids"])

    @cached_property
    def _alphabet(self) -> ExactAlphabet:
        return ExactAlphabet(self.characters)

    def _prepare_line(self, line: str) -> str:
        text = strip_markup(strip_features(line)).text.replace(BLOCK_END, " ")
        return self._alphabet.approximate_text(text)


def save_pretrained_model(
    model: PretrainedModel,
    network: Any,
    tokenizer: PretrainedTokenizer,
    output_directory: Path,
    provenance: dict[str, Any] | None = None,
) -> None:
    """Write a Hugging Face directory that also records the direction of `model`."""
    network.save_pretrained(output_directory)
    tokenizer.tokenizer.save_pretrained(output_directory)
    metadata = {
        "format": PRETRAINED_FORMAT_VERSION,
        "languages": model.languages,
        "prompt": model.prompt,
        "codes": model.codes,
        "parameters": network.num_parameters(),
        "origin": provenance or {},
    }
    write_json(output_directory / PRETRAINED_METADATA_FILE, metadata)


def get_language_token_ids(tokenizer: Any) -> dict[str, int]:
    """Map a multilingual model's language codes to token ids.

    M2M100 and mBART have `lang_code_to_id`; NLLB uses special tokens.
    """
    explicit_ids = getattr(tokenizer, "lang_code_to_id", None)
    return dict(
        explicit_ids or zip(tokenizer.all_special_tokens, tokenizer.all_special_ids, strict=True)
    )


def resolve_language_code(language: str, model_codes: Collection[str]) -> str:
    """Return the model's code for `language`, such as `deu_Latn` for `de`."""
    codes = list(model_codes)
    matches = (
        [language]
        if language in codes
        else [codes[index] for index in find_best_language_matches(codes, language)]
    )
    # A code that matches several scripts does not tell which one the user's corpus is in.
    compatible_codes = [code for code in codes if score_language_match(code, language)]
    if language not in codes and len(set(map(get_script, compatible_codes))) > 1:
        matches = compatible_codes
    if len(matches) != 1:
        problem = f"could be {' or '.join(matches)}" if matches else "is not supported by the model"
        raise UserError(
            f"{language} {problem}. Set `codes` to the model's source and target language codes."
        )
    return matches[0]
