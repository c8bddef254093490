"""TBX term bases, versions 2008 and 2019."""

from collections.abc import Iterator

from nmtflow.corpus.formats import TranslationUnit
from nmtflow.corpus.formats.xml import Element, get_element_language, get_local_name, iter_elements
from nmtflow.corpus.languages import find_best_language_matches, find_language_pair_indices
from nmtflow.corpus.text_file import TextFile
from nmtflow.utils.errors import UserError

_STATUS_CATEGORIES = ("administrativeStatus", "normativeAuthorization", "usageStatus")
_REJECTED_STATUSES = ("deprecated", "superseded", "notrecommended", "obsolete", "forbidden")


def read_tbx(
    file: TextFile, source_language: str, target_language: str
) -> Iterator[TranslationUnit]:
    """Yield every source term of each entry with the entry's preferred target term."""
    seen_languages: set[str] = set()
    has_match = False
    for entry in iter_elements(file, ["termEntry", "conceptEntry"]):
        sections = list(entry.iter("{*}langSet", "{*}langSec"))
        languages = list(map(get_element_language, sections))
        seen_languages.update(languages)
        if indices := find_language_pair_indices(languages, source_language, target_language):
            has_match = True
            target, drop_reason = _select_target_term(sections[indices[1]])
        elif source_indices := find_best_language_matches(languages, source_language):
            indices, target, drop_reason = (source_indices[0], 0), "", "untranslated"
        else:
            continue
        for term in sections[indices[0]].iter("{*}term"):
            yield TranslationUnit(
                _get_term_text(term), target, drop_reason, line_number=term.sourceline or 0
            )
    if not has_match:
        raise UserError(
            f"{file} has no entry in {source_language} and {target_language}. Languages found: "
            f"{', '.join(sorted(seen_languages)) or 'none'}."
        )


def _select_target_term(section: Element) -> tuple[str, str]:
    """Return the first term of `section` with the best status, and its drop reason."""

    def rank_term(term: Element) -> tuple[bool, bool]:
        status = _get_term_status(term)
        return status.startswith(_REJECTED_STATUSES), not status.startswith("preferred")

    term = min(section.iter("{*}term"), key=rank_term, default=None)
    if term is None:
        return "", "untranslated"
    return _get_term_text(term), "deprecated" if rank_term(term)[0] else ""


def _get_term_text(term: Element) -> str:
    return "".join(map(str, term.itertext()))


def _get_term_status(term: Element) -> str:
    """Return the status of `term`. Its category is a `type` in DCA style and a tag in DCT style."""
    notes = (note for sibling in term.itersiblings() for note in sibling.iter())
    statuses = (
        (note.text or "").strip().lower().replace(" ", "")
        for note in notes
        if note.get("type", get_local_name(note)) in _STATUS_CATEGORIES
    )
    return next(statuses, "")
