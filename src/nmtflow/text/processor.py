"""Conversion between tokens and ids, shared by training and translation."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, Self

from nmtflow.config.text import CaseMode
from nmtflow.text import case, politeness
from nmtflow.text.alphabet import Alphabet
from nmtflow.text.delimiters import QuoteStyle, infer_quote_style
from nmtflow.text.entities.entity import Entity
from nmtflow.text.entities.names import NameRecognizer
from nmtflow.text.entities.recognizer import EntityRecognizer
from nmtflow.text.language import LanguageProcessor
from nmtflow.text.lexical_table import LexicalTable
from nmtflow.text.placeholders import list_placeholders
from nmtflow.text.sentence_splitting import SentenceLexicon
from nmtflow.text.special_tokens import format_special_token, unescape_reserved
from nmtflow.text.vocabulary import BASE_SPECIAL_TOKENS, EOS_ID, Vocabulary
from nmtflow.text.word_cache import WordCache
from nmtflow.utils.files import read_json, write_json

SOURCE, TARGET = 0, 1
FUNCTION_WORD_COUNT = 150
CONTINUED_TOKEN = format_special_token("continued")
CONTINUING_TOKEN = format_special_token("continuing")
CONTROL_TOKENS = [*politeness.POLITENESS_TOKENS.values(), CONTINUED_TOKEN, CONTINUING_TOKEN]


def list_special_tokens(entity_types: Sequence[str]) -> list[str]:
    """Return the control tokens, placeholders and case marks, in the order of their ids."""
    return [*CONTROL_TOKENS, *list_placeholders(entity_types), *case.MARK_BY_CASE.values()]


def get_max_output_length(source_length: int) -> int:
    """Return the maximum number of target ids for a source of `source_length` ids."""
    return 2 * source_length + source_length // 2 + 6


class ProtectedValue(NamedTuple):
    """What a placeholder stands for."""

    source_text: str
    target_text: str
    entity: Entity
    is_exact_span: bool
    """False if `source_text` has more than `entity`, because the two share a token."""


class EncodedSentence(NamedTuple):
    ids: list[int]
    """Token ids, ending with EOS_ID."""
    factors: list[list[int]]
    """Factor ids, [factors, len(ids)]: case (if `case_mode` is "feature"), then word features."""
    word_indices: list[int]
    """The index of each id's word; the word count for control tokens and EOS_ID."""
    tokens: Sequence[str] = ()
    """The words and placeholders, for a model that has a tokenizer of its own."""
    values: Mapping[str, ProtectedValue] = {}
    """The value of each placeholder in `tokens`."""


