"""Build training examples from an aligned pair, remapping its links through each transformation."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from xxhash import xxh64_intdigest

from nmtflow.alignment.links import Links
from nmtflow.config.text import TextConfig
from nmtflow.data.dataset import TrainingExample
from nmtflow.data.fragments import (
    AlignedPair,
    Fragment,
    has_overlap,
    sample_comma_split,
    sample_phrase,
    sample_terms,
)
from nmtflow.text import politeness
from nmtflow.text.placeholders import (
    PLACEHOLDERS_PER_TYPE,
    TERM_TYPE,
    convert_to_token_indices,
    cross_validate_entities,
    format_placeholder,
    substitute_placeholders,
)
from nmtflow.text.processor import (
    CONTINUED_TOKEN,
    CONTINUING_TOKEN,
    SOURCE,
    TARGET,
    EncodedSentence,
    TextProcessor,
)
from nmtflow.text.special_tokens import JOINER
from nmtflow.text.tokenizer import find_token_spans
from nmtflow.text.vocabulary import UNK_ID

CONTROL_DROPOUT_PROBABILITY = 0.2
"""Probability of omitting the politeness token, so that "neutral" is trained on both registers."""
PLACEHOLDER_SHIFT_PROBABILITY = 0.3
"""Probability of not numbering a pair's placeholders from 1, so that every number is trained."""


class TokenizedSide(NamedTuple):
    tokens: Sequence[str]
    features: Sequence[tuple[str, ...]]


@dataclass
class ExampleBuilder:
    text_processor: TextProcessor
    settings: TextConfig
    common_words: Collection[str]
    """The most frequent source words, which are never sampled as terms."""

    def iter_examples(
        self, lines: tuple[str, str], pair: AlignedPair, repeats: int, token_counts: Counter[str]
    ) -> Iterator[TrainingExample]:
        """Yield the pair's example, then any fragments; add special tokens to `token_counts`."""
        if not pair.source or not pair.target:
            return
        # Seeded by the source text, so the result is independent of pair index and worker process.
        rng = Random(xxh64_intdigest(lines[SOURCE].encode()))
        texts, sides = self._build_sides(lines, pair[:2])
        replacements = self._match_entities(texts, pair)
        if rng.random() >= self.settings.placeholder_share:
            replacements = []
        if rng.random() < self.settings.term_share:
            terms = sample_terms(pair, self.common_words, rng)
            disjoint_terms = [
                term
                for term in terms
                if not any(has_overlap(term, used) for _, used in replacements)
            ]
            replacements += [(TERM_TYPE, term) for term in disjoint_terms]
        control_tokens = (
            self._get_politeness_controls(texts)
            if rng.random() >= CONTROL_DROPOUT_PROBABILITY
            else []
        )
        placeholders = _assign_placeholders(replacements, rng)
        token_counts.update([*control_tokens, *(name for name, _ in placeholders)])
        yield self._build_placeholder_example(
            sides, pair.links, placeholders, control_tokens
        )._replace(repeats=repeats)

        if rng.random() < self.settings.phrase_share:
            if phrase := sample_phrase(pair, self.common_words, rng):
                token_counts["phrases"] += 1
                yield self._build_fragment_example(sides, pair.links, phrase, [])
            halves = sample_comma_split(pair, rng) or ()
            for half, control_token in zip(
                halves, (CONTINUED_TOKEN, CONTINUING_TOKEN), strict=False
            ):
                token_counts[control_token] += 1
                yield self._build_fragment_example(sides, pair.links, half, [control_token])

    def build_validation_example(self, lines: tuple[str, str]) -> TrainingExample:
        """Encode `lines` without placeholders, control tokens or alignment links."""
        tokens = [
            language.tokenize_to_string(line).split()
            for language, line in zip(self.text_processor.languages, lines, strict=True)
        ]
        return self._encode_example(self._build_sides(lines, tokens)[1], [], [])

    def _build_sides(
        self, lines: tuple[str, str], tokens: Sequence[Sequence[str]]
    ) -> tuple[list[str], list[TokenizedSide]]:
        texts, sides = [], []
        for language, line, words in zip(self.text_processor.languages, lines, tokens, strict=True):
            text, features = language.strip_annotations(line)
            spans = find_token_spans(text, words) if features else []
            texts.append(text)
            sides.append(TokenizedSide(words, [features[start] for start, _ in spans]))
        return texts, sides

    def _match_entities(self, texts: list[str], pair: AlignedPair) -> list[tuple[str, Fragment]]:
        source_entities = self.text_processor.recognizer.find_entities(texts[SOURCE])
        target_entities = source_entities and self.text_processor.recognizer.find_target_candidates(
            source_entities, texts[TARGET]
        )
        if not target_entities:
            return []
        source_entities = convert_to_token_indices(
            source_entities, find_token_spans(texts[SOURCE], pair.source)
        )
        target_entities = convert_to_token_indices(
            target_entities, find_token_spans(texts[TARGET], pair.target)
        )
        return [
            (source.entity_type, Fragment((source.start, source.end), (target.start, target.end)))
            for source, target in cross_validate_entities(
                source_entities, target_entities, pair.links
            )
        ]

    def _get_politeness_controls(self, texts: list[str]) -> list[str]:
        language = self.text_processor.languages[TARGET].code
        if not (self.settings.politeness and politeness.supports_politeness(language)):
            return []
        label = politeness.classify_politeness(texts[TARGET], language, texts[SOURCE])
        return [politeness.POLITENESS_TOKENS[label]] if label != "neutral" else []

    def _build_placeholder_example(
        self,
        sides: list[TokenizedSide],
        links: Links,
        placeholders: list[tuple[str, Fragment]],
        control_tokens: list[str],
    ) -> TrainingExample:
        if not placeholders:
            return self._encode_example(sides, links, control_tokens)
        new_sides, positions = [], []
        for side_index, side in enumerate(sides):
            result = substitute_placeholders(
                side.tokens, [(*fragment[side_index], name) for name, fragment in placeholders]
            )
            features = (
                [side.features[index] for index in result.original_indices] if side.features else []
            )
            new_sides.append(TokenizedSide(result.tokens, features))
            positions.append(result.new_indices)
        source_positions, target_positions = positions
        placeholder_links = [
            (source_positions[fragment.source[0]], target_positions[fragment.target[0]])
            for _, fragment in placeholders
        ]
        remapped_links = {(source_positions[i], target_positions[j]) for i, j in links}
        word_links = [
            (i, j)
            for i, j in remapped_links
            if all(i != k and j != m for k, m in placeholder_links)
        ]
        return self._encode_example(new_sides, placeholder_links + word_links, control_tokens)

    def _build_fragment_example(
        self,
        sides: list[TokenizedSide],
        links: Links,
        fragment: Fragment,
        control_tokens: list[str],
    ) -> TrainingExample:
        (source_start, source_end), (target_start, target_end) = fragment
        fragment_sides = [
            TokenizedSide(_strip_final_joiner(side.tokens[start:end]), side.features[start:end])
            for side, (start, end) in zip(sides, fragment, strict=True)
        ]
        fragment_links = [
            (i - source_start, j - target_start)
            for i, j in links
            if source_start <= i < source_end and target_start <= j < target_end
        ]
        return self._encode_example(fragment_sides, fragment_links, control_tokens)

    def _encode_example(
        self, sides: list[TokenizedSide], links: Links, control_tokens: list[str]
    ) -> TrainingExample:
        source = self.text_processor.encode_words(SOURCE, *sides[SOURCE], control_tokens)
        target = self.text_processor.encode_words(TARGET, *sides[TARGET])
        target_size = self.text_processor.vocabulary.target_size
        if max(target.ids) >= target_size:
            target = target._replace(
                ids=[token_id if token_id < target_size else UNK_ID for token_id in target.ids]
            )
        return TrainingExample(source, target, _compute_alignment_spans(source, target, links))


