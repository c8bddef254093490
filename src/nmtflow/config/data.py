"""Config sections for corpora: reading, cleaning, mixing, alignment and distillation."""

import codecs
import re
from collections.abc import Collection
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator, model_validator

from nmtflow.config.base import BaseConfig, Count, Name, PositiveFloat, Proportion
from nmtflow.config.commands import ScoreFilters

CorpusFormat = Literal["text", "tsv", "csv", "tmx", "xliff", "po", "jsonl", "tbx"]
REMOTE_PATH_PATTERN = re.compile(r"https?://|opus:|sacrebleu:|synthetic:")
"""Matches the paths of corpora that are downloaded or generated instead of read from disk."""


class CleaningConfig(BaseConfig):
    """Normalization and filters. A corpus can override them in its `clean` section."""

    normalise: bool = True
    """Apply Unicode composition, remove control characters, decode HTML entities and repair
    mojibake.
    """
    moses_punctuation: bool = False
    """Normalize punctuation with the rules of Moses."""
    min_length: Count = 1
    """The minimum number of words on each side of a pair. A word is two characters in Chinese and
    Japanese, and six in other scripts without spaces, such as Thai.
    """
    max_length: Count = 150
    """The maximum number of words on each side of a pair."""
    max_ratio: Annotated[float, Field(ge=1)] | None = 2.5
    """The maximum length ratio between the two sides, calibrated on the typical ratio of the
    corpus. Short sentences get extra tolerance.
    """
    max_word_length: Count | None = 60
    """The maximum word length in characters. URLs and scripts without spaces are exempt."""
    min_script_share: Proportion = 0.25
    """The minimum fraction of a side's letters that must be in the script of its language."""
    language: bool = True
    """Drop a pair if language identification clearly assigns a side to another language."""
    copies: bool = True
    """Drop a pair if its target is a copy of a source that has three or more words."""
    numbers: bool = True
    """Drop a pair if both sides contain numbers and these have no digits in common."""
    urls: bool = True
    """Drop a pair if a URL occurs on only one side."""
    markup: bool = True
    """Drop a pair if its sides contain different tags."""
    duplicates: Literal["near", "exact", "keep"] = "near"
    """Selects which pairs count as duplicates, of which only the first is retained. `near` ignores
    case, spacing and punctuation, and `keep` disables deduplication.
    """
    min_alignment_score: float | None = -4.0
    """The minimum alignment score of a pair: the log-odds, under the word alignment model, that its
    sides are translations of each other.
    """
    score_filters: ScoreFilters = None
    """Filters by name that score each pair with a program, such as Bicleaner. A corpus removes one
    by setting it to `null`. They do not apply to monolingual text.
    """


class ReaderConfig(BaseConfig):
    """Options for parsing the files of a corpus."""

    format: CorpusFormat | None = None
    """The file format. By default it is inferred from the file name."""
    encoding: str | None = None
    """The character encoding. By default it is detected; set it if the detection is wrong."""
    columns: tuple[str, str] | None = None
    """The source and target columns of a table or of JSON Lines, as names or 1-based numbers."""
    unconfirmed: bool = False
    """Also read the unconfirmed, fuzzy and obsolete segments of a translation memory."""
    prefer_newest: bool = False
    """Use only the newest translation of each source: the one with the latest date in TMX, and the
    last one in the file in other formats.
    """

    @field_validator("encoding")
    @classmethod
    def _normalize_encoding(cls, name: str | None) -> str | None:
        try:
            return name and codecs.lookup(name).name
        except LookupError:
            raise ValueError(f"{name} is not a known encoding") from None


class DatasetConfig(ReaderConfig):
    """The location and the reader options of a set of sentence pairs. A string sets `path`."""

    path: str
    """The location of the data: the common prefix of two parallel files, a file with both sides, a
    URL, `opus:NAME/VERSION` or `sacrebleu:NAME`.
    """
    checksum: str | list[str] | None = None
    """The SHA-256 digest of the download. For a prefix, list two digests, the source's first."""

    @model_validator(mode="before")
    @classmethod
    def _expand_path_string(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str) else value


class TestSetConfig(DatasetConfig):
    """A dataset on which models are evaluated."""

    references: list[str] = []
    """Additional reference files. Each must have the same line count as the test set."""


class CorpusConfig(DatasetConfig):
    """A training corpus."""

    weight: Annotated[float, Field(ge=0)] = 1
    """The sampling weight relative to the other corpora. With 2 each pair is used twice, and with
    0.5 half of the pairs are used.
    """
    share: Annotated[float, Field(gt=0, lt=1)] | None = None
    """A fixed fraction of the mix, independent of the corpus size. It replaces `weight`."""
    clean: CleaningConfig = CleaningConfig()
    """Overrides of the `clean` section that apply to this corpus only."""


def check_weights(corpora: Collection[CorpusConfig]) -> None:
    """Raise ValueError if the `weight` and `share` values of `corpora` do not define a mix."""
    shares = [corpus.share for corpus in corpora if corpus.share]
    has_weighted_corpus = any(corpus.weight for corpus in corpora if not corpus.share)
    if not shares and not has_weighted_corpus:
        raise ValueError("every corpus has weight 0")
    if has_weighted_corpus and sum(shares) >= 1:
        raise ValueError(
            "the `share` values must sum to less than 1 if a corpus has only a `weight`"
        )


class HoldoutConfig(BaseConfig):
    """Dev and test sets that are split off the corpora if a language pair specifies none."""

    share: Annotated[float, Field(gt=0, le=0.25)] = 0.01
    """The fraction of the source sentences that is held out for each of the two sets."""
    size: Count = 2000
    """The maximum number of sentence pairs in each of the two sets."""


class MixConfig(BaseConfig):
    """Sampling of the reference corpus R from the cleaned corpora."""

    size: Count | None = None
    """The number of sentence pairs in the mix, including repetitions, such as `1M`. By default it
    follows from the corpus sizes and weights.
    """
    seed: int = 1
    """The random seed for sampling the pairs."""


class AlignmentConfig(BaseConfig):
    """Word alignment."""

    aligner: Literal["hmm", "diagonal", "fast_align"] = "hmm"
    """The word aligner. `hmm` is the most accurate, `diagonal` is the built-in implementation of
    fast_align's model, and `fast_align` runs the external program.
    """


class DistillationConfig(BaseConfig):
    """Sequence-level distillation: the teacher translates R's source into the automatic
    corpus A.
    """

    teacher: Name = "teacher"
    """The model that translates. It can be any model of the language pair, such as an ensemble."""
    beam: Count = 5
    """The beam size. It is raised to `n_best` if that is larger."""
    n_best: Count = 1
    """The size of the n-best list. Above 1, the hypothesis that is closest to the reference is
    selected.
    """
    length_penalty: PositiveFloat = 1.0
    """The exponent of length normalization: scores are divided by the length to this power."""
    drop_worst: Annotated[float, Field(ge=0, lt=1)] = 0
    """The fraction of the translated pairs, those with the lowest alignment scores, that is
    excluded from training.
    """
    score_filters: ScoreFilters = None
    """Filters by name that score each translated pair with a program, such as a quality estimator.
    They precede `drop_worst`.
    """
    shards: Count = 2
    """The number of jobs that the translation is split into. Unless it is set, a corpus of more
    than 20 million pairs gets one job for each 10 million. It does not affect the result.
    """
