"""Automatic post-editing (Crego et al., 2016, section 4.6.2).

An edit is applied only if its score reaches a threshold that is tuned on the dev set.
"""

import math
import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nmtflow.corpus.annotations import TAG_PATTERN, URL_PATTERN, strip_annotations, strip_features
from nmtflow.corpus.normalize import normalize_text
from nmtflow.corpus.stored_corpus import replace_line_breaks
from nmtflow.evaluation.metrics import compute_scores, create_bleu_metric
from nmtflow.text.aligned_text import mask_spans
from nmtflow.text.alphabet import Alphabet
from nmtflow.text.markup import strip_inline_syntax
from nmtflow.text.processor import SOURCE
from nmtflow.text.syntax.verbatim import find_verbatim_spans
from nmtflow.translator import Translator
from nmtflow.utils.errors import UserError
from nmtflow.utils.files import read_json

EDITOR_METADATA_FILE = "editor.json"
SEPARATOR = "‖"
SIGNIFICANCE_LEVEL = 0.01
"""The maximum p-value. It is strict because the best of ten thresholds is tested."""
# The translator balances the quotes and brackets of its input, so the source's must be removed.
_REMOVED_FROM_SOURCE = re.compile(rf'[{SEPARATOR}"“”„«»「」()（）\[\]]')
_NUMBER = re.compile(r"\d+(?:[.,\u00a0\u202f]\d+)*")


class Edit(NamedTuple):
    text: str
    score: float


def build_editor_input(source: str, draft: str, multi_source: bool) -> str:
    """Return the input line of the post-editing model.

    The draft precedes the source, so that its word positions match those of the output.
    """
    return (
        f"{draft} {SEPARATOR} {_REMOVED_FROM_SOURCE.sub('', strip_annotations(source))}"
        if multi_source
        else draft
    )


def generate_edits(
    translator: Translator, sources: Sequence[str], drafts: Sequence[str], multi_source: bool
) -> list[Edit]:
    """Return the best edit of each draft, with its score.

    A draft is returned unchanged with the score -inf if it is empty or too long, or if the edit
    contains SEPARATOR or corrupts a number, a URL or a tag.
    """
    edits = [Edit(draft, -math.inf) for draft in drafts]
    alphabet = translator.text_processor.source_alphabet
    input_lines = {}
    for index, (source, draft) in enumerate(zip(sources, drafts, strict=True)):
        line = build_editor_input(_remove_copied_text(source, alphabet), draft, multi_source)
        if draft.strip() and _fits_max_length(translator, line := replace_line_breaks(line)):
            input_lines[index] = line
    for index, (best, *_) in zip(
        input_lines, translator.hypotheses(input_lines.values(), split=False), strict=True
    ):
        literal_sources = [drafts[index], sources[index]] if multi_source else [drafts[index]]
        if SEPARATOR not in best.text and _extract_literals(best.text) in map(
            _extract_literals, literal_sources
        ):
            edits[index] = Edit(best.text, best.score)
    return edits


def _remove_copied_text(source: str, alphabet: Alphabet) -> str:
    """Remove what the translator would copy into the edit, which has it from the draft already."""
    text = normalize_text(strip_inline_syntax(strip_features(source)).text)
    text = mask_spans(text, find_verbatim_spans(text), " ")
    unknown = alphabet.find_unknown_text(text)
    return mask_spans(text, unknown.words + unknown.symbols, " ")


def choose_threshold(
    edits: Sequence[Edit], drafts: Sequence[str], references: Sequence[str], language: str
) -> dict[str, Any]:
    """Return the score threshold with the highest dev BLEU, and the BLEU scores.

    The candidates are the deciles of the edit scores. The threshold is None unless its edits
    improve significantly on `drafts`.
    """
    metric = create_bleu_metric(language, [references])

    def compute_bleu(threshold: float | None) -> float:
        return round(
            float(metric.corpus_score(filter_edits(edits, drafts, threshold), None).score), 2
        )

    scores = [edit.score for edit in edits if math.isfinite(edit.score)] or [0.0]
    candidates = np.quantile(scores, np.arange(10) / 10).tolist()
    best_threshold = max(candidates, key=compute_bleu)
    comparison = compute_scores(
        filter_edits(edits, drafts, best_threshold), [references], language, drafts
    )
    is_significant = (
        float(comparison["bleu_delta"]) > 0
        and float(comparison.get("bleu_p", 0)) < SIGNIFICANCE_LEVEL
    )
    threshold = best_threshold if is_significant else None
    dev_bleu = {
        "drafts": compute_bleu(None),
        "every_edit": compute_bleu(candidates[0]),
        "kept_edits": compute_bleu(threshold),
    }
    return {"threshold": threshold, "dev_bleu": dev_bleu}


def filter_edits(
    edits: Sequence[Edit], drafts: Sequence[str], threshold: float | None
) -> list[str]:
    """Return each edit whose score reaches `threshold`, and the draft in all other cases."""
    return [
        edit.text if threshold is not None and edit.score >= threshold else draft
        for edit, draft in zip(edits, drafts, strict=True)
    ]


class PostEditor:
    """A post-editor, loaded from a directory with `model/` and the tuned score threshold."""

    def __init__(
        self, folder: str | PathLike[str], device: str = "auto", threads: int | None = None
    ) -> None:
        metadata_path = Path(folder, EDITOR_METADATA_FILE)
        try:
            metadata = read_json(metadata_path)
            self.multi_source: bool = metadata["multi_source"]
            self.threshold: float | None = metadata["threshold"]
            decoding_options = dict(metadata["decode"])
        except (FileNotFoundError, NotADirectoryError):
            raise UserError(
                f"{folder} is not a post-editor directory: it has no {EDITOR_METADATA_FILE}."
            ) from None
        except (ValueError, KeyError, TypeError):
            raise UserError(f"{metadata_path} is damaged. Copy the directory again.") from None
        self._translator = Translator(
            Path(folder, "model"), device=device, threads=threads, **decoding_options
        )

    def edit(self, drafts: Sequence[str], sources: Sequence[str] | None = None) -> list[str]:
        """Return the post-edited `drafts`. A multi-source model also requires their `sources`."""
        if self.multi_source and len(sources or ()) != len(drafts):
            raise UserError(
                "This post-editor is multi-source: `sources` must have one line per draft."
            )
        if self.threshold is None:
            return list(drafts)
        edits = generate_edits(self._translator, sources or drafts, drafts, self.multi_source)
        return filter_edits(edits, drafts, self.threshold)


def _fits_max_length(translator: Translator, line: str) -> bool:
    """Return whether `line` has at most `translator.max_length` tokens.

    A longer line would be split, and the part with the source would be edited as a draft.
    """
    language = translator.text_processor.languages[SOURCE]
    encoded = translator.text_processor.encode_words(
        SOURCE, language.tokenize_to_string(line).split()
    )
    return len(encoded.ids) <= translator.max_length


def _extract_literals(text: str) -> list[str]:
    """Return the sorted tags, URLs and numbers of `text`, ignoring which digit separator
    is used.
    """
    tags_and_urls = [
        match[0] for pattern in (TAG_PATTERN, URL_PATTERN) for match in pattern.finditer(text)
    ]
    return sorted(tags_and_urls + [re.sub(r"\D", " ", number) for number in _NUMBER.findall(text)])
