"""The characters that a model can read, and the treatment of all others."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import regex

from nmtflow.text.aligned_text import Span, TextEdit

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}"
# Subscripts and exponents belong to their formula (H₂O, x²), but a footnote mark is a symbol.
_UNIT = regex.compile(
    rf"""(?V1x)
    (?<word> (?:[kcm]m|\p{{LC}}) [¹²³⁰⁴-⁻]+
           | \p{{L}} (?: (?<![{_UNSPACED}])
                        [[\p{{L}}\p{{M}}\u200c\u200d₀-₉]--[{_UNSPACED}]] )* )
    | \s | \X"""
)
# A network loses these even if its training data has a few of them.
_PICTOGRAPH = regex.compile(r"(?V1)[[\p{So}\p{Co}\p{Extended_Pictographic}\ufe0f\u20e3]--°]")
_UNCASED_LETTER = regex.compile(r"[\p{Lo}\p{Lm}\p{M}]")
_OPTIONAL_MARK = regex.compile(r"(?<=\p{Lo}[\p{M}\p{Cf}]{0,8})[\p{Mn}\p{Cf}]")
_FOREIGN_WORD_SEPARATOR = regex.compile(r"[\s\p{Pd}\p{Term}'’·・]*")
_DIACRITIC = regex.compile(r"(?<=\p{LC}\p{Mn}*)\p{Mn}")
_LIGATURES = str.maketrans({"œ": "oe", "Œ": "Oe", "æ": "ae", "Æ": "Ae"})
_EQUIVALENT_PUNCTUATION = ["'’‘ʼ‚", '"“”„«»', "-‐‑"]
_EQUIVALENT_DECOMPOSITIONS = (
    "<wide>",
    "<narrow>",
    "<isolated>",
    "<initial>",
    "<medial>",
    "<final>",
)


@dataclass
class UnknownText:
    words: list[Span] = field(default_factory=list)
    """Runs of words with unknown letters. They are copied through placeholders."""
    symbols: list[Span] = field(default_factory=list)
    """Other unknown characters. They are removed, and inserted into the translation."""
    substitutions: list[TextEdit] = field(default_factory=list)
    """Replacements of unknown characters with known equivalents, such as ’ with '."""


class Alphabet:
    def __init__(self, vocabulary_text: str, source_text: str) -> None:
        """`source_text` has the lowercased characters of the training source; it may be empty.

        A joint vocabulary also has characters that only the target side used. Uncased scripts can
        have more letters than the vocabulary, and the model has learned those as bytes.
        """
        vocabulary_characters = set(vocabulary_text.lower())
        characters = {
            character
            for character in set(source_text) or vocabulary_characters
            if (character in vocabulary_characters or _UNCASED_LETTER.match(character))
            and not _PICTOGRAPH.match(character)
        }
        characters |= {"İ"} if "i" in characters else set()
        self.characters = frozenset([*characters, *"".join(characters).upper(), *" 0123456789"])

    def find_unknown_text(self, text: str, excluded_spans: Sequence[Span] = ()) -> UnknownText:
        """Classify the unknown characters of `text` outside of the sorted `excluded_spans`."""
        unknown = UnknownText()
        for match in _iter_units(text, excluded_spans):
            if self.characters.issuperset(match[0]):
                continue
            start, end = match.span()
            equivalent = self._find_equivalent(match[0])
            if self.characters.issuperset(equivalent):
                unknown.substitutions.append((start, end, equivalent))
            elif not match["word"]:
                unknown.symbols.append((start, end))
            elif unknown.words and _FOREIGN_WORD_SEPARATOR.fullmatch(
                text, unknown.words[-1][1], start
            ):
                previous_start, previous_end = unknown.words.pop()
                unknown.words.append((previous_start, end))
                for items in (unknown.symbols, unknown.substitutions):
                    while items and items[-1][0] >= previous_end:
                        items.pop()
            else:
                unknown.words.append((start, end))
        return unknown

    def _find_equivalent(self, unit: str) -> str:
        """Return `unit` without optional vowel marks and with equivalents of unknown characters."""
        unit = _OPTIONAL_MARK.sub(lambda match: match[0] * (match[0] in self.characters), unit)
        return "".join(
            next(filter(self.characters.issuperset, _iter_equivalents(character)), character)
            for character in unit
        )


class ExactAlphabet(Alphabet):
    """The alphabet of a case-sensitive vocabulary, which may have à but not À."""

    def __init__(self, characters: str) -> None:
        self.characters = frozenset(" " + _PICTOGRAPH.sub("", characters))

    def approximate_text(self, text: str) -> str:
        """Replace unknown characters with equivalents, or with letters without diacritics."""
        if self.characters.issuperset(text):
            return text
        return "".join(map(self._approximate_character, text))

    def _approximate_character(self, character: str) -> str:
        letters = unicodedata.normalize("NFKD", character.translate(_LIGATURES))
        candidates = *_iter_equivalents(character), _DIACRITIC.sub("", letters)
        return next(filter(self.characters.issuperset, candidates), character)


def _iter_equivalents(character: str) -> Iterator[str]:
    yield character
    if character.isspace():
        yield " "
    for punctuation in _EQUIVALENT_PUNCTUATION:
        if character in punctuation:
            yield from punctuation
    # NFKC would also change the value of ², ½ and ™.
    decomposition = unicodedata.decomposition(character)
    if decomposition.startswith(_EQUIVALENT_DECOMPOSITIONS) or (
        decomposition.startswith("<compat>") and character.isalpha()
    ):
        yield unicodedata.normalize("NFKC", character)


def _iter_units(text: str, excluded_spans: Iterable[Span]) -> Iterator[regex.Match[str]]:
    """Yield the words and other grapheme clusters of `text` outside of `excluded_spans`."""
    offset = 0
    for start, end in [*excluded_spans, (len(text), len(text))]:
        yield from _UNIT.finditer(text, offset, start)
        offset = end
