"""Source preprocessing: replace entities with placeholders, split long sentences, and encode."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from operator import itemgetter

import regex

from nmtflow.text.aligned_text import (
    Span,
    apply_edits,
    trim_span,
)
from nmtflow.text.entities.entity import Entity
from nmtflow.text.entities.glossary import Glossary
from nmtflow.text.locale_data import capitalize_first_letter
from nmtflow.text.model_input import COPIED_TYPE, ModelInput, build_model_input
from nmtflow.text.placeholders import (
    PLACEHOLDERS_PER_TYPE,
    TERM_TYPE,
    format_placeholder,
    substitute_placeholders,
)
from nmtflow.text.processor import (
    CONTINUED_TOKEN,
    CONTINUING_TOKEN,
    SOURCE,
    TARGET,
    EncodedSentence,
    ProtectedValue,
    TextProcessor,
)
from nmtflow.text.sentence_splitting import find_split_position
from nmtflow.text.source_line import SourceLine
from nmtflow.text.special_tokens import get_surface_form, is_special_token
from nmtflow.text.word_cache import WordCache

_LETTER = regex.compile(r"\p{L}")
_is_word = WordCache[str, bool](
    lambda token: not is_special_token(token) and bool(_LETTER.search(get_surface_form(token)))
).__getitem__


@dataclass
class Segment:
    """One model input: a sentence, or a part of a sentence that is too long."""

    span: Span
    tokens: list[str]
    locate_tokens: Callable[[], list[Span]]
    """Returns token spans relative to the segment. Lazy, since most segments never need them."""
    placeholder_values: dict[str, str]
    """The target-language text of each placeholder."""
    terms: list[str]
    """The placeholder values that come from a glossary."""
    is_all_caps: bool
    encoded: EncodedSentence | None
    """None if the segment has no word to translate."""
    symbol_spans: list[Span]
    """The spans in the line of the symbols that `tokens` omit."""

    @cached_property
    def token_spans(self) -> list[Span]:
        offset, spans = self.span[0], self.locate_tokens()
        return [(offset + start, offset + end) for start, end in spans] if offset else spans

    def get_placeholder_indices(self) -> dict[str, int]:
        """Return the index in `tokens` of each placeholder."""
        return {
            token: index
            for index, token in enumerate(self.tokens)
            if token in self.placeholder_values
        }


@dataclass(frozen=True)
class Segmenter:
    """Builds the segments of `source`."""

    text_processor: TextProcessor
    source: SourceLine
    features: Sequence[tuple[str, ...]]
    glossaries: Sequence[Glossary]
    max_length: int

    def iter_segments(self, span: Span, control_tokens: Collection[str]) -> Iterator[Segment]:
        """Yield segments for `span`, splitting recursively to at most `max_length` ids each."""
        line = self.source.text
        text = line[slice(*span)]
        model_input = build_model_input(self.text_processor, self.source, span, self.glossaries)
        segment = self._build_segment(
            span,
            model_input,
            sorted(self.text_processor.trained_special_tokens.intersection(control_tokens)),
        )
        length = len(segment.encoded.ids) if segment and segment.encoded else 0
        if segment and (length <= self.max_length or len(text) == 1):
            yield segment
            return
        split_position = span[0] + find_split_position(
            text, [*(entity[1:3] for entity in model_input.entities), *model_input.symbol_spans]
        )
        yield from self.iter_segments(
            trim_span(line, (span[0], split_position)), {CONTINUED_TOKEN, *control_tokens}
        )
        yield from self.iter_segments(
            trim_span(line, (split_position, span[1])), {CONTINUING_TOKEN, *control_tokens}
        )

    def _build_segment(
        self, span: Span, model_input: ModelInput, control_tokens: list[str]
    ) -> Segment | None:
        """Return the segment for `span`, or None if it has more entities than placeholders."""
        text, language = self.source.text[slice(*span)], self.text_processor.languages[SOURCE]
        entities = model_input.entities
        tokens = language.tokenizer(apply_edits(model_input.text, model_input.edits))
        locate_tokens = partial(model_input.locate_tokens, tokens)
        spans = locate_tokens() if entities or self.features else []
        if model_input.is_all_caps:
            rules = language.truecaser.rules
            lowercased = [rules.split_case(token)[0] for token in tokens]
            tokens = list(
                map(rules.apply_case, lowercased, language.truecaser.predict_cases(lowercased))
            )
        placeholder_values: dict[str, str] = {}
        values: dict[str, ProtectedValue] = {}
        terms: list[str] = []
        replacements: list[tuple[int, int, str]] = []
        for start_index, end_index, group in _group_by_tokens(entities, spans):
            placeholder_token = self._find_unused_placeholder(group[0], placeholder_values)
            if placeholder_token is None:
                return None
            # An entity may lie inside a longer token; the rest of that token is copied too.
            value, offset = "", spans[start_index][0]
            for entity in group:
                target_text = self._format_entity(entity, text)
                value, offset = value + text[offset : entity.start] + target_text, entity.end
                terms += [target_text] * (entity.entity_type == TERM_TYPE)
            start, end = spans[start_index][0], spans[end_index - 1][1]
            placeholder_values[placeholder_token] = value = value + text[offset:end]
            is_exact_span = (start, end) == group[0][1:3]
            values[placeholder_token] = ProtectedValue(
                text[start:end], value, group[0], is_exact_span
            )
            replacements.append((start_index, end_index, placeholder_token))
        if replacements:
            tokens, original_indices, _ = substitute_placeholders(tokens, replacements)
            for start_index, end_index, _ in replacements:
                spans[start_index] = spans[start_index][0], spans[end_index - 1][1]
            spans = list(map(spans.__getitem__, original_indices))
        encoded = None
        if any(map(_is_word, tokens)):
            features = (
                [self.features[span[0] + start] for start, _ in spans] if self.features else []
            )
            encoded = self.text_processor.encode_source(tokens, values, features, control_tokens)
        return Segment(
            span,
            tokens,
            spans.copy if spans else locate_tokens,
            placeholder_values,
            terms,
            model_input.is_all_caps,
            encoded,
            [(span[0] + start, span[0] + end) for start, end in model_input.symbol_spans],
        )

    def _format_entity(self, entity: Entity, text: str) -> str:
        target_text = self.text_processor.recognizer.format_entity(entity, text)
        is_initial_term = entity.entity_type == TERM_TYPE and entity.start == 0
        # A term such as iPhone or mRNA has its own case.
        if is_initial_term and text[0].isupper() and target_text.partition(" ")[0].islower():
            return capitalize_first_letter(self.text_processor.languages[TARGET].code, target_text)
        return target_text

    def _find_unused_placeholder(
        self, entity: Entity, used_placeholders: Collection[str]
    ) -> str | None:
        entity_type = entity.entity_type
        if entity_type == COPIED_TYPE:
            entity_type = "number" if entity.value == "#" else "code"
            if entity_type not in self.text_processor.recognizer.entity_types:
                entity_type = TERM_TYPE
        candidates = _list_placeholders(entity_type)
        trained = [
            token for token in candidates if token in self.text_processor.trained_special_tokens
        ]
        return next(
            (token for token in trained or candidates if token not in used_placeholders), None
        )


def _group_by_tokens(
    entities: Sequence[Entity], token_spans: Sequence[Span]
) -> list[tuple[int, int, list[Entity]]]:
    """Return (start token index, end token index, entities), merging those that share a token."""
    groups: list[tuple[int, int, list[Entity]]] = []
    for entity in entities:
        start_index = bisect_right(token_spans, entity.start, key=itemgetter(1))
        end_index = bisect_left(token_spans, entity.end, key=itemgetter(0))
        group: list[Entity] = []
        if groups and start_index < groups[-1][1]:
            start_index, _, group = groups.pop()
        group.append(entity)
        groups.append((start_index, end_index, group))
    return groups


@cache
def _list_placeholders(entity_type: str) -> list[str]:
    return [
        format_placeholder(type_name, slot)
        for type_name in (entity_type, TERM_TYPE)
        for slot in range(PLACEHOLDERS_PER_TYPE)
    ]