def _compute_alignment_spans(
    source: EncodedSentence, target: EncodedSentence, links: Links
) -> tuple[list[int], list[int]]:
    """Return the start and end of the aligned source tokens for each target token.

    A target word is aligned to the first contiguous run of source words that it is linked to.
    """
    word_spans: dict[int, tuple[int, int]] = {}
    for i, j in sorted(links):
        start, end = word_spans.get(j, (i, i))
        word_spans[j] = (start, end + 1 if end == i else end)
    starts, ends = [0] * (target.word_indices[-1] + 1), [0] * (target.word_indices[-1] + 1)
    for j, (start, end) in word_spans.items():
        starts[j] = bisect_left(source.word_indices, start)
        ends[j] = bisect_left(source.word_indices, end)
    starts[-1], ends[-1] = len(source.ids) - 1, len(source.ids)
    return [starts[word_index] for word_index in target.word_indices], [
        ends[word_index] for word_index in target.word_indices
    ]


def _assign_placeholders(
    replacements: list[tuple[str, Fragment]], rng: Random
) -> list[tuple[str, Fragment]]:
    shift = (
        rng.randrange(PLACEHOLDERS_PER_TYPE)
        if replacements and rng.random() < PLACEHOLDER_SHIFT_PROBABILITY
        else 0
    )
    counts_by_type: Counter[str] = Counter()
    placeholders = []
    for entity_type, fragment in sorted(replacements, key=lambda item: item[1]):
        if counts_by_type[entity_type] < PLACEHOLDERS_PER_TYPE:
            placeholders.append(
                (format_placeholder(entity_type, counts_by_type[entity_type] + shift), fragment)
            )
            counts_by_type[entity_type] += 1
    return placeholders


def _strip_final_joiner(tokens: Sequence[str]) -> list[str]:
    """Return `tokens` without the joiner at the end of the last token."""
    return [*tokens[:-1], tokens[-1].removesuffix(JOINER)]
