"""The text processor of a pretrained model, which has a tokenizer of its own."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property

from nmtflow.config.text import DEFAULT_ENTITY_TYPES
from nmtflow.text.alphabet import ExactAlphabet
from nmtflow.text.case import Case, Truecaser, get_case_rules
from nmtflow.text.delimiters import QuoteStyle, infer_quote_style
from nmtflow.text.entities.names import NameRecognizer
from nmtflow.text.entities.recognizer import NAME_TYPES, EntityRecognizer
from nmtflow.text.language import LanguageProcessor
from nmtflow.text.processor import TARGET, EncodedSentence, ProtectedValue, TextProcessor
from nmtflow.text.tokenizer import Tokenizer, detokenize
from nmtflow.text.vocabulary import UNK_ID, WORD_START_MARKER, Vocabulary

MIN_INFLECTED_TERM_LENGTH = 4


class PretrainedTextProcessor(TextProcessor):
    """Handles markup, syntax, sentences and values like any other, but encodes no text.

    Names are left to the model, which translates or copies them better than a recognizer would.
    """

    def __init__(
        self,
        languages: Sequence[str],
        pieces: Iterable[str],
        characters: str,
        split_subwords: Callable[[str], list[str]],
    ) -> None:
        """`pieces` is the model's vocabulary in id order, and `characters` is its alphabet."""
        usual_cases = _infer_usual_cases(languages[0], pieces)
        truecase_table = {word: case for word, case in usual_cases.items() if case != Case.LOWER}
        source, target = (
            LanguageProcessor(Tokenizer(code), Truecaser(table, get_case_rules(code)))
            for code, table in zip(languages, (truecase_table, {}), strict=True)
        )
        names = NameRecognizer(ordinary=frozenset(usual_cases.keys() - truecase_table.keys()))
        entity_types = DEFAULT_ENTITY_TYPES - NAME_TYPES
        recognizer = EntityRecognizer(source.code, target.code, entity_types, names)
        super().__init__((source, target), recognizer, Vocabulary([], 0, None), "kept")
        self._characters, self._split_subwords = characters, split_subwords

    @cached_property
    def source_alphabet(self) -> ExactAlphabet:
        return ExactAlphabet(self._characters)

    @cached_property
    def quote_style(self) -> QuoteStyle:
        return infer_quote_style(self.languages[TARGET].code, self._characters)

    @property
    def has_unknown_words(self) -> bool:
        return False

    def count_term(self, term: str, translation: str) -> int:
        """Count inflected forms and compounds too, which a stand-in for `term` would break."""
        end = r"(?!\w)" if len(term) < MIN_INFLECTED_TERM_LENGTH or not term[-1].islower() else ""
        return len(re.findall(rf"(?<!\w){re.escape(term)}{end}", translation))

    def encode_source(
        self,
        tokens: Sequence[str],
        values: Mapping[str, ProtectedValue],
        features: Sequence[tuple[str, ...]],
        control_tokens: Sequence[str],
    ) -> EncodedSentence:
        """Return `tokens` and `values` for the search. The ids only give the length in subwords."""
        text = detokenize("00" if token in values else token for token in tokens)
        length = len(self._split_subwords(text))
        return EncodedSentence([UNK_ID] * length, [], [], tokens, values)


def _infer_usual_cases(language: str, pieces: Iterable[str]) -> dict[str, Case]:
    """Return the case of each word's first piece. Vocabularies list frequent pieces first."""
    split_case = get_case_rules(language).split_case
    usual_cases: dict[str, Case] = {}
    for piece in pieces:
        if piece.startswith(WORD_START_MARKER) and piece[1:].isalpha():
            word, case = split_case(piece[1:])
            if case in (Case.LOWER, Case.CAPITALIZED, Case.UPPER):
                usual_cases.setdefault(word, case)
    return usual_cases
