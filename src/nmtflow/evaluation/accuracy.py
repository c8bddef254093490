"""Metrics for errors that barely affect BLEU: numbers, terms, tags, omissions and repetitions."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import regex

from nmtflow.corpus.annotations import TAG_PATTERN, strip_annotations
from nmtflow.text.entities.entity import remove_overlaps
from nmtflow.text.entities.glossary import Glossary

MIN_REFERENCE_LENGTH, OMISSION_LENGTH_RATIO = 20, 0.6
"""A hypothesis has an omission if its length is below OMISSION_LENGTH_RATIO of the reference's.

Lengths count alphanumeric characters. References below MIN_REFERENCE_LENGTH are not checked.
"""
_NUMBER = regex.compile(
    r"\d{1,3}(?:[ \u00a0\u202f\u2009'’]\d{3}(?!\d))+(?:[.,]\d+)?|\d+(?:[.,:٫٬]\d+)*"
)
_GROUP_SEPARATOR = regex.compile(r"\D(?=\d{3}(?!\d))")
_WORD = regex.compile(r"(?V1)[\w--[\p{Han}\p{Hiragana}\p{Katakana}]]+|\w")


class EvaluatedLine(NamedTuple):
    hypothesis: str
    references: tuple[str, ...]
    """The references that are not blank, or one empty string."""
    source: str | None


def compute_accuracy_metrics(
    hypotheses: Sequence[str],
    references: Sequence[Sequence[str]],
    sources: Sequence[str] | None = None,
    terms: Mapping[str, str] | None = None,
) -> dict[str, float]:
    """Return number, term and tag accuracy and the omission and repetition rates, in percent.

    `references` holds one list of lines per reference set. Each accuracy comes with its denominator
    (`numbers`, `terms`, `tags`); both are absent if the denominator is 0.
    """
    rows = enumerate(zip(hypotheses, zip(*references, strict=True), strict=True))
    lines = [
        EvaluatedLine(
            hypothesis,
            tuple(filter(str.strip, line_references)) or ("",),
            sources[index] if sources else None,
        )
        for index, (hypothesis, line_references) in rows
    ]
    counts_by_type = {
        "number": [_count_matches(line, count_numbers) for line in lines],
        "term": list(_iter_term_matches(lines, terms)) if terms else [],
        "tag": [_count_matches(line, count_tags) for line in lines],
    }
    metrics: dict[str, float] = {}
    for name, line_counts in counts_by_type.items():
        if expected := sum(expected for _, expected in line_counts):
            correct = sum(correct for correct, _ in line_counts)
            metrics |= {
                f"{name}_accuracy": round(100 * correct / expected, 2),
                f"{name}s": expected,
            }
    for name, has_error in (("omissions", _has_omission), ("repetitions", _has_repetition)):
        metrics[name] = round(100 * sum(map(has_error, lines)) / len(lines), 2)
    return metrics


def count_numbers(line: str) -> Counter[str]:
    """Count the numbers in `line`, normalizing script and separators: 1,250.5 equals 1.250,5."""
    return Counter(
        "".join(str(unicodedata.decimal(char, ".")) for char in _GROUP_SEPARATOR.sub("", number))
        for number in _NUMBER.findall(strip_annotations(line))
    )


def count_tags(line: str) -> Counter[str]:
    return Counter(match[0] for match in TAG_PATTERN.finditer(line))


def _count_matches(
    line: EvaluatedLine, count_items: Callable[[str], Counter[str]]
) -> tuple[int, int]:
    """Return (matched, expected) counts of the items that `count_items` finds.

    An item is expected if the source and all references have it, and matched if the hypothesis has
    it too.
    """
    expected = count_items(line.references[0])
    for text in (*line.references[1:], line.source):
        if expected and text is not None:
            expected &= count_items(text)
    return (
        ((expected & count_items(line.hypothesis)).total(), expected.total())
        if expected
        else (0, 0)
    )


def _iter_term_matches(
    lines: list[EvaluatedLine], terms: Mapping[str, str]
) -> Iterator[tuple[int, int]]:
    """Yield (matched, 1) for each source term whose dictionary translation is in a reference.

    Matching is by case-insensitive substring, so that inflected forms count.
    """
    glossary = Glossary("term", terms)
    for hypothesis, references, source in lines:
        for entity in remove_overlaps(glossary.find_entities(strip_annotations(source or ""))):
            term = str(entity.value).casefold()
            if any(term in strip_annotations(reference).casefold() for reference in references):
                yield term in strip_annotations(hypothesis).casefold(), 1


def _has_omission(line: EvaluatedLine) -> bool:
    hypothesis_length, *reference_lengths = (
        sum(map(str.isalnum, strip_annotations(text)))
        for text in (line.hypothesis, *line.references)
    )
    return min(
        reference_lengths
    ) >= MIN_REFERENCE_LENGTH and hypothesis_length < OMISSION_LENGTH_RATIO * min(reference_lengths)


def _has_repetition(line: EvaluatedLine) -> bool:
    repetition_count = _count_repetitions(line.hypothesis)
    baseline_texts = (*line.references, line.source or "")
    return repetition_count > 0 and repetition_count > max(map(_count_repetitions, baseline_texts))


def _count_repetitions(text: str) -> int:
    """Count adjacent repeats ("house house", "of the of the") and repeated 4-grams.

    If tokens average under 2 characters, as in Chinese, 8-grams replace the 4-grams.
    """
    words = _WORD.findall(strip_annotations(text).lower())
    adjacent_repeat_count = sum(
        words[start : start + order] == words[start + order : start + 2 * order]
        # Ignore short unigrams: "die die" is valid German, and Chinese doubles characters.
        and len("".join(words[start : start + order])) > (3 if order == 1 else 0)
        for order in (1, 2, 3)
        for start in range(len(words) - 2 * order + 1)
    )
    order = 8 if sum(map(len, words)) < 2 * len(words) else 4
    ngrams = [tuple(words[start : start + order]) for start in range(len(words) - order + 1)]
    return adjacent_repeat_count + len(ngrams) - len(set(ngrams))
