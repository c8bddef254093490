"""Entity recognition in a source sentence and in its translation."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import get_args

from nmtflow.config.names import get_base_language
from nmtflow.config.text import NameType
from nmtflow.text.entities.entity import Entity, remove_overlaps
from nmtflow.text.entities.glossary import Glossary
from nmtflow.text.entities.locales import get_locale
from nmtflow.text.entities.names import TITLES_BY_LANGUAGE, NameRecognizer, split_person_name
from nmtflow.text.entities.patterns import PatternRecognizer
from nmtflow.text.entities.tagger import tag_names

PERSON_PART_TYPES = {"title", "first_name", "initials", "middle_name", "last_name", "suffix"}
NAME_TYPES = {*get_args(NameType), *PERSON_PART_TYPES}


@dataclass
class EntityRecognizer:
    source_language: str
    target_language: str
    entity_types: Collection[str]
    names: NameRecognizer = field(default_factory=NameRecognizer)
    name_lists: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """User-supplied translations of names, indexed [entity type][source name]."""
    tagger: str | None = None

    def find_entities(self, line: str, *glossaries: Glossary) -> list[Entity]:
        """Return the non-overlapping entities of the enabled types in `line`.

        A term from `glossaries` takes priority over all but a URL, an email address or a code.
        """
        pattern_entities = self._filter_enabled(
            self._source_patterns.find_entities(line, "month" in self.entity_types)
        )
        names = self._filter_enabled(self._iter_name_candidates(line))
        if not glossaries:
            candidates = pattern_entities + names
            return remove_overlaps(candidates) if len(candidates) > 1 else candidates
        addresses = [
            entity for entity in pattern_entities if entity.entity_type in ("url", "email")
        ]
        term_candidates = chain.from_iterable(
            glossary.find_entities(line) for glossary in glossaries
        )
        code_by_offset = {
            offset: entity
            for entity in pattern_entities
            if entity.entity_type == "code"
            for offset in range(entity.start, entity.end)
        }
        terms = (
            term
            for term in term_candidates
            if not ((code := code_by_offset.get(term.start)) and _is_strictly_inside(term, code))
        )
        return remove_overlaps(chain(addresses, terms, pattern_entities, names))

    def find_names(self, line: str) -> list[Entity]:
        """Return the names in `line`, including those of disabled types."""
        return self._merge_listed_names(line, self._detect_names(line))

    def find_target_candidates(self, entities: list[Entity], translation: str) -> list[Entity]:
        """Return the entities in `translation` that may correspond to the source `entities`."""
        candidates = self._filter_enabled(
            self._target_patterns.find_entities(translation, "month" in self.entity_types)
        )
        for name in entities:
            if name.entity_type in NAME_TYPES:
                spans = _find_occurrences(str(name.value), translation)
                candidates += [name._replace(start=start, end=end) for start, end in spans]
        return candidates

    def format_entity(self, entity: Entity, line: str) -> str:
        """Format `entity`, found in the source `line`, in the target language."""
        return self._target_patterns.format_entity(entity, line[entity.start : entity.end])

    def _filter_enabled(self, entities: Iterable[Entity]) -> list[Entity]:
        return [entity for entity in entities if entity.entity_type in self.entity_types]

    def _detect_names(self, line: str) -> list[Entity]:
        return list(tag_names(self.tagger, line) if self.tagger else self.names.find_entities(line))

    def _merge_listed_names(self, line: str, detected_names: list[Entity]) -> list[Entity]:
        listed_names = chain.from_iterable(
            glossary.find_entities(line) for glossary in self._name_glossaries
        )
        return remove_overlaps(
            chain(sorted(listed_names, key=lambda name: name.start - name.end), detected_names)
        )

    def _iter_name_candidates(self, line: str) -> Iterator[Entity]:
        if NAME_TYPES.isdisjoint(self.entity_types):
            return
        detected_names = self._detect_names(line)
        # Without `location`, the country names only override detected names of enabled types.
        if not (self.name_lists or "location" in self.entity_types) and all(
            name.entity_type == "location" for name in detected_names
        ):
            return
        for name in self._merge_listed_names(line, detected_names):
            is_copied = name.value == line[name.start : name.end]
            if (
                name.entity_type == "person"
                and is_copied
                and not PERSON_PART_TYPES.isdisjoint(self.entity_types)
            ):
                yield from split_person_name(name, line, self._title_translations)
            yield name

    @cached_property
    def _source_patterns(self) -> PatternRecognizer:
        return PatternRecognizer(self.source_language)

    @cached_property
    def _target_patterns(self) -> PatternRecognizer:
        return PatternRecognizer(self.target_language)

    @cached_property
    def _title_translations(self) -> dict[str, str]:
        source_titles, target_titles = (
            TITLES_BY_LANGUAGE.get(get_base_language(code), ())
            for code in (self.source_language, self.target_language)
        )
        return {
            title.rstrip("."): translation
            for title, translation in zip(source_titles, target_titles, strict=False)
        }

    @cached_property
    def _name_glossaries(self) -> list[Glossary]:
        glossaries = [
            Glossary(entity_type, names) for entity_type, names in self.name_lists.items()
        ]
        source_locale = get_locale(self.source_language)
        target_locale = get_locale(self.target_language)
        if source_locale and target_locale:
            territory_names = {
                name: target_locale.territories[code]
                for code, name in source_locale.territories.items()
                if code in target_locale.territories and code not in ("001", "ZZ", "EU", "UN", "EZ")
            }
            glossaries.append(Glossary("location", territory_names))
        return glossaries


def _is_strictly_inside(inner: Entity, outer: Entity) -> bool:
    return outer.start <= inner.start and inner.end <= outer.end and inner[1:3] != outer[1:3]


def _find_occurrences(name: str, line: str) -> Iterator[tuple[int, int]]:
    start = line.find(name)
    while start >= 0:
        yield start, start + len(name)
        start = line.find(name, start + len(name))