@dataclass
class TextProcessor:
    """The tokenizers, case models, entity recognizer and vocabulary of a translation model."""

    languages: tuple[LanguageProcessor, LanguageProcessor]
    recognizer: EntityRecognizer
    vocabulary: Vocabulary
    case_mode: CaseMode
    feature_values: tuple[list[list[str]], list[list[str]]] = ([], [])
    """The value vocabularies, indexed [side][feature]. Index 0 is the empty value."""
    lexical_table: LexicalTable = field(default_factory=dict)
    trained_special_tokens: frozenset[str] = field(default_factory=frozenset)
    """The placeholders and control tokens that occurred often enough in training to be used."""

    def get_factor_sizes(self, side: int) -> list[int]:
        """Return the vocabulary size of each factor of `side`, in `EncodedSentence` order."""
        sizes = [len(values) for values in self.feature_values[side]]
        return [len(case.Case), *sizes] if self.case_mode == "feature" else sizes

    def has_same_encoding(self, other_processor: "TextProcessor") -> bool:
        """Return whether `other_processor` encodes every token sequence to the same ids."""

        def get_encoding_key(processor: TextProcessor) -> object:
            vocabulary = processor.vocabulary
            return (
                vocabulary.pieces,
                vocabulary.target_size,
                processor.case_mode,
                processor.feature_values,
            )

        return get_encoding_key(self) == get_encoding_key(other_processor)

    @cached_property
    def placeholder_ids(self) -> range:
        return range(
            len(BASE_SPECIAL_TOKENS) + len(CONTROL_TOKENS),
            self.vocabulary.id_by_piece[case.MARK_BY_CASE[case.Case.LOWER]],
        )

    @cached_property
    def source_alphabet(self) -> Alphabet:
        source_words = chain(self.lexical_table, self.recognizer.names.ordinary)
        return Alphabet(self.vocabulary.join_pieces(), unescape_reserved(" ".join(source_words)))

    @cached_property
    def sentence_lexicon(self) -> SentenceLexicon:
        language = self.languages[SOURCE]
        # The lexical table is in descending order of frequency.
        frequent_words = set(islice(self.lexical_table, FUNCTION_WORD_COUNT))
        function_words = frequent_words - language.truecaser.truecase_table.keys()
        return SentenceLexicon(language.abbreviations, function_words)

    @cached_property
    def quote_style(self) -> QuoteStyle:
        """The quotation marks of the target side of the training data."""
        language = self.languages[TARGET]
        target_text = self.vocabulary.join_pieces(self.vocabulary.target_size)
        return language.quote_style or infer_quote_style(language.code, target_text)

    @property
    def has_features(self) -> bool:
        return bool(self.feature_values[TARGET])

    @property
    def has_unknown_words(self) -> bool:
        return not self.vocabulary.subword_model

    @property
    def special_token_count(self) -> int:
        return self.placeholder_ids.stop + len(case.MARK_BY_CASE)

    def count_term(self, term: str, translation: str) -> int:
        """Return how often an unconstrained `translation` has the dictionary's `term` already."""
        return len(re.findall(rf"(?<![\w-]){re.escape(term)}(?!\w)", translation))

    def encode_source(
        self,
        tokens: Sequence[str],
        values: Mapping[str, ProtectedValue],
        features: Sequence[tuple[str, ...]],
        control_tokens: Sequence[str],
    ) -> EncodedSentence:
        """Encode a sentence to translate. A model that reads placeholders needs no `values`."""
        return self.encode_words(SOURCE, tokens, features, control_tokens)

    def encode_words(
        self,
        side: int,
        words: Sequence[str],
        features: Sequence[tuple[str, ...]] = (),
        control_tokens: Sequence[str] = (),
    ) -> EncodedSentence:
        """Encode the `words` and `features` of `side` (SOURCE or TARGET).

        `control_tokens` are appended after the words, so that no word changes its position.
        """
        truecaser = self.languages[side].truecaser
        word_ids = list(map(self._word_encoders[side], words))
        if self.case_mode == "inline":
            for index, predicted in truecaser.iter_contextual_cases(words):
                word_ids[index] = self._encode_word(side, words[index], predicted)
        word_ids.append((*map(self.vocabulary.id_by_piece.__getitem__, control_tokens), EOS_ID))
        word_indices = [index for index, ids in enumerate(word_ids) for _ in ids]
        factors: list[Sequence[int]] = []
        if self.case_mode == "feature":
            factors.append([word_case for _, word_case in map(truecaser.rules.split_case, words)])
        for feature_index, value_ids in enumerate(self._feature_ids[side]):
            factors.append([value_ids.get(values[feature_index], 0) for values in features])
        subword_factors = [list(map([*factor, 0].__getitem__, word_indices)) for factor in factors]
        return EncodedSentence(list(chain.from_iterable(word_ids)), subword_factors, word_indices)

    def decode_words(self, ids: Sequence[int], factors: Sequence[Sequence[int]]) -> list[str]:
        """Return only the words of `decode_ids`, which is faster."""
        if self.case_mode == "feature":
            return self.decode_ids(ids, factors)[0]
        words = self.vocabulary.decode_words(ids)
        truecaser = self.languages[TARGET].truecaser
        return truecaser.restore_case(words) if self.case_mode == "inline" else words

    def decode_ids(
        self, ids: Sequence[int], factors: Sequence[Sequence[int]]
    ) -> tuple[list[str], list[int], list[tuple[str, ...]]]:
        """Return the recased target words, their start indices in `ids`, and their features."""
        words, starts = self.vocabulary.decode_ids(ids)
        if self.case_mode == "inline":
            starts = [
                start
                for start, word in zip(starts, words, strict=True)
                if word not in case.CASE_BY_MARK
            ]
            words = self.languages[TARGET].truecaser.restore_case(words)
        elif self.case_mode == "feature":
            words = [
                self.languages[TARGET].truecaser.rules.apply_case(word, factors[0][start])
                for start, word in zip(starts, words, strict=True)
            ]
            factors = factors[1:]
        if not self.has_features:
            return words, starts, [()] * len(words)
        feature_tables = list(zip(self.feature_values[TARGET], factors, strict=True))
        return (
            words,
            starts,
            [
                tuple(values[factor_ids[start]] for values, factor_ids in feature_tables)
                for start in starts
            ],
        )

    def save_to_directory(self, directory: Path) -> None:
        self.vocabulary.save_to_directory(directory)
        names = self.recognizer.names
        content = {
            "languages": [language.to_json() for language in self.languages],
            "case": self.case_mode,
            "feature_values": self.feature_values,
            "translations": self.lexical_table,
            "learned": sorted(self.trained_special_tokens),
            "entities": list(self.recognizer.entity_types),
            "names": asdict(names) | {"ordinary": sorted(names.ordinary)},
            "name_lists": self.recognizer.name_lists,
            "tagger": self.recognizer.tagger,
        }
        write_json(directory / "text.json", content)

    @classmethod
    def from_directory(cls, directory: Path) -> Self:
        content = read_json(directory / "text.json")
        source, target = map(LanguageProcessor.from_json, content["languages"])
        names = NameRecognizer(
            **content["names"] | {"ordinary": frozenset(content["names"]["ordinary"])}
        )
        recognizer = EntityRecognizer(
            source.code,
            target.code,
            content["entities"],
            names,
            content["name_lists"],
            content["tagger"],
        )
        return cls(
            (source, target),
            recognizer,
            Vocabulary.from_directory(directory),
            content["case"],
            tuple(content["feature_values"]),
            content["translations"],
            frozenset(content["learned"]),
        )

    def _encode_word(
        self, side: int, word: str, predicted_case: case.Case | None = None
    ) -> tuple[int, ...]:
        """Return the ids of `word`, after an inline mark unless it has `predicted_case`."""
        encode_word = self.vocabulary.encode_word
        if self.case_mode == "kept":
            return encode_word(word)
        truecaser = self.languages[side].truecaser
        lowercased, word_case = truecaser.rules.split_case(word)
        if predicted_case is None:
            predicted_case = truecaser.get_default_case(lowercased)
        if self.case_mode == "feature" or word_case in (predicted_case, case.Case.NONE):
            return encode_word(lowercased)
        return encode_word(case.MARK_BY_CASE[word_case]) + encode_word(lowercased)

    @cached_property
    def _word_encoders(self) -> list[Callable[[str], tuple[int, ...]]]:
        return [
            WordCache(partial(self._encode_word, side)).__getitem__ for side in (SOURCE, TARGET)
        ]

    @cached_property
    def _feature_ids(self) -> list[list[dict[str, int]]]:
        return [
            [{value: index for index, value in enumerate(values)} for values in side_values]
            for side_values in self.feature_values
        ]
