"""Language codes, language pair names and tokenization scheme names.

The text commands import this module, so it must not import pydantic, which is slow to load.
"""

import re
from functools import lru_cache
from typing import TYPE_CHECKING, Literal

from nmtflow.utils.errors import UserError

if TYPE_CHECKING:
    from langcodes import Language

TokenizationScheme = Literal["auto", "generic", "moses", "chinese", "arabic", "subwords"]
LANGUAGE_PATTERN = r"[a-z]{2,3}(?:[-_][A-Z][a-z]{3})?(?:[-_](?:[A-Z]{2}|\d{3}))?"
_SCRIPT_BY_MODIFIER = {"latin": "Latn", "cyrillic": "Cyrl", "devanagari": "Deva", "arabic": "Arab"}
"""The scripts that the modifiers of POSIX locale names select, as in `sr@latin`."""
_LEGACY_TAGS = {"zh-chs": "zh-Hans", "zh-cht": "zh-Hant"}


def is_language_pair(name: str) -> bool:
    return bool(re.fullmatch(f"{LANGUAGE_PATTERN}-{LANGUAGE_PATTERN}", name))


def split_language_pair(pair: str) -> tuple[str, str]:
    """Return the source and target language codes of a name such as `en-pt-BR`."""
    match = re.fullmatch(f"({LANGUAGE_PATTERN})-({LANGUAGE_PATTERN})", pair)
    if not match or match[1] == match[2]:
        raise UserError(f"{pair} is not a language pair. Write it like en-de or en-pt-BR.")
    return match[1], match[2]


@lru_cache(4096)
def parse_language_tag(code: str) -> "Language | None":
    """Return the canonical form of a BCP 47 tag or a POSIX locale name, or None if it is malformed.

    The dominant member of a macrolanguage is replaced by the macrolanguage, as `cmn` is by `zh`.
    """
    from langcodes import Language

    locale_name, _, modifier = code.lower().replace("_", "-").partition("@")
    tag = locale_name.partition(".")[0]
    try:
        language = Language.get(_LEGACY_TAGS.get(tag, tag)).prefer_macrolanguage()
    except ValueError:
        return None
    script = _SCRIPT_BY_MODIFIER.get(modifier, language.script)
    return language.update_dict({"script": script}) if language.language else None


@lru_cache(4096)
def get_base_language(code: str) -> str:
    """Return the shortest code of the language: `pt` for pt-BR, PT_br and por."""
    primary_subtag = re.split("[-_@]", code.lower())[0]
    # A two-letter code is the shortest already, which saves the import of langcodes.
    tag = parse_language_tag(primary_subtag) if len(primary_subtag) > 2 else None
    return str(tag.language) if tag else primary_subtag


def get_script(code: str) -> str:
    """Return the ISO 15924 code of the script that `code` names, or else of its likely script."""
    tag = parse_language_tag(code)
    return str(tag.maximize().script) if tag else "Latn"


def check_language_code(code: str, option_name: str) -> None:
    """Raise UserError if `code`, the value of `option_name`, is not a registered language tag."""
    tag = parse_language_tag(code)
    if not tag or not tag.is_valid():
        raise UserError(
            f"{option_name} {code} is not a known language code. Write it like de, zho or pt-BR."
        )


def is_unspaced(code: str) -> bool:
    """Return whether the language is written without spaces between words and sentences."""
    return get_base_language(code) in ("zh", "ja")
