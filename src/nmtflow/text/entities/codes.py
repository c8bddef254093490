"""Recognition of the entities that are copied in every language: addresses and codes."""

import re
from collections.abc import Iterator

import regex

from nmtflow.corpus.annotations import URL_PATTERN
from nmtflow.text.entities.entity import Entity
from nmtflow.text.entities.locales import LEFT_BOUNDARY, RIGHT_BOUNDARY

# `regex` takes quadratic time to backtrack through a long run of labels; `re` does not.
_EMAIL = re.compile(r"(?<![\w.+-])[A-Za-z0-9_][A-Za-z0-9_.+-]*@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+")
_DOMAIN = re.compile(
    r"(?<![\w.@-])(?:[A-Za-z0-9-]+\.)+(?:com|org|net|edu|gov|io|eu|de|fr|uk)\b"
    r"(?:/[!#-'*-;=?-Z_a-z~]*[\w/])?"
)
# The lookarounds exclude percentages: "20%d'entre eux", and "%5,5" in Turkish.
_FORMAT_SPECIFIER = regex.compile(
    r"%(?!(?<=\d ?%)[ds]['’]\w)(?:\d+\$|\(\w+\))?[-+#0]?\d*(?:\.\d+)?l{0,2}[sdifux@](?![a-z])"
    r"|(?<!\d ?)%\d\b(?![.,-]\d)|\{\{ ?[\w.]+ ?\}\}|\$?\{[\w.]*(?:[:!][^{}\s]+)?\}"
)
_SEGMENT = rf"[A-Za-z0-9]++(?:(?=_)|{RIGHT_BOUNDARY})"
_CODE = regex.compile(
    rf"""(?x){LEFT_BOUNDARY}(?:
        [A-Z]{{2}}\d\d(?:\ [A-Z0-9]{{4}}){{2,7}}(?:\ \d{{1,3}})?   # an IBAN in groups
      | \+\d{{1,3}}(?:[ -]?\(?\d{{1,5}}\)?){{2,5}}(?<=[\d ()-]{{8}})(?![.,]\d)  # a telephone number
      | (?:[A-Za-z]++[/-]?)++(?![\d_])(*SKIP)(*FAIL)               # words without a digit
      | (?<run>{_SEGMENT}(?:(?:[_/-]|(?<=\d)[.,:](?=\d)){_SEGMENT})*+)(*SKIP)
    ){RIGHT_BOUNDARY}"""
)
# 20-year-old, 1990s, 3rd and 5km are a number and words; 10-15 and 1.5 are numbers.
_NOT_CODE = regex.compile(
    r"(?:(?:\d++(?:[.,]\d++)*+[A-Za-z]{0,5}|[A-Za-z][a-z]+|[a-z])(?:[-/]|$))++"
)
_TRAILING_WORDS = regex.compile(r"(?r)(?:-\p{Lu}?\p{Ll}{3,})*")
_NUMERIC_CODE = regex.compile(
    r"\d+(?:[/-]\d+){2,}[A-Za-z/]*|\d+[A-Z]{1,2}|\d\d?-[A-Z][a-z]{2}-\d{2,4}"
    r"|(?!\d{1,3}(?:\.\d{3})+$)\d+(?:\.\d+){2,}\w*"
)
_DIGIT = re.compile(r"\d")
_may_have_url = re.compile(r"\.\w|://").search
_may_have_code = re.compile(r"[\d_](?:(?<=[A-Za-z_/+-].)|(?<=_)|[A-Za-z_/-]|[.,:]\d)").search


def find_addresses(line: str) -> Iterator[Entity]:
    """Yield the URLs, email addresses and format specifiers in `line`. They may overlap."""
    may_have_url = _may_have_url(line)
    for entity_type, pattern, is_possible in (
        ("url", URL_PATTERN, may_have_url),
        ("email", _EMAIL, "@" in line),
        ("url", _DOMAIN, may_have_url),
        ("code", _FORMAT_SPECIFIER, "%" in line or "{" in line),
    ):
        for match in pattern.finditer(line) if is_possible else ():
            yield Entity(entity_type, *match.span(), match[0])


def find_codes(line: str) -> Iterator[Entity]:
    """Yield identifiers such as H1N1, max_length, an IBAN or a telephone number."""
    for match in _CODE.finditer(line) if _may_have_code(line) else ():
        trailing_words = _TRAILING_WORDS.match(match[0])
        code = match[0][: trailing_words.start()] if trailing_words else match[0]
        if not match["run"] or is_code(code):
            yield Entity("code", match.start(), match.start() + len(code), code)


def is_code(text: str) -> bool:
    if "_" in text or _NUMERIC_CODE.fullmatch(text):
        return True
    return bool(_DIGIT.search(text)) and not _NOT_CODE.fullmatch(text)
