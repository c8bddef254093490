"""Read language models in the ARPA format, as written by KenLM and SRILM."""

import html
import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nmtflow.corpus.text_file import TextFile
from nmtflow.lm.ngrams import MAX_ORDER, UNKNOWN, NgramModel, NgramTable, hash_ngrams, hash_words
from nmtflow.utils.errors import UserError
from nmtflow.utils.parallel import iter_chunks

_COUNT_LINE = re.compile(r"ngram\s+(\d+)\s*=\s*(\d+)", re.IGNORECASE)
_SECTION_LINE = re.compile(r"\\(\d+)-grams:", re.IGNORECASE)
_FIELD = re.compile(r"[^ \t]+")
DEFAULT_UNKNOWN_LOG10_PROB = -7.0
"""The log10 probability of an unknown word, if the file has no `<unk>` entry."""


class _ArpaEntry(NamedTuple):
    """One n-gram with its log10 probability and log10 backoff weight."""

    words: list[str]
    log_prob: float
    backoff: float


def convert_arpa(arpa_path: Path, output_directory: Path) -> None:
    """Convert an ARPA file to an NgramModel, and save that in `output_directory`."""
    probabilities, backoffs, unknown_log_prob, order = [], [], DEFAULT_UNKNOWN_LOG10_PROB, 2
    for ngram_length, entries in groupby(
        _read_entries(TextFile(arpa_path)), lambda entry: len(entry.words)
    ):
        order = max(order, ngram_length)
        for chunk in iter_chunks(entries, 200_000):
            keys = hash_ngrams(
                hash_words(word for entry in chunk for word in entry.words).reshape(
                    -1, ngram_length
                )
            )
            values = np.array([entry[1:] for entry in chunk], np.float32) * math.log(10)
            probabilities.append((keys, values[:, 0]))
            backoffs.append((keys[values[:, 1] != 0], values[values[:, 1] != 0, 1]))
            unknown_log_prob = next(
                (entry.log_prob for entry in chunk if entry.words == [UNKNOWN]), unknown_log_prob
            )
    unknown_log_prob = max(unknown_log_prob, 2 * DEFAULT_UNKNOWN_LOG10_PROB) * math.log(10)
    NgramModel(
        order,
        unknown_log_prob,
        NgramTable.from_chunks(probabilities),
        NgramTable.from_chunks(backoffs),
    ).save(output_directory)


def _read_entries(file: TextFile) -> Iterator[_ArpaEntry]:
    """Yield the n-grams of `file`, and check their counts against its header."""
    declared_counts: dict[int, int] = {}
    actual_counts: Counter[int] = Counter()
    ngram_length = 0
    for line_number, line in enumerate(map(str.strip, file.iter_lines()), 1):
        if line.startswith("\\"):
            ngram_length = (
                int(section_match[1]) if (section_match := _SECTION_LINE.match(line)) else 0
            )
            if ngram_length > MAX_ORDER:
                raise UserError(f"{file}, line {line_number}: the maximum order is {MAX_ORDER}.")
        elif ngram_length and line:
            actual_counts[ngram_length] += 1
            yield _parse_entry(_FIELD.findall(line), ngram_length, f"{file}, line {line_number}")
        elif count_match := _COUNT_LINE.match(line):
            declared_counts[int(count_match[1])] = int(count_match[2])
    if not actual_counts:
        raise UserError(f"{file} is not an ARPA file: it has no section \\1-grams:.")
    for ngram_length, declared_count in declared_counts.items():
        if actual_counts[ngram_length] < declared_count:
            raise UserError(
                f"{file} is truncated: its header declares {declared_count:,} {ngram_length}-grams "
                f"but it has {actual_counts[ngram_length]:,}."
            )


def _parse_entry(fields: list[str], ngram_length: int, location: str) -> _ArpaEntry:
    words = fields[1 : ngram_length + 1]
    try:
        log_prob, backoff = map(float, [fields[0], *(fields[ngram_length + 1 :] or "0")])
        if len(words) < ngram_length or math.isnan(log_prob + backoff):
            raise ValueError
    except ValueError:
        raise UserError(
            f"{location}: expected a log-probability, {ngram_length} words and an optional backoff."
        ) from None
    # The Moses tokenizer escapes & and quotes as HTML character references.
    words = [html.unescape(word) if word.endswith(";") or "&a" in word else word for word in words]
    return _ArpaEntry(words, max(log_prob, -99.0), max(backoff, -99.0))
