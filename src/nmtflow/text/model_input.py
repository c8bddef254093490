"""Identification of the parts of a sentence that the network must not read."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nmtflow.text.aligned_text import (
    Span,
    SpanMapper,
    TextEdit,
    apply_edits,
    invert_edits,
    resolve_overlaps,
)
from nmtflow.text.entities.entity import Entity, remove_overlaps
from nmtflow.text.entities.glossary import Glossary
from nmtflow.text.entities.recognizer import NAME_TYPES, EntityRecognizer
from nmtflow.text.placeholders import TERM_TYPE
from nmtflow.text.processor import TextProcessor
from nmtflow.text.source_line import SourceLine, select_spans
from nmtflow.text.symbols import build_symbol_removal, merge_symbol_spans
from nmtflow.text.title_case import undo_title_case
from nmtflow.text.tokenizer import find_token_spans

COPIED_TYPE = "copied"
"""The entity type of verbatim syntax and of words with unknown letters."""
MIN_ALL_CAPS_LETTERS = 5
"""All-caps text with fewer letters is treated as an acronym."""


class ModelInput(NamedTuple):
    """One sentence. All spans are relative to its start."""

    text: str
    """The sentence, converted from Title Case. It has the length of the original."""
    is_all_caps: bool
    entities: list[Entity]
    symbol_spans: list[Span]
    edits: list[TextEdit]
    """The edits of `text` that remove the symbols and replace other unknown characters."""

    def locate_tokens(self, tokens: Iterable[str]) -> list[Span]:
        """Return the spans in `text` of `tokens`, which are those of the edited text."""
        if not self.edits:
            return find_token_spans(self.text, tokens)
        spans = find_token_spans(apply_edits(self.text, self.edits), tokens)
        return list(map(SpanMapper(invert_edits(self.text, self.edits)), spans))


def build_model_input(
    text_processor: TextProcessor, source: SourceLine, span: Span, glossaries: Sequence[Glossary]
) -> ModelInput:
    """Analyze the sentence at `span` of `source`."""
    recognizer, alphabet = text_processor.recognizer, text_processor.source_alphabet
    original_text = text = source.text[slice(*span)]
    entities = recognizer.find_entities(text, *glossaries)
    is_all_caps = text.isupper() and sum(map(str.isupper, text)) >= MIN_ALL_CAPS_LETTERS
    if is_all_caps:
        entities = [entity for entity in entities if entity.entity_type not in NAME_TYPES]
    else:
        text = undo_title_case(text, text_processor)
        if text != original_text:
            entities = _replace_names(entities, recognizer, original_text, text)
    if verbatim_spans := select_spans(source.verbatim_spans, span):
        entities = _add_verbatim_entities(entities, original_text, verbatim_spans)
    symbol_spans = select_spans(source.symbol_spans, span)
    if not symbol_spans and alphabet.characters.issuperset(text):
        return ModelInput(text, is_all_caps, entities, [], [])
    symbols = [Entity("", *symbol_span, "") for symbol_span in symbol_spans]
    excluded = remove_overlaps([*entities, *symbols])
    unknown = alphabet.find_unknown_text(text, [entity[1:3] for entity in excluded])
    entities = remove_overlaps([*entities, *_build_copied_entities(original_text, unknown.words)])
    symbol_spans = [entity[1:3] for entity in excluded if not entity.entity_type]
    symbol_spans = merge_symbol_spans(text, symbol_spans + unknown.symbols)
    removals = [build_symbol_removal(text, symbol_span) for symbol_span in symbol_spans]
    edits = resolve_overlaps(removals + unknown.substitutions)
    return ModelInput(text, is_all_caps, entities, symbol_spans, edits)


def _replace_names(
    entities: list[Entity], recognizer: EntityRecognizer, title: str, recased_text: str
) -> list[Entity]:
    """Replace the names that were inferred from the capitals of `title`. Listed names remain."""
    retained_entities = [
        entity
        for entity in entities
        if entity.entity_type not in NAME_TYPES
        or title[entity.start : entity.end] in recognizer.name_lists.get(entity.entity_type, ())
    ]
    names = [
        entity
        for entity in recognizer.find_entities(recased_text)
        if entity.entity_type in NAME_TYPES
    ]
    return remove_overlaps(retained_entities + names)


def _add_verbatim_entities(entities: list[Entity], text: str, spans: list[Span]) -> list[Entity]:
    """Add entities for `spans`. Of two that overlap, such as %20 in a URL, the longer remains.

    A glossary term or an address takes priority over a span of the same length.
    """
    preferred = [entity for entity in entities if entity.entity_type in (TERM_TYPE, "url")]
    candidates = [*preferred, *_build_copied_entities(text, spans), *entities]
    return remove_overlaps(sorted(candidates, key=lambda entity: entity.start - entity.end))


def _build_copied_entities(text: str, spans: list[Span]) -> list[Entity]:
    return [Entity(COPIED_TYPE, start, end, text[start:end]) for start, end in spans]
