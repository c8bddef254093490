"""Person, location, organization and product names, learned from a word-aligned corpus.

A capitalized word is a name if the corpus copies it to the target side or does not contain it. The
adjacent words determine the entity type.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, compress, count

import regex

from nmtflow.alignment.links import Links
from nmtflow.text.entities.entity import Entity
from nmtflow.text.special_tokens import JOINER
from nmtflow.text.word_cache import WordCache

TITLES_BY_LANGUAGE = {
    "en": ("Mr", "Mrs", "Ms", "Dr", "Professor"),
    "de": ("Herr", "Frau", "Frau", "Dr.", "Professor"),
    "fr": ("M.", "Mme", "Mme", "Dr", "Professeur"),
    "es": ("Sr.", "Sra.", "Sra.", "Dr.", "Profesor"),
    "it": ("Sig.", "Sig.ra", "Sig.ra", "Dott.", "Professore"),
    "nl": ("Dhr.", "Mevr.", "Mevr.", "Dr.", "Professor"),
    "pt": ("Sr.", "Sra.", "Sra.", "Dr.", "Professor"),
}
_TITLE_WORDS = {title.rstrip(".") for titles in TITLES_BY_LANGUAGE.values() for title in titles}
_PERSON_CUES = _TITLE_WORDS | set(
    "President Minister Commissioner Senator King Queen Sir Präsident Herrn Président".split()
)
_ORGANIZATION_CUES = set(
    "Inc Ltd Corp Co LLC Plc GmbH AG SA SE SpA BV NV Airlines Motors Group".split()
)
_LOCATION_CUES = set("in near à nach aus en em naar".split())
_NAME_SUFFIXES = ("Jr", "Sr", "II", "III", "IV")
_WORD = regex.compile(r"(?<![\w'’])(?:O['’])?\p{L}+(?:-\p{Lu}\p{L}+)*(?!\w)")
_PREVIOUS_WORD = regex.compile(_WORD.pattern, regex.REVERSE)
_NAME_SEPARATOR = regex.compile(r" (?:(?:van|von|der|den|de|di|da|bin|al) ){0,2}")
_SENTENCE_START = regex.compile(r"""(?:^|[.!?:"“„«])[\s"“„«(\[–—-]*$""", regex.REVERSE)
MIN_COPY_FRACTION = 0.7
MAX_ORDINARY_WORDS = 150_000


@dataclass
class NameRecognizer:
    copied: dict[str, str] = field(default_factory=dict)
    """The most likely entity type of each name word, or "" if it is unknown."""
    ordinary: frozenset[str] = frozenset()
    """The lowercased words that are translated rather than copied."""
    unknown_are_names: bool = False

    def find_entities(self, line: str) -> Iterator[Entity]:
        for matches, previous_word in self._iter_name_sequences(line):
            words = [match[0] for match in matches]
            entity_type = (
                _infer_type_from_context(words, previous_word)
                or next(filter(None, map(self.copied.get, words)), "")
                or _infer_type_from_case(words)
            )
            start, end = matches[0].start(), matches[-1].end()
            yield Entity(entity_type, start, end, line[start:end])

    @cached_property
    def _may_have_name(self) -> Callable[[str], bool]:
        """A cached prefilter for one chunk: the text between two spaces."""
        return WordCache[str, bool](
            lambda chunk: any(
                self._may_be_name(match, f"{chunk} ") for match in _WORD.finditer(chunk)
            )
        ).__getitem__

    def _iter_name_sequences(self, line: str) -> Iterator[tuple[list[regex.Match[str]], str]]:
        """Yield each sequence of adjacent name words, with the word that precedes it."""
        chunks = line.split(" ")
        indices = list(compress(count(), map(self._may_have_name, chunks)))
        if not indices or _is_title_case(line, chunks):
            return
        chunk_ends = list(accumulate(map(len, chunks)))
        sequences: list[list[regex.Match[str]]] = []
        for index in indices:
            end = chunk_ends[index] + index
            for match in _WORD.finditer(line, end - len(chunks[index]), end):
                if self._may_be_name(match, line):
                    if sequences and _are_adjacent(sequences[-1][-1], match, line):
                        sequences[-1].append(match)
                    else:
                        sequences.append([match])
        for matches in sequences:
            previous_match = _PREVIOUS_WORD.search(line, 0, matches[0].start())
            previous_word = previous_match[0] if previous_match else ""
            while matches and len(matches[-1][0]) == 1:
                matches.pop()
            if matches and self._has_name_evidence(matches, previous_word, line):
                yield matches, previous_word

    def _may_be_name(self, match: regex.Match[str], line: str) -> bool:
        word = match[0]
        if len(word) == 1:
            return word != "M" and not word.islower() and line.startswith(". ", match.end())
        if word in _PERSON_CUES or word == word.lower():
            return False
        parts = word.split("-")
        return all(part in self.copied or part.lower() not in self.ordinary for part in parts)

    def _has_name_evidence(
        self, matches: Sequence[regex.Match[str]], previous_word: str, line: str
    ) -> bool:
        if previous_word in _PERSON_CUES or any(match[0] in self.copied for match in matches):
            return True
        starts_sentence = _SENTENCE_START.match(line, 0, matches[0].start())
        return self.unknown_are_names and (
            len(matches) > 1 or not starts_sentence or matches[0][0].isupper()
        )


def learn_names(pairs: Iterable[tuple[Sequence[str], Sequence[str], Links]]) -> NameRecognizer:
    """Learn names from `pairs` of (source tokens, target tokens, alignment links)."""
    word_counts: Counter[str] = Counter()
    copy_counts: Counter[str] = Counter()
    type_votes: dict[str, Counter[str]] = defaultdict(Counter)
    singleton_count = copied_singleton_count = 0
    for source, target, links in pairs:
        words = [token.strip(JOINER) for token in source]
        word_counts.update(words)
        copied_indices = {
            i for i, j in links if words[i][0].isupper() and words[i] == target[j].strip(JOINER)
        }
        for i in copied_indices:
            copy_counts[words[i]] += 1
            previous_word = next(
                (word for word in words[max(0, i - 2) : i][::-1] if word != "."), ""
            )
            is_multiword_name = i + 1 in copied_indices or i - 1 in copied_indices
            if entity_type := _infer_type_from_context(
                words[i : i + 2] if i + 1 in copied_indices else [words[i]], previous_word
            ):
                type_votes[words[i]][entity_type] += 2
            elif is_multiword_name:
                type_votes[words[i]][_infer_type_from_case([words[i]] * 2)] += 1
    name_types = {}
    for word, copy_count in sorted(copy_counts.items()):
        if len(word) > 1 and copy_count >= MIN_COPY_FRACTION * (
            word_counts[word] + word_counts[word.lower()]
        ):
            name_types[word] = type_votes[word].most_common(1)[0][0] if type_votes[word] else ""
    for word, word_count in word_counts.items():
        if word_count == 1 and word.istitle() and word.lower() not in word_counts:
            singleton_count += 1
            copied_singleton_count += word in name_types
    ordinary_words = [
        word.lower()
        for word, _ in word_counts.most_common()
        if word.isalpha() and word not in name_types
    ]
    # Singletons estimate the behavior of unseen words. They are mostly not copied if the source
    # language capitalizes nouns or the target uses another script.
    return NameRecognizer(
        name_types,
        frozenset(ordinary_words[:MAX_ORDINARY_WORDS]),
        copied_singleton_count > singleton_count / 2,
    )


def split_person_name(person: Entity, line: str, titles: Mapping[str, str]) -> Iterator[Entity]:
    """Yield the title, first name, initials, middle names, last name and suffix of `person`."""
    match = regex.search(r"(?r)\b(\p{L}+)\.?(?= $)", line, endpos=person.start)
    if match and match[1] in titles:
        yield Entity("title", *match.span(), titles[match[1]])
    words = list(regex.finditer(r"[^ ]+", line, pos=person.start, endpos=person.end))
    last_name_index = len(words) - 1 - (len(words) > 1 and words[-1][0] in _NAME_SUFFIXES)
    for index, word in enumerate(words):
        if index >= last_name_index:
            entity_type = "last_name" if index == last_name_index else "suffix"
        elif word[0].endswith("."):
            entity_type = "initials"
        else:
            entity_type = "middle_name" if index else "first_name"
        yield Entity(entity_type, *word.span(), word[0])


def _is_title_case(line: str, chunks: Sequence[str]) -> bool:
    """Return whether `line` is a headline, in which capitalization is uninformative."""
    if 2 * sum(map(str.islower, chunks)) > len(chunks):
        return False
    words = _WORD.findall(line)
    return len(words) > 5 and sum(map(str.islower, words)) < 0.2 * len(words)


def _are_adjacent(left: regex.Match[str], right: regex.Match[str], line: str) -> bool:
    separator = line[left.end() : right.start()]
    return bool(_NAME_SEPARATOR.fullmatch(separator)) or (
        len(left[0]) == 1 and separator in (". ", ".")
    )


def _infer_type_from_context(words: Sequence[str], previous_word: str) -> str:
    if previous_word in _PERSON_CUES:
        return "person"
    if words[-1] in _ORGANIZATION_CUES:
        return "organization"
    return "location" if previous_word in _LOCATION_CUES else ""


def _infer_type_from_case(words: Sequence[str]) -> str:
    if any(word[0].islower() for word in words):
        return "product"
    return "organization" if all(word.isupper() for word in words) else "person"
