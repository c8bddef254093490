"""The tokenizer and truecaser of one language of a `TextProcessor`."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from nmtflow.config.names import get_base_language
from nmtflow.config.text import LanguageConfig
from nmtflow.corpus.annotations import split_features
from nmtflow.text.case import Case, Truecaser, get_case_rules, learn_truecase_table
from nmtflow.text.compounds import COMPOUND_GRAMMARS, CompoundSplitter
from nmtflow.text.delimiters import QuoteStyle, choose_quote_style, iter_quote_styles
from nmtflow.text.markup import BLOCK_END, strip_markup
from nmtflow.text.sentence_splitting import learn_abbreviations
from nmtflow.text.special_tokens import JOINER
from nmtflow.text.tokenizer import Tokenizer


@dataclass
class LanguageProcessor:
    tokenizer: Tokenizer
    truecaser: Truecaser
    feature_count: int = 0
    abbreviations: frozenset[str] = frozenset()
    quote_style: QuoteStyle | None = None
    """The corpus's usual quotation marks, or None if they are not known."""

    @property
    def code(self) -> str:
        return self.tokenizer.language

    def strip_annotations(self, line: str) -> tuple[str, list[tuple[str, ...]]]:
        """Return `line` without tags or word features, and the features of each character."""
        if self.feature_count:
            return split_features(line, self.feature_count)
        return strip_markup(line).text.replace(BLOCK_END, " "), []

    def tokenize_to_string(self, line: str) -> str:
        """Return the tokens of the corpus line `line`, joined by spaces."""
        return self.tokenizer.tokenize_to_string(self.strip_annotations(line)[0])

    @classmethod
    def from_corpus(cls, code: str, config: LanguageConfig, lines: Iterable[str]) -> Self:
        case_rules = get_case_rules(code)
        language = cls(Tokenizer(code, config.scheme), Truecaser({}, case_rules), config.features)
        chunk_counts: Counter[str] = Counter()
        final_chunk_counts: Counter[str] = Counter()
        quote_style_counts: Counter[QuoteStyle] = Counter()
        for line in lines:
            text = language.strip_annotations(line)[0]
            # Skip the sentence-initial word, whose case is uninformative.
            if chunks := text.split(" ")[1:]:
                chunk_counts.update(chunks)
                final_chunk_counts[chunks[-1]] += 1
            for style in iter_quote_styles(text):
                quote_style_counts[style] += 1
        language.abbreviations = learn_abbreviations(chunk_counts, final_chunk_counts)
        language.quote_style = choose_quote_style(quote_style_counts)
        base_language = get_base_language(code)
        splits_compounds = (
            base_language in COMPOUND_GRAMMARS if config.compounds is None else config.compounds
        )
        if splits_compounds:
            word_counts: Counter[str] = Counter()
            for token, count in language._count_tokens(chunk_counts).items():
                word_counts[token.strip(JOINER)] += count
            language.tokenizer = Tokenizer(
                code, config.scheme, CompoundSplitter.from_word_counts(base_language, word_counts)
            )
        token_counts = language._count_tokens(chunk_counts, skip_continuations=True)
        language.truecaser = Truecaser(learn_truecase_table(token_counts, case_rules), case_rules)
        return language

    def to_json(self) -> dict[str, Any]:
        splitter = self.tokenizer.compound_splitter
        return {
            "code": self.code,
            "base_language": self.tokenizer.base_language,
            "scheme": self.tokenizer.scheme,
            "features": self.feature_count,
            "usual_case": {
                word: case.name[0] for word, case in self.truecaser.truecase_table.items()
            },
            "case_language": self.truecaser.rules.language,
            "abbreviations": sorted(self.abbreviations),
            "quote_style": self.quote_style,
            "compounds": splitter
            and [splitter.word_counts, sorted(splitter.nouns), sorted(splitter.reliable_heads)],
        }

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        code, splitter_fields = content["code"], content["compounds"]
        # A model without `base_language` was trained with no rules for a code such as `deu`.
        base_language = content.get("base_language") or re.split("[-_]", code.lower())[0]
        splitter = splitter_fields and CompoundSplitter(
            base_language, splitter_fields[0], *map(frozenset, splitter_fields[1:])
        )
        case_by_initial = {case.name[0]: case for case in Case}
        truecase_table = {
            word: case_by_initial[initial] for word, initial in content["usual_case"].items()
        }
        return cls(
            Tokenizer(code, content["scheme"], splitter, base_language),
            # A model that was trained without language-specific casing must not use it.
            Truecaser(truecase_table, get_case_rules(content.get("case_language"))),
            content["features"],
            frozenset(content.get("abbreviations", ())),
            (quotes[0], quotes[1]) if (quotes := content.get("quote_style")) else None,
        )

    def _count_tokens(
        self, chunk_counts: Counter[str], skip_continuations: bool = False
    ) -> Counter[str]:
        """Return token counts. `skip_continuations` omits the non-initial tokens of a word."""
        token_counts: Counter[str] = Counter()
        for chunk, count in chunk_counts.items():
            is_continuation = False
            for token in self.tokenizer(chunk):
                if not (is_continuation and skip_continuations):
                    token_counts[token] += count
                is_continuation = token[0].isalpha() and token.endswith(JOINER)
        return token_counts
