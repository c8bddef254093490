"""Beam search with a pretrained model that was converted to CTranslate2. Imports no torch."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sentencepiece import SentencePieceProcessor

from nmtflow.decoding.generation import (
    MAX_POSITIONS,
    Generation,
    GenerationOptions,
    SubwordAttention,
    get_max_generation_length,
    split_into_batches,
)
from nmtflow.models.hub import import_huggingface_module
from nmtflow.text.aligned_text import Span
from nmtflow.text.vocabulary import WORD_START_MARKER
from nmtflow.utils.files import read_json

MAX_BATCH_TOKENS = {"cpu": 5_000, "cuda": 32_000}
"""The limit on source tokens times beam size in one batch, by device type."""


class CTranslate2Generator:
    def __init__(self, directory: Path, direction: Mapping[str, Any], engine: Any) -> None:
        """`engine` is a `ctranslate2.Translator` for `directory`. See `models/conversion.py`."""
        self._engine, self._direction = engine, direction
        self.pieces: Sequence[str] = read_json(directory / "shared_vocabulary.json")
        subwords = read_json(directory / "subwords.json")
        self.characters: str = subwords["characters"]
        self._special_tokens = frozenset(subwords["special_tokens"])
        self._split_text, self._join_pieces = _load_tokenizer(directory)

    def split_subwords(self, text: str) -> list[str]:
        return self._split_text(text)

    def generate_texts(
        self, texts: Sequence[str], options: GenerationOptions, return_attention: bool
    ) -> list[list[Generation]]:
        prefix, suffix = self._direction["source_prefix"], self._direction["source_suffix"]
        sources = [self._split_text(text)[: MAX_POSITIONS - len(prefix)] for text in texts]
        lengths = [len(prefix) + len(source) + len(suffix) for source in sources]
        beam_size = max(options.beam_size, options.n_best)
        max_tokens = min(
            MAX_BATCH_TOKENS[self._engine.device] // beam_size,
            sum(lengths) // self._engine.num_translators + max(lengths, default=0),
        )
        pending_results: dict[int, Any] = {}
        for batch in split_into_batches(lengths, max_tokens):
            batch_results = self._engine.translate_batch(
                [prefix + sources[index] + suffix for index in batch],
                target_prefix=[self._direction["target_prefix"]] * len(batch),
                asynchronous=True,
                beam_size=beam_size,
                num_hypotheses=beam_size,
                length_penalty=options.length_penalty,
                max_decoding_length=get_max_generation_length(lengths[batch[0]]),
                disable_unk=True,
                return_scores=True,
                return_attention=return_attention,
            )
            pending_results |= dict(zip(batch, batch_results, strict=True))
        return [
            self._build_generations(text, source, pending_results[index].result(), return_attention)
            for index, (text, source) in enumerate(zip(texts, sources, strict=True))
        ]

    def _build_generations(
        self, text: str, source: list[str], result: Any, return_attention: bool
    ) -> list[Generation]:
        def get_attention(rank: int, rows: list[int], translation: str) -> SubwordAttention:
            offset, pieces = len(self._direction["source_prefix"]), result.hypotheses[rank]
            weights = np.array(result.attention[rank], np.float32)
            return SubwordAttention(
                weights[rows, offset : offset + len(source)],
                _locate_pieces(text, source),
                _locate_pieces(translation, [pieces[row] for row in rows]),
            )

        generations = []
        for rank, (pieces, score) in enumerate(zip(result.hypotheses, result.scores, strict=True)):
            rows = [row for row, piece in enumerate(pieces) if piece not in self._special_tokens]
            translation = " ".join(self._join_pieces([pieces[row] for row in rows]).split())
            attention = partial(get_attention, rank, rows, translation)
            has_attention = return_attention and rows
            generations.append(
                Generation(translation, score, len(rows), attention if has_attention else None)
            )
        return generations


def _load_tokenizer(
    directory: Path,
) -> tuple[Callable[[str], list[str]], Callable[[list[str]], str]]:
    """Return the functions that split a text into pieces and that join pieces into a text."""
    if (directory / "source.spm").is_file():
        processor = SentencePieceProcessor(model_proto=(directory / "source.spm").read_bytes())
        return (
            partial(processor.encode, out_type=str),
            lambda pieces: "".join(pieces).replace(WORD_START_MARKER, " "),
        )
    tokenizer_class = import_huggingface_module("tokenizers").Tokenizer
    tokenizer = tokenizer_class.from_str((directory / "tokenizer.json").read_text("utf-8"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return (
        lambda text: tokenizer.encode(text, add_special_tokens=False).tokens,
        tokenizer.decoder.decode,
    )


def _locate_pieces(text: str, pieces: list[str]) -> list[Span]:
    """Return the span of each piece in `text`. It is empty if normalization changed the piece."""
    spans, end = [], 0
    for piece in pieces:
        surface = piece.lstrip(WORD_START_MARKER)
        start = text.find(surface, end, end + len(surface) + 8)
        start, end = (start, start + len(surface)) if start >= 0 else (end, end)
        spans.append((start, end))
    return spans
