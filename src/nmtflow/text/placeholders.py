"""Replacement of entities with numbered placeholder tokens (Crego et al., 2016, section 4.3)."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nmtflow.alignment.links import Links
from nmtflow.text.aligned_text import Span
from nmtflow.text.entities.entity import Entity
from nmtflow.text.special_tokens import JOINER, format_special_token, is_special_token

PLACEHOLDERS_PER_TYPE = 8
"""The number of placeholders per entity type. A sentence that needs more is split."""
TERM_TYPE = "term"
"""The type of glossary terms, and of entities whose type the model was not trained on."""


def format_placeholder(entity_type: str, slot: int) -> str:
    return format_special_token(f"{entity_type}{slot % PLACEHOLDERS_PER_TYPE + 1}")


def list_placeholders(entity_types: Iterable[str]) -> list[str]:
    return [
        format_placeholder(entity_type, slot)
        for entity_type in [TERM_TYPE, *entity_types]
        for slot in range(PLACEHOLDERS_PER_TYPE)
    ]


class SubstitutionResult(NamedTuple):
    tokens: list[str]
    original_indices: list[int]
    """For each output token, the index of the first input token that it represents."""
    new_indices: list[int]
    """For each input token, its index in the output."""


def substitute_placeholders(
    tokens: Sequence[str], replacements: Sequence[tuple[int, int, str]]
) -> SubstitutionResult:
    """Apply `replacements` (start, end, placeholder), moving joiners to the adjacent tokens."""
    if not replacements:
        indices = list(range(len(tokens)))
        return SubstitutionResult(list(tokens), indices, indices)
    result = SubstitutionResult([], [], [])
    replacement_by_start = {start: (end, replacement) for start, end, replacement in replacements}
    index = 0
    while index < len(tokens):
        end, token = replacement_by_start.get(index, (index + 1, tokens[index]))
        is_joined = index and (
            tokens[index - 1].endswith(JOINER) or tokens[index].startswith(JOINER)
        )
        if is_joined and not result.tokens[-1].endswith(JOINER) and not token.startswith(JOINER):
            if not is_special_token(token):
                token = JOINER + token
            elif not is_special_token(result.tokens[-1]):
                result.tokens[-1] += JOINER
            else:
                result.tokens.append(JOINER)
                result.original_indices.append(index)
        result.new_indices.extend([len(result.tokens)] * (end - index))
        result.tokens.append(token)
        result.original_indices.append(index)
        is_placeholder, index = index in replacement_by_start, end
        if not is_placeholder:
            # Only tokens adjacent to a placeholder change, so copy up to the next placeholder.
            index = min(
                (start for start in replacement_by_start if start >= end), default=len(tokens)
            )
            result.new_indices.extend(range(len(result.tokens), len(result.tokens) + index - end))
            result.tokens.extend(tokens[end:index])
            result.original_indices.extend(range(end, index))
    return result


def convert_to_token_indices(
    entities: Iterable[Entity], token_spans: Sequence[Span]
) -> list[Entity]:
    """Convert entity offsets to token indices, dropping entities not on token boundaries."""
    start_indices = {start: index for index, (start, _) in enumerate(token_spans)}
    end_indices = {end: index + 1 for index, (_, end) in enumerate(token_spans)}
    return [
        entity._replace(start=start_indices[entity.start], end=end_indices[entity.end])
        for entity in entities
        if entity.start in start_indices and entity.end in end_indices
    ]


def cross_validate_entities(
    source_entities: Sequence[Entity], target_entities: Sequence[Entity], links: Links
) -> list[tuple[Entity, Entity]]:
    """Return the (source, target) entity pairs of equal type and value that `links` aligns."""
    pairs: list[tuple[Entity, Entity]] = []
    for source_entity in source_entities:
        linked_indices = {j for i, j in links if source_entity.start <= i < source_entity.end}
        for target_entity in target_entities:
            is_equal = (source_entity.entity_type, source_entity.value) == (
                target_entity.entity_type,
                target_entity.value,
            )
            is_unpaired = all(
                target_entity.end <= paired.start or paired.end <= target_entity.start
                for _, paired in pairs
            )
            if (
                is_equal
                and is_unpaired
                and not linked_indices.isdisjoint(range(target_entity.start, target_entity.end))
            ):
                pairs.append((source_entity, target_entity))
                break
    return pairs
