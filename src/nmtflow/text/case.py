"""Letter case as a word feature or as inline marks (Crego et al., 2016, section 4.2)."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from functools import cache, partial
from itertools import compress, count, filterfalse

from nmtflow.text import locale_data
from nmtflow.text.special_tokens import JOINER, format_special_token, is_special_token
from nmtflow.text.word_cache import WordCache


class Case(IntEnum):
    NONE = 0
    """The token has no cased letters, or lowercasing it is irreversible. It stays unchanged."""
    LOWER = 1
    CAPITALIZED = 2
    UPPER = 3


MARK_BY_CASE = {
    Case.LOWER: format_special_token("L"),
    Case.CAPITALIZED: format_special_token("C"),
    Case.UPPER: format_special_token("U"),
}
CASE_BY_MARK = {mark: case for case, mark in MARK_BY_CASE.items()}
MIN_TRUECASE_COUNT = 3
"""The minimum count of a cased form for it to enter the truecase table."""


class CaseRules:
    """Converts tokens to and from lowercase."""

    def __init__(self, language: str | None) -> None:
        """With `language` None, use Unicode's default mappings instead of a language's."""
        self.language = language
        self._to_lowercase: Callable[[str], str] = str.lower
        self._to_uppercase: Callable[[str], str] = str.upper
        self._capitalize: Callable[[str], str] = lambda word: word[:1].upper() + word[1:]
        if language:
            self._to_lowercase = partial(locale_data.convert_to_lowercase, language)
            self._to_uppercase = partial(locale_data.convert_to_uppercase, language)
            self._capitalize = partial(locale_data.capitalize_first_letter, language)
        self.split_case = WordCache(self._split_case_uncached).__getitem__
        """Return (lowercased token, case), such that `apply_case` restores the token."""

    def apply_case(self, word: str, case: int) -> str:
        if case < Case.CAPITALIZED or not _has_case(word):
            return word
        if case == Case.UPPER:
            return self._to_uppercase(word)
        start = word.startswith(JOINER)
        return word[:start] + self._capitalize(word[start:])

    def _split_case_uncached(self, token: str) -> tuple[str, Case]:
        lowercased = token if token.islower() else self._to_lowercase(token)
        if _has_case(lowercased):
            for case in MARK_BY_CASE:
                if self.apply_case(lowercased, case) == token:
                    return lowercased, case
        return token, Case.NONE


def _has_case(token: str) -> bool:
    return token.islower() and token.lstrip(JOINER)[0].isalpha()


get_case_rules = cache(CaseRules)
split_case, apply_case = get_case_rules(None).split_case, get_case_rules(None).apply_case


def learn_truecase_table(token_counts: Mapping[str, int], rules: CaseRules) -> dict[str, Case]:
    """Return the most frequent case of each word for which that is not lowercase.

    `token_counts` must exclude sentence-initial tokens.
    """
    form_counts: Counter[tuple[str, Case]] = Counter()
    for token, token_count in token_counts.items():
        form_counts[rules.split_case(token)] += token_count
    truecase_table: dict[str, Case] = {}
    for word, case in sorted(form_counts, key=lambda form: (-form_counts[form], form)):
        if form_counts[word, case] >= MIN_TRUECASE_COUNT:
            truecase_table.setdefault(word, case)
    return {word: case for word, case in truecase_table.items() if case >= Case.CAPITALIZED}


class Truecaser:
    """Predicts the case of each word, so that only mispredicted words need a case mark.

    With a mark on every noun, German sequences would be a third longer.
    """

    def __init__(self, truecase_table: Mapping[str, Case], rules: CaseRules) -> None:
        self.truecase_table = truecase_table
        self.rules = rules
        self._get_default_form = WordCache[str, str](
            lambda word: rules.apply_case(word, self.get_default_case(word))
        ).__getitem__

    def predict_cases(self, words: Sequence[str]) -> list[Case]:
        """Return the predicted case of each of the lowercased `words`."""
        cases = list(map(self.get_default_case, words))
        for index, case in self.iter_contextual_cases(words):
            cases[index] = case
        return cases

    def iter_contextual_cases(self, tokens: Sequence[str]) -> Iterator[tuple[int, Case]]:
        """Yield (index, predicted case) where a token starts the sentence or continues a word.

        A later item for the same index replaces an earlier one.
        """
        split_case = self.rules.split_case
        for index, token in enumerate(tokens):
            word = split_case(token)[0]
            if split_case(word)[1] is Case.LOWER and word not in self.truecase_table:
                yield index, Case.CAPITALIZED
            if word[0].isalnum() or is_special_token(word):
                break
        for index in compress(range(1, len(tokens)), map(_is_word_prefix, tokens)):
            yield index, min(split_case(tokens[index])[1], Case.LOWER)

    def restore_case(self, marked_tokens: Sequence[str]) -> list[str]:
        """Return cased tokens from `marked_tokens`, which are lowercased words and case marks."""
        apply_case = self.rules.apply_case
        words = list(filterfalse(CASE_BY_MARK.__contains__, marked_tokens))
        cased_words = list(map(self._get_default_form, words))
        for index, case in self.iter_contextual_cases(words):
            cased_words[index] = apply_case(words[index], case)
        if len(words) < len(marked_tokens):
            mark_indices = compress(count(), map(CASE_BY_MARK.__contains__, marked_tokens))
            for mark_count, mark_index in enumerate(mark_indices):
                if (index := mark_index - mark_count) < len(words):
                    case = CASE_BY_MARK[marked_tokens[mark_index]]
                    cased_words[index] = apply_case(words[index], case)
        return cased_words

    def get_default_case(self, word: str) -> Case:
        """Return the case of `word` inside a sentence, unless it continues a compound."""
        case = self.rules.split_case(word)[1]
        return self.truecase_table.get(word, case) if case is Case.LOWER else case


_is_word_prefix = WordCache[str, bool](
    lambda word: word[-1] == JOINER and word[0].isalpha()
).__getitem__


def insert_case_marks(tokenized_line: str) -> str:
    """Lowercase `tokenized_line`, with a case mark before each token that had capitals.

    Unlike `Truecaser`, this needs no training.
    """
    return (
        tokenized_line
        if tokenized_line.islower()
        else " ".join(map(_mark_token_cached, tokenized_line.split(" ")))
    )


def apply_case_marks(tokens: Iterable[str]) -> list[str]:
    """Invert `insert_case_marks`."""
    cased_tokens, case = [], Case.NONE
    for token in tokens:
        if token not in CASE_BY_MARK:
            cased_tokens.append(apply_case(token, case))
        case = CASE_BY_MARK.get(token, Case.NONE)
    return cased_tokens


def _mark_token(token: str) -> str:
    word, case = split_case(token)
    return f"{MARK_BY_CASE[case]} {word}" if case >= Case.CAPITALIZED else word


_mark_token_cached = WordCache(_mark_token).__getitem__
