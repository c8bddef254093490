"""Sample fragments of aligned pairs, to train on terms, short inputs and split sentences.

See Crego et al. (2016), section 7.
"""

from collections.abc import Collection, Sequence
from random import Random
from typing import NamedTuple

from nmtflow.alignment.links import Links, find_target_span
from nmtflow.text.special_tokens import JOINER


class Fragment(NamedTuple):
    source: tuple[int, int]
    target: tuple[int, int]


class AlignedPair(NamedTuple):
    source: Sequence[str]
    target: Sequence[str]
    links: Links

    def extract_fragment(self, start: int, end: int) -> Fragment | None:
        """Return source tokens `start:end` and their target span, or None.

        Both spans must consist of complete words. The first and last source tokens must be linked,
        and the target span must be at most about twice as long as the source span.
        """
        if end > len(self.source) or not (target := find_target_span(self.links, start, end)):
            return None
        linked_indices = {i for i, _ in self.links}
        is_well_aligned = (
            start in linked_indices
            and end - 1 in linked_indices
            and target[1] - target[0] <= 2 * (end - start) + 1
        )
        has_complete_words = _is_on_word_boundaries(
            self.source, start, end
        ) and _is_on_word_boundaries(self.target, *target)
        return Fragment((start, end), target) if is_well_aligned and has_complete_words else None


def sample_terms(pair: AlignedPair, common_words: Collection[str], rng: Random) -> list[Fragment]:
    """Sample up to three content words or bigrams that simulate dictionary terms."""
    term_count = rng.choice((1, 1, 1, 2, 2, 3))
    content_mask = [
        word.strip(JOINER).isalpha() and word.lower() not in common_words for word in pair.source
    ]
    starts = [index for index, is_content in enumerate(content_mask) if is_content]
    terms: list[Fragment] = []
    for start in rng.sample(starts, min(len(starts), 2 * term_count)):
        is_bigram = start + 1 in starts and rng.random() < 0.4
        term = pair.extract_fragment(start, start + 1 + is_bigram) or pair.extract_fragment(
            start, start + 2 - is_bigram
        )
        if (
            term
            and content_mask[term.source[1] - 1]
            and not any(has_overlap(term, other_term) for other_term in terms)
        ):
            terms.append(term)
    return terms[:term_count]


def sample_phrase(pair: AlignedPair, common_words: Collection[str], rng: Random) -> Fragment | None:
    """Sample a short phrase, or the sentence as a title, without its final punctuation."""
    if rng.random() < 0.25 and pair.source[-1:] == pair.target[-1:] == [f"{JOINER}."]:
        return Fragment((0, len(pair.source) - 1), (0, len(pair.target) - 1))
    for _ in range(8):
        start = rng.randrange(len(pair.source))
        phrase = pair.extract_fragment(start, start + rng.choice((1, 1, 2, 2, 3, 4, 5)))
        if phrase and pair.source[phrase.source[1] - 1].lower() not in common_words:
            return phrase
    return None


def sample_comma_split(pair: AlignedPair, rng: Random) -> tuple[Fragment, Fragment] | None:
    """Split `pair` at a random comma that no link crosses, or return None."""
    split_points = [(i + 1, j + 1) for i, j in pair.links if pair.source[i] == f"{JOINER},"]
    rng.shuffle(split_points)
    for i, j in split_points:
        is_long_enough = 3 < i < len(pair.source) - 3 and 3 < j < len(pair.target) - 3
        if is_long_enough and all((k < i) == (m < j) for k, m in pair.links):
            return Fragment((0, i), (0, j)), Fragment((i, len(pair.source)), (j, len(pair.target)))
    return None


def has_overlap(first: Fragment, second: Fragment) -> bool:
    return any(
        first_span[0] < second_span[1] and second_span[0] < first_span[1]
        for first_span, second_span in zip(first, second, strict=True)
    )


def _is_on_word_boundaries(tokens: Sequence[str], start: int, end: int) -> bool:
    """Return whether `tokens[start:end]` starts and ends with a word and splits no compound."""
    first_token, last_token = tokens[start], tokens[end - 1]
    previous_token = tokens[start - 1] if start else ""
    is_unspaced_script = last_token[0].isalpha() and ord(last_token[0]) > 0x2E80
    splits_compound = last_token.endswith(JOINER) or (
        previous_token.endswith(JOINER) and previous_token[0].isalpha()
    )
    return (
        first_token[0].isalpha()
        and last_token[0].isalpha()
        and (is_unspaced_script or not splits_compound)
    )
