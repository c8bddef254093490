"""Quote and bracket balancing, and the target quote style (Crego et al., 2016, section 6.3)."""

import re
from collections import Counter
from collections.abc import Iterator

from nmtflow.config.names import get_base_language, is_unspaced
from nmtflow.text.aligned_text import (
    ENTITY_CONFIDENCE,
    AlignedText,
    Span,
    TextEdit,
    resolve_overlaps,
)
from nmtflow.text.locale_data import get_quotation_marks
from nmtflow.text.projection import Projector

QuoteStyle = tuple[str, str]
"""The opening and the closing double quotation mark, with any inner space."""

MIN_QUOTE_STYLE_COUNT = 10
_QUOTE = re.compile(r'["“”„«»「」]')
_PARENTHESIS = re.compile(r"[()（）]")
_BRACKET = re.compile(r"[\[\]]")
_DELIMITER = re.compile(f"{_QUOTE.pattern}|{_PARENTHESIS.pattern}|{_BRACKET.pattern}")


def iter_quote_styles(text: str) -> Iterator[QuoteStyle]:
    """Yield the style of each quotation in `text`."""
    if _QUOTE.search(text):
        positions = [match.start() for match in _QUOTE.finditer(text)]
        for opening, closing in _match_pairs(text, positions) or ():
            # A space inside straight quotes comes from a tokenizer.
            space = (
                text[opening + 1] if text[opening + 1].isspace() and text[opening] == "«" else ""
            )
            yield text[opening] + space, space + text[closing]


def choose_quote_style(style_counts: Counter[QuoteStyle]) -> QuoteStyle | None:
    """Return the most frequent style of a corpus, or None if it has too few quotations."""
    if style_counts.total() < MIN_QUOTE_STYLE_COUNT:
        return None
    return style_counts.most_common(1)[0][0]


def infer_quote_style(language: str, vocabulary_text: str) -> QuoteStyle:
    """Return the first usual style whose marks are in `vocabulary_text`, or else CLDR's."""
    styles = [style for style in get_quotation_marks(language) if _QUOTE.match(style[0])]
    styles += [("“", "”"), ("«", "»"), ('"', '"')]
    opening, closing = next(
        (style for style in styles if all(mark in vocabulary_text for mark in style)), styles[0]
    )
    # CLDR does not record the space inside French guillemets.
    space = "\u00a0" * (opening == "«" and get_base_language(language) == "fr")
    return opening + space, space + closing


def find_inch_marks(text: str) -> list[Span]:
    """Return the spans of the double quotes that follow a digit and close no quotation."""
    if '"' not in text and "”" not in text:
        return []
    positions = [match.start() for match in _QUOTE.finditer(text)]
    inch_marks, is_open = [], False
    for position, next_position in zip(positions, [*positions[1:], None], strict=True):
        follows_number = text[position] in '"”' and text[position - 1 : position].isnumeric()
        # In `"a 65" screen"`, the next quote closes the quotation.
        is_closed_later = next_position and not (
            text[next_position - 1] in " (["
            or text[next_position + 1 : next_position + 2].isalpha()
        )
        if follows_number and (not is_open or is_closed_later):
            inch_marks.append((position, position + 1))
        else:
            is_open = not is_open
    return inch_marks


