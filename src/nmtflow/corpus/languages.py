"""Match language labels in user files (BCP 47 tags, locale names, language names) to codes."""

import re
from collections.abc import Iterable
from functools import cache, lru_cache

from babel import Locale
from babel.localedata import exists

from nmtflow.config.names import get_base_language, parse_language_tag

_NAME_LOCALES = ("en", "de", "fr", "es")
"""Language names are recognized in these common spreadsheet locales, besides the corpus's own."""
_TAG_PATTERN = re.compile(r"[a-z]{2,3}(?:[-_.@][\w.@-]+)?", re.ASCII | re.IGNORECASE)


@lru_cache(4096)
def score_language_match(label: str, language: str) -> int:
    """Return 0 if `label` contradicts the code `language`, else a score that grows with agreement.

    Two labels contradict each other if they differ in language, or if both specify a region or a
    script and these differ. A region implies its script, so zh-TW matches zh-Hant but not zh-Hans.
    """
    label_code = resolve_language_label(label, language)
    actual, expected = parse_language_tag(label_code), parse_language_tag(language)
    if actual is None or expected is None:
        return int(label.lower() == language.lower())
    # Norwegian is written in Bokmål unless it is labelled as Nynorsk.
    if actual.language != expected.language and {actual.language, expected.language} != {
        "no",
        "nb",
    }:
        return 0
    is_same_script = actual.maximize().script == expected.maximize().script
    is_same_region = actual.territory == expected.territory
    if (actual.territory and expected.territory and not is_same_region) or (
        all(tag.script or tag.territory for tag in (actual, expected)) and not is_same_script
    ):
        return 0
    is_same_spelling = label.lower().replace("_", "-") == language.lower().replace("_", "-")
    has_expected_region = bool(expected.territory) and is_same_region
    return 1 + 4 * is_same_script + 2 * has_expected_region + is_same_region + is_same_spelling


def find_best_language_matches(labels: Iterable[str], language: str) -> list[int]:
    """Return the indices of the `labels` that best match `language`."""
    scores = [score_language_match(label, language) for label in labels]
    best_score = max(scores, default=0)
    return [index for index, score in enumerate(scores) if 0 < score == best_score]


def find_language_pair_indices(
    labels: list[str], source_language: str, target_language: str
) -> tuple[int, int] | None:
    """Return distinct indices of the source and target languages in `labels`, or None."""
    candidates = (
        (i, j)
        for i in find_best_language_matches(labels, source_language)
        for j in find_best_language_matches(labels, target_language)
    )
    return next(((i, j) for i, j in candidates if i != j), None)


def get_language_name(code: str) -> str:
    return str(Locale("en").languages.get(get_base_language(code), code))


def resolve_language_label(label: str, *languages: str) -> str:
    """Return `label` if it has the form of a tag, the code of the language that it names, or "".

    A name may have a qualifier, as in `Chinese (Traditional)`, and may be in one of `languages`.
    """
    label = label.strip()
    if not label or _TAG_PATTERN.fullmatch(label):
        return label
    name, *qualifiers = (part.strip() for part in re.split("[(),]", label.lower()))
    for locale_code in (*_NAME_LOCALES, *map(get_base_language, languages)):
        codes_by_name, subtags_by_name = _index_names(locale_code)
        if name in codes_by_name:
            subtags = filter(None, map(subtags_by_name.get, qualifiers))
            return "-".join([codes_by_name[name], *subtags])
    return ""


@cache
def _index_names(locale_code: str) -> tuple[dict[str, str], dict[str, str]]:
    """Return the language codes, and the script and region subtags, by lowercase CLDR name."""
    if not exists(locale_code):
        return {}, {}
    locale = Locale(locale_code)
    subtag_names = [*locale.scripts.items(), *locale.territories.items()]
    return (
        {name.lower(): code for code, name in locale.languages.items()},
        {name.lower(): subtag for subtag, name in subtag_names},
    )
