"""Frequency-based compound splitting (after Koehn and Knight, 2003)."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self


@dataclass(frozen=True)
class CompoundGrammar:
    linking_elements: tuple[str, ...] = ("s",)
    """Suffixes that may follow a modifier (a non-final part): Arbeit|s|zeit."""
    elisions: tuple[str, ...] = ()
    """Suffixes that a modifier may drop: Kontroll(e)|gruppe, Wirk(en)|stoff."""
    inflections: tuple[str, ...] = ()
    """Inflectional suffixes of the head (the final part)."""
    affixes: frozenset[str] = frozenset()
    """Derivational affixes that are, or resemble, words. They are never compound parts."""
    capitalizes_nouns: bool = False


COMPOUND_GRAMMARS = {
    "de": CompoundGrammar(
        linking_elements=("s", "es", "n", "en", "er", "e"),
        elisions=("e", "en"),
        inflections=("e", "en", "n", "s", "es", "er", "em"),
        affixes=frozenset(
            """ab an auf aus bei dar durch ein ent fort gegen her hin hinter mit miss nach über um
            unter ver vor weg weiter wider wieder zer zu zurück zusammen voraus heraus herunter
            hinaus hinein herein herum hervor vorüber vorbei entgegen gegenüber neben fest frei
            voll bar haft heit heiten ion ionen isch keit keiten lich ling los lose losen nis sam
            schaft schaften tum ung ungen innen chen lein ende enden ender endes ten ter ste sten
            gen ern ren den der des die das men ner ler sion tion ismus ist isten ant ent""".split()
        ),
        capitalizes_nouns=True,
    ),
    "nl": CompoundGrammar(
        linking_elements=("s", "en", "e", "n"),
        elisions=("en",),
        inflections=("en", "s", "e", "n"),
        affixes=frozenset(
            """aan achter bij door her mee mis naar om onder ont over tegen terug toe uit
            ver voor weer samen baar bare heid heden ing ingen isch lijk lijke loos loze schap
            schappen zaam den der ten ter gen ren ende eren sten ers van een het""".split()
        ),
    ),
}
MIN_PART_LENGTH = 3
MAX_WORD_LENGTH = 50
MIN_NOUN_CAPITALIZED_FRACTION = 0.3
"""A word is a noun if at least this fraction of its occurrences is capitalized."""
UNSEEN_PART_SCORE = 1.5
"""The score of a split with an unseen modifier. It beats only a word count of 0 or 1."""
MIN_HEAD_COMPOUND_FRACTION = 0.6
"""A noun is a reliable head if at least this fraction of the words ending in it are compounds."""


@dataclass
class CompoundSplitter:
    """Splits a word if the geometric mean of its parts' counts exceeds the word's count."""

    language: str
    word_counts: Mapping[str, int]
    nouns: frozenset[str]
    reliable_heads: frozenset[str] = frozenset()
    """Nouns that are rarely a suffix by chance, so they are split from unseen modifiers too."""

    @classmethod
    def from_word_counts(
        cls, language: str, word_counts: Mapping[str, int], max_word_count: int = 200_000
    ) -> Self:
        counts: Counter[str] = Counter()
        capitalized_counts: Counter[str] = Counter()
        for word, count in word_counts.items():
            if word.isalpha() and len(word) >= MIN_PART_LENGTH and not word.isupper():
                counts[word.lower()] += count
                capitalized_counts[word.lower()] += count * word[0].isupper()
        top_counts = dict(
            sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:max_word_count]
        )
        nouns = frozenset(
            word
            for word in top_counts
            if capitalized_counts[word] >= MIN_NOUN_CAPITALIZED_FRACTION * top_counts[word]
        )
        splitter = cls(language, top_counts, nouns)
        splitter.reliable_heads = splitter._find_reliable_heads()
        return splitter

    def split_word(self, word: str) -> list[str]:
        """Split `word` into substrings. A linking element stays with the preceding part."""
        lowercased = word.lower()
        if (
            not 7 <= len(word) <= MAX_WORD_LENGTH
            or len(lowercased) != len(word)
            or not word.isalpha()
        ):
            return [word]
        score, split_index = max(self._score_splits(lowercased), default=(0.0, 0))
        forms = [
            lowercased,
            *(lowercased.removesuffix(ending) for ending in self.grammar.inflections),
        ]
        if score <= max(self.word_counts.get(form, 0) for form in forms):
            return [word]
        return self.split_word(word[:split_index]) + self.split_word(word[split_index:])

    @cached_property
    def grammar(self) -> CompoundGrammar:
        return COMPOUND_GRAMMARS.get(self.language, CompoundGrammar())

    def _score_splits(self, word: str) -> Iterator[tuple[float, int]]:
        """Yield (score, split index) for each candidate split of `word` into modifier and head."""
        for split_index in range(MIN_PART_LENGTH, len(word) - MIN_PART_LENGTH + 1):
            modifier, head = word[:split_index], word[split_index:]
            if modifier_count := self._get_modifier_count(modifier):
                # An unseen head may itself be a compound, which is weaker evidence.
                head_splits = self._score_splits(head) if split_index >= 5 and len(head) > 8 else ()
                head_count = self._get_head_count(head) or max(head_splits, default=(0, 0))[0] / 10
                yield math.sqrt(modifier_count * head_count), split_index
            elif (
                split_index >= 5
                and head in self.reliable_heads
                and not self._ends_with_prefix(modifier)
            ):
                yield UNSEEN_PART_SCORE + len(head) / 1000, split_index

    def _ends_with_prefix(self, part: str) -> bool:
        """Return whether the unseen modifier `part` ends with a prefix that belongs to the head."""
        return (
            part.endswith(("über", "unter", "ver", "vor", "over", "onder"))
            or part in self.grammar.affixes
        )

    def _find_reliable_heads(self) -> frozenset[str]:
        suffix_counts: Counter[str] = Counter()
        compound_counts: Counter[str] = Counter()
        for word in self.word_counts:
            for split_index in range(5, min(len(word), MAX_WORD_LENGTH) - 3):
                if self._get_word_count(word[split_index:], require_noun=True):
                    suffix_counts[word[split_index:]] += 1
                    compound_counts[word[split_index:]] += (
                        self._get_modifier_count(word[:split_index]) > 0
                    )
        return frozenset(
            head
            for head, count in compound_counts.items()
            if count >= 2 and count >= MIN_HEAD_COMPOUND_FRACTION * suffix_counts[head]
        )

    def _get_head_count(self, part: str) -> float:
        if part in self.grammar.affixes:
            return 0
        stems = [
            part[: -len(ending)] for ending in self.grammar.inflections if part.endswith(ending)
        ]
        stem_counts = (
            self._get_word_count(stem, require_noun=len(stem) < 7) / 2
            for stem in stems
            if len(stem) > 3
        )
        return max([self._get_word_count(part, require_noun=len(part) < 7), *stem_counts])

    def _get_modifier_count(self, part: str) -> float:
        if part in self.grammar.affixes:
            return 0
        stems = [
            part[: -len(element)]
            for element in self.grammar.linking_elements
            if part.endswith(element)
        ]
        linked_counts = [
            self._get_word_count(stem, require_noun=True)
            for stem in stems
            if len(stem) > MIN_PART_LENGTH
        ]
        elided_counts = [
            self._get_word_count(part + ending) for ending in self.grammar.elisions if len(part) > 3
        ]
        # A linked or elided form is weaker evidence than the unchanged word.
        return max(
            [
                self._get_word_count(part, require_noun=len(part) < 4),
                *(count / 2 for count in linked_counts + elided_counts),
            ]
        )

    def _get_word_count(self, word: str, require_noun: bool = False) -> int:
        """Return the count of `word`, or 0 if it cannot be a compound part.

        Short words occur inside other words by chance, so they need a higher minimum count.
        """
        count = self.word_counts.get(word, 0)
        is_rare = count < {3: 50, 4: 10}.get(len(word), 2)
        is_non_noun = require_noun and self.grammar.capitalizes_nouns and word not in self.nouns
        return 0 if is_rare or is_non_noun or word in self.grammar.affixes else count
