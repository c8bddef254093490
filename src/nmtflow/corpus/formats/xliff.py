"""XLIFF 1.2 and 2, and the XLIFF dialects of Trados, memoQ and Phrase."""

from collections.abc import Iterator

from nmtflow.corpus.formats import TranslationUnit
from nmtflow.corpus.formats.xml import Element, extract_segment_text, get_local_name, iter_elements
from nmtflow.corpus.languages import score_language_match
from nmtflow.corpus.text_file import TextFile
from nmtflow.utils.errors import UserError

_SDL_CONFIRMED_LEVELS = {"Translated", "ApprovedTranslation", "ApprovedSignOff"}
_MEMOQ_CONFIRMED_STATUSES = {
    "ManuallyConfirmed",
    "Reviewer1Confirmed",
    "Reviewer2Confirmed",
    "Proofread",
}
_CONFIRMED_STATES = {"translated", "reviewed", "signed-off", "final"}


def read_xliff(
    file: TextFile, source_language: str, target_language: str
) -> Iterator[TranslationUnit]:
    unmatched_directions: set[str] = set()
    has_match = False
    for unit in iter_elements(file, ["trans-unit", "unit"]):
        source_label = _get_inherited_attribute(unit, "source-language", "srcLang")
        target_label = _get_inherited_attribute(unit, "target-language", "trgLang")
        is_forward = score_language_match(
            source_label or source_language, source_language
        ) and score_language_match(target_label or target_language, target_language)
        if not is_forward and not (
            score_language_match(source_label or target_language, target_language)
            and score_language_match(target_label or source_language, source_language)
        ):
            unmatched_directions.add(f"{source_label} to {target_label}")
        elif _get_inherited_attribute(unit, "translate") != "no":
            has_match = True
            for pair in (
                _read_xliff2_unit(unit)
                if get_local_name(unit) == "unit"
                else _read_xliff1_unit(unit)
            ):
                yield (
                    pair
                    if is_forward
                    else TranslationUnit(pair.target, pair.source, pair.drop_reason)
                )
    if unmatched_directions and not has_match:
        raise UserError(
            f"{file} translates {', '.join(sorted(unmatched_directions))}, not {source_language} "
            f"to {target_language}."
        )


def _get_inherited_attribute(unit: Element, *attribute_names: str) -> str:
    values = (
        element.get(name) for element in (unit, *unit.iterancestors()) for name in attribute_names
    )
    return next(filter(None, values), "")


def _read_xliff1_unit(unit: Element) -> Iterator[TranslationUnit]:
    source, segmented_source, target = (
        unit.find(f"{{*}}{name}") for name in ("source", "seg-source", "target")
    )
    if source is None or target is None:
        yield TranslationUnit("" if source is None else extract_segment_text(source), "")
        return
    unit_drop_reason = "" if _is_confirmed(unit, target) else "unconfirmed"
    source_segments = _get_segments_by_id(segmented_source)
    target_segments = _get_segments_by_id(target)
    if not source_segments or source_segments.keys() != target_segments.keys():
        yield TranslationUnit(
            extract_segment_text(source), extract_segment_text(target), unit_drop_reason
        )
        return
    levels = {
        definition.get("id"): definition.get("conf")
        for definition in unit.iterfind("{*}seg-defs/{*}seg")
    }
    for segment_id, segment in source_segments.items():
        # In the id of a split segment, SDL writes a space in <seg> but "_x0020_" in <mrk>.
        level = levels.get(segment_id.replace("_x0020_", " "), "Translated")
        drop_reason = unit_drop_reason if level in _SDL_CONFIRMED_LEVELS else "unconfirmed"
        yield TranslationUnit(
            extract_segment_text(segment),
            extract_segment_text(target_segments[segment_id]),
            drop_reason,
        )


def _get_segments_by_id(side: Element | None) -> dict[str, Element]:
    markers = () if side is None else side.iter("{*}mrk")
    return {marker.get("mid", ""): marker for marker in markers if marker.get("mtype") == "seg"}


def _is_confirmed(unit: Element, target: Element) -> bool:
    if memoq_status := unit.get("{MQXliff}status"):
        return memoq_status in _MEMOQ_CONFIRMED_STATUSES
    if unit.get("{http://www.memsource.com/mxlf/2.0}confirmed") == "0":
        return False
    state = target.get("state", "")
    if unit.get("approved") == "yes" or state in _CONFIRMED_STATES:
        return True
    is_suggestion = target.get("state-qualifier") in (
        "fuzzy-match",
        "mt-suggestion",
        "leveraged-mt",
    )
    return not (
        is_suggestion or unit.get("approved") == "no" or state.startswith(("new", "needs-"))
    )


def _read_xliff2_unit(unit: Element) -> Iterator[TranslationUnit]:
    for segment in unit.iterfind("{*}segment"):
        sides = (segment.find("{*}source"), segment.find("{*}target"))
        source, target = ("" if side is None else extract_segment_text(side) for side in sides)
        yield TranslationUnit(
            source, target, "unconfirmed" if segment.get("state") == "initial" else ""
        )
