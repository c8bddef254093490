"""Sequence-level distillation: re-translation of the reference corpus's source by the teacher.

See Crego et al. (2016), section 5.2, and Crego and Senellart (2016), section 4.
The corpus is translated and saved in chunks of a fixed size.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from nmtflow.config.names import get_base_language
from nmtflow.corpus.annotations import strip_annotations
from nmtflow.corpus.language_id import identify_languages
from nmtflow.corpus.languages import get_language_name
from nmtflow.corpus.stored_corpus import SentencePair, replace_line_breaks
from nmtflow.distillation.chunks import get_chunk_path
from nmtflow.distillation.oracle_selection import select_oracle_hypothesis
from nmtflow.text import politeness
from nmtflow.translator import Translator
from nmtflow.utils.errors import UserError
from nmtflow.utils.files import write_lines

MIN_WRONG_LANGUAGE_COUNT = 6


def load_teacher(
    model_directory: Path, huggingface_config: dict[str, Any] | None, **options: Any
) -> Translator:
    """`huggingface_config` has the `languages`, `prompt` and `codes` of an adopted model."""
    direction = dict(huggingface_config or {})
    pair = "-".join(direction.pop("languages", ())) or None
    return Translator(model_directory, pair=pair, **direction, **options)


def check_output_language(teacher: Translator, translations: list[str]) -> None:
    """Raise UserError if most `translations` of a Hugging Face model are in another language.

    A model without the right prompt or language codes silently generates another language.
    """
    model = teacher.pretrained_model
    if not model or model.prompt is not None or model.codes:
        return
    language_counts = identify_languages(translations, teacher.target)[1]
    for language, count in language_counts.most_common(1):
        is_majority = count >= MIN_WRONG_LANGUAGE_COUNT and count > len(translations) / 2
        if is_majority and language != get_base_language(teacher.target):
            raise UserError(
                f"The Hugging Face model generates {get_language_name(language)} instead of "
                f"{get_language_name(teacher.target)}. Check the model name, or set `prompt` or "
                "`codes`."
            )


def retranslate_pairs(
    teacher: Translator, pairs: Sequence[SentencePair], n_best: int, output_path: Path
) -> None:
    """Translate the sources of `pairs`, and write one line per pair to `output_path`.

    Each source is translated with the politeness of its reference. Of its `n_best` hypotheses, the
    one that is closest to the reference is written.
    """
    sources = [source for source, _ in pairs]
    results = teacher.hypotheses(
        sources,
        n_best,
        politeness=[_get_reference_politeness(teacher, *pair) for pair in pairs],
        # A Hugging Face model omits all sentences after the first.
        split=teacher.pretrained_model is not None,
        features=teacher.text_processor.languages[1].feature_count > 0,
    )
    n_best_lists = [[hypothesis.text for hypothesis in hypotheses] for hypotheses in results]
    check_output_language(teacher, [best for best, *_ in n_best_lists])
    selected = (
        select_oracle_hypothesis(hypotheses, reference)
        for hypotheses, (_, reference) in zip(n_best_lists, pairs, strict=True)
    )
    write_lines(output_path, map(replace_line_breaks, selected))


def retranslate_chunks(
    teacher: Translator,
    chunks: Iterable[tuple[int, list[SentencePair]]],
    n_best: int,
    output_directory: Path,
) -> Iterator[int]:
    """Write each chunk to `output_directory`, and yield its index once it is on disk."""

    def retranslate_chunk(chunk: tuple[int, list[SentencePair]]) -> int:
        chunk_index, pairs = chunk
        retranslate_pairs(teacher, pairs, n_best, get_chunk_path(output_directory, chunk_index))
        return chunk_index

    return teacher.map_tasks(retranslate_chunk, chunks)


def _get_reference_politeness(
    teacher: Translator, source: str, reference: str
) -> politeness.Politeness:
    """Return the politeness of `reference` if the teacher supports it, or else `neutral`.

    Monolingual text has itself as the reference, which gives no information about politeness.
    """
    if source == reference or not politeness.supports_politeness(teacher.target):
        return "neutral"
    mode = politeness.classify_politeness(strip_annotations(reference), teacher.target, source)
    return (
        mode
        if politeness.POLITENESS_TOKENS.get(mode) in teacher.text_processor.trained_special_tokens
        else "neutral"
    )
