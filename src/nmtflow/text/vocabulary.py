"""The joint source and target vocabulary: SentencePiece subwords or the most frequent words."""

import io
import operator
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import compress, filterfalse
from pathlib import Path
from typing import Self

from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

from nmtflow.text.special_tokens import (
    JOINER,
    escape_reserved,
    format_special_token,
    is_special_token,
    unescape_reserved,
)
from nmtflow.text.word_cache import WordCache
from nmtflow.utils.files import read_json, write_json

PAD_ID, UNK_ID, BOS_ID, EOS_ID = range(4)
BASE_SPECIAL_TOKENS = [format_special_token(name) for name in ("pad", "unknown", "start", "end")]
WORD_START_MARKER = "▁"
BYTE_PIECES = [f"<0x{value:02X}>" for value in range(256)]
NO_BREAK_SPACES = [escape_reserved("\u00a0"), escape_reserved("\u202f")]
MAX_TRAINING_WORDS = 500_000


class Vocabulary:
    """Special tokens have the lowest ids. A model can output only ids below `target_size`."""

    def __init__(
        self, pieces: Sequence[str], target_size: int, subword_model: bytes | None
    ) -> None:
        self.pieces = pieces
        self.target_size = target_size
        self.subword_model = subword_model
        self.id_by_piece = {piece: index for index, piece in enumerate(pieces)}
        self._processor = (
            SentencePieceProcessor(model_proto=subword_model) if subword_model else None
        )
        self.encode_word = WordCache(self._encode_uncached).__getitem__
        self._decode_word_cached = WordCache(self._decode_word).__getitem__

    @classmethod
    def build_word_vocabulary(
        cls,
        reserved_tokens: Sequence[str],
        source_counts: Counter[str],
        target_counts: Counter[str],
        size: int,
    ) -> Self:
        target_pieces = dict.fromkeys(
            [
                *BASE_SPECIAL_TOKENS,
                *reserved_tokens,
                JOINER,
                *_get_most_frequent(target_counts, size),
            ]
        )
        return cls(
            list(target_pieces | dict.fromkeys(_get_most_frequent(source_counts, size))),
            len(target_pieces),
            None,
        )

    @classmethod
    def build_subword_vocabulary(
        cls,
        reserved_tokens: Sequence[str],
        source_counts: Counter[str],
        target_counts: Counter[str],
        size: int,
    ) -> Self:
        subword_model = _train_sentencepiece(source_counts + target_counts, size)
        processor = SentencePieceProcessor(model_proto=subword_model)
        subword_pieces = [processor.id_to_piece(index) for index in range(1, len(processor))]
        encoded_words = processor.encode([JOINER, *target_counts], out_type=str, num_threads=1)
        target_piece_set = {piece for word in encoded_words for piece in word} | set(BYTE_PIECES)
        target_pieces = [
            *BASE_SPECIAL_TOKENS,
            *reserved_tokens,
            *(piece for piece in subword_pieces if piece in target_piece_set),
        ]
        source_only_pieces = [piece for piece in subword_pieces if piece not in target_piece_set]
        # Round up to a multiple of 16, which hardware matrix units process most efficiently.
        target_size = min(
            -(-len(target_pieces) // 16) * 16, len(target_pieces) + len(source_only_pieces)
        )
        return cls(target_pieces + source_only_pieces, target_size, subword_model)

    @classmethod
    def from_directory(cls, directory: Path) -> Self:
        content = read_json(directory / "vocabulary.json")
        subword_model = (directory / "subwords.model").read_bytes() if content["subwords"] else None
        if not len(BASE_SPECIAL_TOKENS) <= content["target_size"] <= len(content["pieces"]):
            raise ValueError(
                f"vocabulary.json has target_size {content['target_size']}, which must be "
                f"between {len(BASE_SPECIAL_TOKENS)} and the piece count, {len(content['pieces'])}"
            )
        return cls(content["pieces"], content["target_size"], subword_model)

    def save_to_directory(self, directory: Path) -> None:
        content = {"subwords": bool(self.subword_model), "target_size": self.target_size}
        write_json(directory / "vocabulary.json", content | {"pieces": self.pieces})
        if self.subword_model:
            (directory / "subwords.model").write_bytes(self.subword_model)

    def decode_ids(self, ids: Sequence[int]) -> tuple[list[str], list[int]]:
        """Return the words that `ids` encode, and the start index in `ids` of each."""
        starts_word, ends_word, ids = *self.word_boundary_masks, tuple(ids)
        follows_end = True, *map(ends_word.__getitem__, ids)
        is_start = map(operator.or_, map(starts_word.__getitem__, ids), follows_end)
        starts = list(compress(range(len(ids)), is_start))
        words = list(
            map(
                self._decode_word_cached,
                map(ids.__getitem__, map(slice, starts, [*starts[1:], None])),
            )
        )
        return list(filter(None, words)), list(compress(starts, words))

    def decode_words(self, ids: Sequence[int]) -> list[str]:
        """Return only the words of `decode_ids`, which is faster."""
        text = "".join(map(self._spaced_pieces.__getitem__, ids))
        return self.decode_ids(ids)[0] if "\n" in text else text.split()

    def get_piece_bytes(self, index: int) -> bytes:
        piece = self.pieces[index]
        return _convert_piece_to_bytes(piece) if self.subword_model else piece.encode()

    def join_pieces(self, piece_count: int | None = None) -> str:
        """Return the text of the first `piece_count` pieces, without special tokens and bytes."""
        pieces = filterfalse(_BYTE_VALUES.__contains__, self.pieces[:piece_count])
        text = " ".join(filterfalse(is_special_token, pieces))
        return unescape_reserved(text.replace(WORD_START_MARKER, "").replace(JOINER, ""))

    def get_word_initial_target_pieces(self) -> dict[int, str]:
        """Return the text of each word-initial piece that a model can output, by id."""
        pieces = enumerate(self.pieces[: self.target_size])
        if not self.subword_model:
            return dict(pieces)
        return {index: piece[1:] for index, piece in pieces if piece.startswith(WORD_START_MARKER)}

    @cached_property
    def word_boundary_masks(self) -> tuple[list[bool], list[bool]]:
        """Two masks indexed by id: whether the piece starts a word, and whether it ends one."""
        is_full_word = [not self.subword_model or is_special_token(piece) for piece in self.pieces]
        has_start_marker = [piece.startswith(WORD_START_MARKER) for piece in self.pieces]
        return list(map(operator.or_, is_full_word, has_start_marker)), is_full_word

    @cached_property
    def _spaced_pieces(self) -> list[str]:
        """The text of each piece, with a space at each word boundary. A newline marks a byte."""
        return [
            "\n"
            if piece in _BYTE_VALUES
            else " " * starts_word + self.get_piece_bytes(index).decode() + " " * ends_word
            for index, (piece, starts_word, ends_word) in enumerate(
                zip(self.pieces, *self.word_boundary_masks, strict=True)
            )
        ]

    def _decode_word(self, ids: tuple[int, ...]) -> str:
        word_bytes = b"".join(map(self.get_piece_bytes, ids))
        # A model can output byte pieces that form invalid UTF-8 or a line break; drop those.
        return "".join(word_bytes.decode(errors="ignore").split())

    def _encode_uncached(self, word: str) -> tuple[int, ...]:
        if self._processor is None or is_special_token(word):
            return (self.id_by_piece.get(word, UNK_ID),)
        return tuple(
            self.id_by_piece[piece] for piece in self._processor.encode(word, out_type=str)
        )


_BYTE_VALUES = {piece: bytes([value]) for value, piece in enumerate(BYTE_PIECES)}


def _convert_piece_to_bytes(piece: str) -> bytes:
    return _BYTE_VALUES.get(piece) or piece.removeprefix(WORD_START_MARKER).encode()


def _get_most_frequent(counts: Mapping[str, int], size: int) -> list[str]:
    return sorted(counts, key=lambda word: (-counts[word], word))[:size]


def _train_sentencepiece(counts: Mapping[str, int], size: int) -> bytes:
    words = _get_most_frequent(counts, MAX_TRAINING_WORDS)
    character_counts: Counter[str] = Counter()
    for word in words:
        for character in word:
            character_counts[character] += counts[word]
    # Characters that do not fit into half of the vocabulary use byte fallback.
    covered_count = sum(count for _, count in character_counts.most_common(max(size // 2, 100)))
    coverage = max(0.98, min(0.99995, covered_count / character_counts.total()))
    min_size = len(BYTE_PIECES) + 8 + _count_covering_characters(character_counts, coverage)
    model_buffer = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=(f"{word}\t{counts[word]}" for word in words),
        input_format="tsv",
        model_writer=model_buffer,
        model_type="bpe",
        vocab_size=max(size, min_size),
        hard_vocab_limit=False,
        character_coverage=coverage,
        byte_fallback=True,
        normalization_rule_name="identity",
        split_by_unicode_script=False,
        split_digits=True,
        # Most French sentences have no-break spaces, whose escapes would otherwise take one piece
        # per digit.
        user_defined_symbols=[
            space for space in NO_BREAK_SPACES if any(space in word for word in words)
        ],
        bos_id=-1,
        eos_id=-1,
        num_threads=1,
        minloglevel=2,
    )
    return model_buffer.getvalue()


def _count_covering_characters(character_counts: Counter[str], coverage: float) -> int:
    """Return how many of the most frequent characters cover the fraction `coverage` of the text."""
    remaining_count = coverage * character_counts.total()
    for rank, (_, count) in enumerate(character_counts.most_common(), 1):
        remaining_count -= count
        if remaining_count <= 0:
            return rank
    return len(character_counts)
