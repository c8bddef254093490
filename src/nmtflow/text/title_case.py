"""Conversion of a sentence in Title Case to the case in which models are trained."""

import regex

from nmtflow.text.aligned_text import apply_edits
from nmtflow.text.case import Case
from nmtflow.text.lexical_table import STEM_LENGTH
from nmtflow.text.processor import SOURCE, TextProcessor

_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*")
_MINOR_WORD = regex.compile(r"(?<![\p{L}\p{M}'’-])\p{Ll}[\p{Ll}\p{M}]*(?!\p{L})")
_KEEPS_CAPITAL = regex.compile(r"(?<=^\P{L}*|[.!?] )|(?![AI] )\p{Lu}\b(?!['’])")
_CLITIC = regex.compile(r"(?<=\p{L}['’])[A-Z][a-z]?\b")
MAX_MINOR_WORD_FRACTION = 0.6


def undo_title_case(text: str, text_processor: TextProcessor) -> str:
    """Return `text`, with each word in its usual case if `text` is in Title Case.

    The length is unchanged. An unfamiliar word may be a name, and keeps its case.
    """
    chunks = text.split(" ")
    minor_count = sum(map(str.islower, chunks))
    if minor_count > MAX_MINOR_WORD_FRACTION * len(chunks) or text == text.lower():
        return text
    # Style guides leave articles, prepositions and conjunctions in lowercase.
    function_words = text_processor.sentence_lexicon.function_words
    other_count = sum(
        word[:STEM_LENGTH] not in function_words for word in _MINOR_WORD.findall(text)
    )
    truecaser = text_processor.languages[SOURCE].truecaser
    edits, evidence_count = [], 0
    for match in _WORD.finditer(text):
        word, case = truecaser.rules.split_case(match[0])
        if case is not Case.CAPITALIZED or len(word) != len(match[0]):
            continue
        usual_case = truecaser.get_default_case(word)
        if _CLITIC.match(text, match.start()):
            edits.append((*match.span(), word))
        elif usual_case is Case.UPPER and len(word.upper()) == len(word):
            edits.append((*match.span(), truecaser.rules.apply_case(word, usual_case)))
        elif usual_case is Case.LOWER and _is_ordinary_word(word, text_processor):
            keeps_capital = _KEEPS_CAPITAL.match(text, match.start())
            evidence_count += not (keeps_capital and minor_count)
            edits += [] if keeps_capital else [(*match.span(), word)]
    # A few capitalized words among others are more often a name, as in "go to see the Green Book".
    is_title = evidence_count >= max(2, 0.75 * minor_count) + 4 * other_count
    return apply_edits(text, edits) if is_title else text


def _is_ordinary_word(word: str, text_processor: TextProcessor) -> bool:
    """Return whether the training data translates `word`, or a word with the same stem."""
    names = text_processor.recognizer.names
    if word in names.ordinary:
        return True
    if len(word) <= STEM_LENGTH or word.capitalize() in names.copied:
        return False
    return word[:STEM_LENGTH] in text_processor.lexical_table or word[:-1] in names.ordinary
