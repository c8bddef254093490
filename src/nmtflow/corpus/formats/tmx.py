"""TMX translation memories."""

from collections.abc import Iterator

from nmtflow.corpus.formats import TranslationUnit
from nmtflow.corpus.formats.xml import (
    Element,
    extract_segment_text,
    get_element_language,
    iter_elements,
)
from nmtflow.corpus.languages import find_language_pair_indices
from nmtflow.corpus.text_file import TextFile
from nmtflow.utils.errors import UserError

# TMX defines no confirmation state; CAT tools store one in a <prop> element.
_UNCONFIRMED_STATES = ("draft", "reject", "unconfirmed", "fuzzy", "obsolete", "unspecified")


def read_tmx(
    file: TextFile, source_language: str, target_language: str
) -> Iterator[TranslationUnit]:
    seen_languages: set[str] = set()
    has_match = False
    for unit in iter_elements(file, ["tu"]):
        variants = unit.findall("{*}tuv")
        languages = list(map(get_element_language, variants))
        seen_languages.update(languages)
        if variant_indices := find_language_pair_indices(
            languages, source_language, target_language
        ):
            source_variant, target_variant = (variants[index] for index in variant_indices)
            dates = (
                element.get(attribute)
                for attribute in ("changedate", "creationdate")
                for element in (target_variant, unit)
            )
            has_match = True
            yield TranslationUnit(
                _get_variant_text(source_variant),
                _get_variant_text(target_variant),
                _get_drop_reason(unit),
                next(filter(None, dates), ""),
            )
    if not has_match:
        languages = sorted(seen_languages) or ["none"]
        raise UserError(
            f"{file} has no translation unit in {source_language} and {target_language}. Languages "
            f"found: {', '.join(languages)}."
        )


def _get_variant_text(variant: Element) -> str:
    segment = variant.find("{*}seg")
    return "" if segment is None else extract_segment_text(segment)


def _get_drop_reason(unit: Element) -> str:
    for prop in unit.iter("{*}prop"):
        is_state = prop.get("type", "").lower().endswith(("confirmationlevel", "status", "state"))
        if is_state and (prop.text or "").lower().startswith(_UNCONFIRMED_STATES):
            return "unconfirmed"
    return ""
