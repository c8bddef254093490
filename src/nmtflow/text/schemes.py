"""Tokenization schemes. Each splits a chunk (text without spaces) into parts.

The concatenation of the parts always equals the chunk.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache

import regex

from nmtflow.config.names import TokenizationScheme, get_base_language

_DEFAULT_SCHEMES: dict[str, TokenizationScheme] = {
    "zh": "chinese",
    "ar": "arabic",
    "ja": "subwords",
    "ko": "subwords",
}

_UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}ー"
_LETTER = rf"[[\p{{L}}\p{{M}}]--[{_UNSPACED_SCRIPTS}\p{{Hangul}}]]"
_PART = regex.compile(
    rf"""(?V1x)
    (?=\p{{L}}) {_LETTER} (?: (?!(?<=\p{{Ll}})\p{{Lu}}) \u200c? {_LETTER} )*
    | \p{{Nd}}+ | \p{{Han}}+ | \p{{Hiragana}}+ | [\p{{Katakana}}ー]+ | \p{{Hangul}}+
    | (?s:.) \p{{M}}*
    """
)
# The equivalent of _PART for Latin-1 text, using `re`, which is much faster than `regex`.
_match_latin1 = re.compile("[\x00-\xa9«°»À-ÿ’]+").fullmatch
_LATIN1_PART = re.compile("[A-ZÀ-ÖØ-Þ]*[a-zß-öø-ÿ]+|[A-ZÀ-ÖØ-Þ]+|[0-9]+|.", re.DOTALL)
_TWO_HAN_CHARACTERS = regex.compile(r"\p{Han}{2}")
# Without a lexicon, conjunction and preposition clitics are identifiable only before the article.
_PROCLITICS = regex.compile(r"([وف]?)([بك]?)(ال)(\p{Arabic}{3,})|([وف]?)(ل)(ل)(\p{Arabic}{3,})")
_ENCLITIC = regex.compile(r"(\p{Arabic}{3,}?)(هما|ها|هم|هن|كم|نا)")


def resolve_scheme(scheme: TokenizationScheme, language: str) -> TokenizationScheme:
    return (
        _DEFAULT_SCHEMES.get(get_base_language(language), "generic") if scheme == "auto" else scheme
    )


def split_generic(chunk: str) -> list[str]:
    """Split `chunk` into letter sequences, digit sequences and single other characters.

    Also split at a change of script and from lowercase to uppercase (Mc|Donald).
    """
    return _LATIN1_PART.findall(chunk) if _match_latin1(chunk) else _PART.findall(chunk)


def split_chinese(chunk: str) -> list[str]:
    import rjieba

    return [
        word
        for part in split_generic(chunk)
        for word in (rjieba.cut(part) if _TWO_HAN_CHARACTERS.match(part) else [part])
    ]


def split_arabic(chunk: str) -> list[str]:
    parts: list[str] = []
    for part in split_generic(chunk):
        match = _PROCLITICS.fullmatch(part) or _ENCLITIC.fullmatch(part)
        parts += filter(None, match.groups()) if match else [part]
    return parts


SPLITTER_BY_SCHEME: dict[TokenizationScheme, Callable[[str], list[str]]] = {
    "generic": split_generic,
    "subwords": split_generic,
    "chinese": split_chinese,
    "arabic": split_arabic,
}


def split_moses(line: str, base_language: str) -> Iterator[list[str]]:
    """Yield the parts of each chunk. Moses uses adjacent words, so it takes the whole `line`."""
    tokens = _load_moses_tokenizer(base_language)(line)[::-1]
    for chunk in filter(None, line.split(" ")):
        parts, offset = [], 0
        while tokens and (start := chunk.find(tokens[-1], offset)) >= 0:
            end = start + len(tokens.pop())
            # Moses drops control characters and unusual spaces; preserve them.
            parts += [*chunk[offset:start], chunk[start:end]]
            offset = end
        yield parts + split_generic(chunk[offset:])


@cache
def _load_moses_tokenizer(language: str) -> Callable[[str], list[str]]:
    from sacremoses import MosesTokenizer

    tokenizer = MosesTokenizer(language)
    return lambda line: list(tokenizer.tokenize(line, escape=False))
