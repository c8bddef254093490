"""One line to translate: its preprocessing into segments, and the assembly of its translation."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from nmtflow.config.names import is_unspaced
from nmtflow.corpus.annotations import split_features
from nmtflow.corpus.normalize import normalize_text
from nmtflow.text.aligned_text import (
    ENTITY_CONFIDENCE,
    AlignedText,
    AlignedWord,
    Span,
    concatenate_texts,
    trim_span,
)
from nmtflow.text.case import Case
from nmtflow.text.delimiters import balance_delimiters, has_delimiters
from nmtflow.text.entities.glossary import Glossary
from nmtflow.text.entities.separators import separate_digit_groups
from nmtflow.text.locale_data import capitalize_first_letter
from nmtflow.text.politeness import POLITENESS_TOKENS, Politeness
from nmtflow.text.postprocessing import Hypothesis, render_hypothesis
from nmtflow.text.preprocessing import Segment, Segmenter
from nmtflow.text.processor import SOURCE, TARGET, TextProcessor
from nmtflow.text.sentence_splitting import iter_sentence_spans
from nmtflow.text.source_line import SourceLine
from nmtflow.text.symbols import remove_added_period

# In an ICU message, an apostrophe before a brace or # would quote it.
_QUOTING_APOSTROPHE = re.compile("'(?=[{}#]|$)")
_FIRST_WORD = re.compile(r"\w+")


@dataclass(frozen=True)
class TranslationOptions:
    glossaries: Sequence[Glossary] = ()
    politeness: Politeness = "neutral"
    split_sentences: bool = True


class LineRequest:
    def __init__(
        self, text_processor: TextProcessor, line: str, options: TranslationOptions, max_length: int
    ) -> None:
        self.text_processor = text_processor
        self.line = line
        self.options = options
        self._max_length = max_length
        language = text_processor.languages[SOURCE]
        features: list[tuple[str, ...]] = []
        if language.feature_count:
            text, features = split_features(normalize_text(line), language.feature_count)
            self.source = SourceLine(text)
        else:
            self.source = SourceLine.parse_line(line, text_processor.recognizer)
        segmenter = Segmenter(text_processor, self.source, features, options.glossaries, max_length)
        control_tokens = (
            [POLITENESS_TOKENS[options.politeness]]
            if options.politeness in POLITENESS_TOKENS
            else []
        )
        self.segments = [
            segment
            for span in iter_sentence_spans(
                self.source.get_masked_text(),
                language.code,
                options.split_sentences,
                text_processor.sentence_lexicon,
            )
            for segment in segmenter.iter_segments(span, control_tokens)
        ]

    def copy_without_glossaries(self) -> "LineRequest | None":
        """Return this request without glossaries, or None if no glossary term matched."""
        if not self.options.glossaries or not any(segment.terms for segment in self.segments):
            return None
        return LineRequest(
            self.text_processor, self.line, replace(self.options, glossaries=()), self._max_length
        )

    def contains_all_terms(self, translation: str) -> bool:
        expected_counts = Counter(term for segment in self.segments for term in segment.terms)
        return all(
            self.text_processor.count_term(term, translation) >= count
            for term, count in expected_counts.items()
        )

    def needs_alignment(self) -> bool:
        """Return whether unknown words, tags, delimiters or symbols require a word alignment."""
        return self._needs_alignment

    @cached_property
    def _needs_alignment(self) -> bool:
        return (
            self.text_processor.has_unknown_words
            or self.source.has_elements
            or has_delimiters(self.source.text)
            or any(segment.symbol_spans for segment in self.segments)
        )

    def assemble_translation(self, hypotheses: Sequence[Hypothesis | None]) -> AlignedText:
        """Return the translated line. `hypotheses` has one item per segment; None copies it."""
        source, offset = self.source.text, 0
        parts: list[AlignedText] = []
        for segment, hypothesis in zip(self.segments, hypotheses, strict=True):
            if offset or segment.span[0]:
                parts.append(self._copy_gap((offset, segment.span[0]), bool(parts)))
            parts.append(self._render_segment(segment, hypothesis))
            offset = segment.span[1]
        if offset < len(source):
            parts.append(self._copy_gap((offset, len(source)), False))
        translation = concatenate_texts(parts)
        if any(hypotheses) and len(hypotheses) > 1:
            # Balance quotations that span several sentences.
            translation = self._balance_delimiters((0, len(source)), translation)
        return self.source.restore_translation(translation)

    def _render_segment(self, segment: Segment, hypothesis: Hypothesis | None) -> AlignedText:
        source = self.source.text
        translation = render_hypothesis(self.text_processor, source, segment, hypothesis)
        if not hypothesis:
            return translation
        translation = separate_digit_groups(self._balance_delimiters(segment.span, translation))
        if not any(map(str.isalnum, translation.text)):
            # The model wrote only punctuation, although the source has a word.
            return render_hypothesis(self.text_processor, source, segment, None)
        translation = self._match_initial_case(segment, translation)
        if self.source.is_message:
            translation = remove_added_period(source[slice(*segment.span)], translation)
            translation = self._lowercase_continuation(segment, translation)
            return translation._replace(text=_QUOTING_APOSTROPHE.sub("’", translation.text))
        return translation

    def _match_initial_case(self, segment: Segment, translation: AlignedText) -> AlignedText:
        """Capitalize `translation` if its source is capitalized only because it starts there.

        Models tend to lowercase short labels, which resemble their training phrases.
        """
        if not translation.text[0].islower() or not self.source.text[segment.span[0]].isupper():
            return translation
        source, target = self.text_processor.languages
        word, case = source.truecaser.rules.split_case(segment.tokens[0])
        starts_with_entity = any(
            map(translation.text.startswith, segment.placeholder_values.values())
        )
        if starts_with_entity or case < Case.CAPITALIZED or word in source.truecaser.truecase_table:
            return translation
        prefix = translation.text[:2]
        capitalized = capitalize_first_letter(target.code, prefix)
        if len(capitalized) != len(prefix) or not prefix.islower():
            return translation
        return translation._replace(text=capitalized + translation.text[2:])

    def _lowercase_continuation(self, segment: Segment, translation: AlignedText) -> AlignedText:
        """Remove a sentence-initial capital from `translation` if its source has none."""
        match = _FIRST_WORD.match(translation.text)
        if not match or not self.source.text[segment.span[0]].islower():
            return translation
        truecaser = self.text_processor.languages[TARGET].truecaser
        word, case = truecaser.rules.split_case(match[0])
        if (
            case is not Case.CAPITALIZED
            or word in truecaser.truecase_table
            or match[0] in self.source.text[slice(*segment.span)]
            or any(map(translation.text.startswith, segment.placeholder_values.values()))
            or len(word) != match.end()
        ):
            return translation
        return translation._replace(text=word + translation.text[len(word) :])

    def _balance_delimiters(self, span: Span, translation: AlignedText) -> AlignedText:
        language, style = (
            self.text_processor.languages[TARGET].code,
            self.text_processor.quote_style,
        )
        return balance_delimiters(self.source.text, span, translation, language, style)

    def _copy_gap(self, span: Span, is_between_sentences: bool) -> AlignedText:
        """Return the whitespace and syntax at `span`, which no segment covers."""
        gap = self.source.text[slice(*span)]
        start, end = trim_span(self.source.text, span)
        if start == end:
            return AlignedText(
                self._get_sentence_separator(gap) if is_between_sentences else gap, []
            )
        word = AlignedWord((start - span[0], end - span[0]), (start, end), ENTITY_CONFIDENCE)
        return AlignedText(gap, [word])

    def _get_sentence_separator(self, gap: str) -> str:
        """Return the source's `gap`, adjusted if only one language has spaces between sentences."""
        is_source_unspaced, is_target_unspaced = (
            is_unspaced(language.code) for language in self.text_processor.languages
        )
        if is_source_unspaced and not is_target_unspaced:
            return gap or " "
        return "" if is_target_unspaced and not is_source_unspaced and gap == " " else gap