def balance_delimiters(
    source: str, span: Span, translation: AlignedText, language: str, quote_style: QuoteStyle
) -> AlignedText:
    """Repair the delimiters in `translation` if they are balanced in `span` of `source`."""
    if not has_delimiters(source[slice(*span)]) and not has_delimiters(translation.text):
        return translation
    # Delimiters inside entities, such as a bracket in a URL, are excluded from pairing.
    entity_words = [word for word in translation.words if word.confidence == ENTITY_CONFIDENCE]
    protected_source = {position for word in entity_words for position in range(*word.source_span)}
    protected_target = {position for word in entity_words for position in range(*word.target_span)}
    base_code = get_base_language(language)
    parentheses = ("（", "）") if is_unspaced(base_code) else ("(", ")")
    edits: list[TextEdit] = []
    for pattern, style in (
        (_QUOTE, quote_style),
        (_PARENTHESIS, parentheses),
        (_BRACKET, ("[", "]")),
    ):
        target_positions = [match.start() for match in pattern.finditer(translation.text)]
        target_positions = [
            position for position in target_positions if position not in protected_target
        ]
        source_positions = [match.start() for match in pattern.finditer(source, *span)]
        source_positions = [
            position for position in source_positions if position not in protected_source
        ]
        source_pairs = (
            _match_pairs(source, source_positions) if target_positions or source_positions else None
        )
        if source_pairs is None:
            continue
        target_pairs = _match_pairs(translation.text, target_positions)
        if target_pairs is None or len(target_pairs) < len(source_pairs):
            edits += [_build_deletion(translation.text, position) for position in target_positions]
            edits += _build_insertions(source_pairs, translation, style, set(target_positions))
        elif pattern is _QUOTE:
            edits += _build_restyling_edits(
                translation.text, target_pairs, style, not is_unspaced(base_code)
            )
    return translation.copy_with_edits(resolve_overlaps(edits))


def has_delimiters(text: str) -> bool:
    """Return whether `text` has a delimiter, whose repair may need the word alignment."""
    return bool(_DELIMITER.search(text))


def _match_pairs(text: str, positions: list[int]) -> list[Span] | None:
    """Return (opening, closing) pairs of `positions`, or None if they are unbalanced."""
    pairs = []
    stack: list[int] = []
    for position in positions:
        char = text[position]
        if char in "(（[" or (char not in ")）]" and not stack):
            stack.append(position)
        elif stack:
            pairs.append((stack.pop(), position))
        else:
            return None
    return None if stack else pairs


def _build_deletion(text: str, position: int) -> TextEdit:
    """Return the edit that deletes the delimiter at `position` and any space made redundant."""
    is_standalone = (
        not text[position - 1 : position].strip() and text[position + 1 : position + 2].isspace()
    )
    is_trailing = position == len(text) - 1 and text[position - 1 : position].isspace()
    # 22»0 must not become 220.
    is_between_digits = (
        text[position - 1 : position].isdigit() and text[position + 1 : position + 2].isdigit()
    )
    return position - is_trailing, position + 1 + is_standalone, ", " * is_between_digits


def _build_insertions(
    source_pairs: list[Span],
    translation: AlignedText,
    style: tuple[str, str],
    deleted_positions: set[int],
) -> list[TextEdit]:
    """Return edits that insert `style` around the words aligned to each of `source_pairs`."""
    words = [
        word
        for word in translation.merge_compound_parts()
        if word.target_span[0] not in deleted_positions
    ]
    words = [word for word in words if translation.text[slice(*word.target_span)].strip()]
    edits: list[TextEdit] = []
    projector, unrestricted_projector = Projector(words), Projector(words)
    for opening, closing in source_pairs:
        span = opening + 1, closing
        if word_range := projector.project_span(span) or unrestricted_projector.project_span(span):
            projector.reserve_range(*word_range)
            start, end = (
                words[word_range[0]].target_span[0],
                words[word_range[1] - 1].target_span[1],
            )
            edits += [(start, start, style[0]), (end, end, style[1])]
    return edits


def _is_cased_letter(char: str) -> bool:
    return char.lower() != char.upper()


def _build_restyling_edits(
    text: str, pairs: list[Span], style: tuple[str, str], uses_spaces: bool
) -> list[TextEdit]:
    edits = []
    for opening, closing in pairs:
        quoted_text = text[opening + 1 : closing]
        leading_space_count = len(quoted_text) - len(quoted_text.lstrip())
        trailing_space_count = len(quoted_text.lstrip()) - len(quoted_text.strip())
        space_before = " " * (uses_spaces and text[opening - 1 : opening].isalnum())
        space_after = " " * (uses_spaces and _is_cased_letter(text[closing + 1 : closing + 2]))
        edits.append((opening, opening + 1 + leading_space_count, space_before + style[0]))
        edits.append((closing - trailing_space_count, closing + 1, style[1] + space_after))
    return edits
