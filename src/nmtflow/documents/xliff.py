"""Translation of XLIFF 1.2, XLIFF 2 and SDLXLIFF files. Only missing targets are filled in."""

import re
from collections.abc import Iterator
from html import escape

from nmtflow.config.names import parse_language_tag
from nmtflow.corpus.languages import score_language_match
from nmtflow.documents.html import parse_message
from nmtflow.documents.segment import InlineCode
from nmtflow.documents.template import (
    DocumentTemplate,
    Edit,
    TranslateFunction,
    build_segment,
    escape_template,
    splice_edits,
    translate_template,
)
from nmtflow.documents.xliff_inline import (
    CDATA_START,
    build_exception_template,
    get_node_text,
    iter_parts,
    mark_protected_nodes,
)
from nmtflow.documents.xml_tree import ATTRIBUTE_PATTERN, XmlNode, parse_xml
from nmtflow.utils.errors import UserError

MT_SUGGESTION_ATTRIBUTES = {"state": "needs-review-translation", "state-qualifier": "mt-suggestion"}
MT_SEGMENT_ATTRIBUTES = {"state": "initial", "subState": "nmtflow:machine-translated"}
"""XLIFF 2 has no state for review. `initial` is the only one that precedes `translated`."""


def translate_xliff(
    text: str,
    translate: TranslateFunction,
    display_name: str,
    source_language: str,
    target_language: str,
) -> str:
    root = parse_xml(text, display_name).find_child("xliff")
    if root is None:
        raise UserError(f"{display_name} is not XLIFF: its root element is not <xliff>.")
    edits: list[Edit] = []
    if root.get_attribute("srcLang") and not root.get_attribute("trgLang"):
        # XLIFF 2 requires trgLang in a document that has targets.
        edits.append(_edit_start_tag(root, {"trgLang": str(parse_language_tag(target_language))}))
    for file in _select_files(root, display_name, source_language, target_language):
        for unit in file.iter_descendants("trans-unit", "unit"):
            mark_protected_nodes(unit)
            for node in (unit, *unit.children):
                is_translatable = node.name in ("trans-unit", "segment")
                if is_translatable and node.get_attribute("mq:locked") != "locked":
                    edits += _mark_for_review(node, list(_iter_unit_edits(text, node)))
    return translate_template(splice_edits(text, edits), translate)


def _select_files(
    root: XmlNode, display_name: str, source_language: str, target_language: str
) -> list[XmlNode]:
    """Return the <file> elements whose languages match `source_language` and `target_language`."""
    files, mismatched_pairs = [], set()
    for file in root.iter_descendants("file"):
        file_source = file.get_inherited_attribute("source-language", "srcLang") or source_language
        file_target = file.get_inherited_attribute("target-language", "trgLang") or target_language
        if score_language_match(file_source, source_language) and score_language_match(
            file_target, target_language
        ):
            files.append(file)
        else:
            mismatched_pairs.add(f"{file_source} to {file_target}")
    if mismatched_pairs and not files:
        raise UserError(
            f"{display_name} translates {', '.join(sorted(mismatched_pairs))}, "
            f"not {source_language} to {target_language}."
        )
    return files


def _mark_for_review(unit: XmlNode, edits: list[Edit]) -> list[Edit]:
    """Return the `edits` of a <trans-unit> or <segment>, preceded by those that set its state."""
    if not edits:
        return []
    attributes = dict(MT_SEGMENT_ATTRIBUTES) if unit.name == "segment" else {}
    for key, value in {"approved": "no", "mq:status": "MachineTranslated"}.items():
        attributes |= {key: value} if unit.get_attribute(key) else {}
    state_edits = [_edit_start_tag(unit, attributes)] if attributes else []
    target = unit.find_child("target")
    # SDLXLIFF has a state for each segment, and a segment without one is unconfirmed.
    if target and edits[0][0] > target.start and not unit.find_child("seg-defs"):
        state_edits.append(_edit_start_tag(target, MT_SUGGESTION_ATTRIBUTES))
    return state_edits + edits


def _iter_unit_edits(text: str, unit: XmlNode) -> Iterator[Edit]:
    source = unit.find_child("seg-source") or unit.find_child("source")
    target = unit.find_child("target")
    if source is None or not any(
        isinstance(part, str) and part.strip() for part in iter_parts(text, source.children)
    ):
        return
    source_markers = _find_segment_markers(source)
    target_markers = _find_segment_markers(target) if target else {}
    if source_markers and source_markers.keys() == target_markers.keys():
        for marker_id, marker in target_markers.items():
            if _is_blank(marker) and not _is_locked(unit, marker_id):
                yield _replace_content(
                    marker, _build_content_template(text, source_markers[marker_id]), {}
                )
        return
    if target and not _is_blank(target) and not _is_untranslated_copy(text, source, target):
        return
    content = _build_content_template(text, source)
    if source_markers:
        start, end = source.content_span
        spans = (
            (*marker.content_span, _build_content_template(text, marker))
            for marker in source_markers.values()
        )
        content = splice_edits(
            text[start:end],
            (
                (span_start - start, span_end - start, template)
                for span_start, span_end, template in spans
            ),
        )
    state_attributes = MT_SUGGESTION_ATTRIBUTES if unit.name == "trans-unit" else {}
    if target:
        yield _replace_content(target, content, state_attributes)
    else:
        tag = source.qualified_name.removesuffix(source.name) + "target"
        indentation = text[unit.content_span[0] : unit.children[0].end]
        start_tag = indentation * indentation.isspace() + _set_attributes(
            f"<{tag}>", state_attributes
        )
        yield source.end, source.end, [start_tag, *content, f"</{tag}>"]


def _find_segment_markers(node: XmlNode) -> dict[str, XmlNode]:
    return {
        marker.get_attribute("mid"): marker
        for marker in node.iter_descendants("mrk")
        if marker.get_attribute("mtype") == "seg"
    }


def _is_locked(unit: XmlNode, marker_id: str) -> bool:
    return any(
        definition.get_attribute("id") == marker_id and definition.get_attribute("locked") == "true"
        for definition in unit.iter_descendants("seg")
    )


def _is_blank(node: XmlNode) -> bool:
    return all(
        child.name == "#text" and not get_node_text(child).strip() for child in node.children
    )


def _is_untranslated_copy(text: str, source: XmlNode, target: XmlNode) -> bool:
    """Return whether `target` is an untranslated copy of `source`, which many CAT tools write."""
    states = {
        target.get_attribute("state"),
        target.parent.get_attribute("state") if target.parent else "",
    }
    is_copy = text[slice(*source.content_span)] == text[slice(*target.content_span)]
    return is_copy and not states.isdisjoint({"new", "needs-translation", "initial"})


def _replace_content(node: XmlNode, content: DocumentTemplate, attributes: dict[str, str]) -> Edit:
    return (
        node.start,
        node.end,
        [_set_attributes(node.start_tag, attributes), *content, f"</{node.qualified_name}>"],
    )


def _edit_start_tag(node: XmlNode, attributes: dict[str, str]) -> Edit:
    return node.start, node.content_span[0], [_set_attributes(node.start_tag, attributes)]


def _set_attributes(start_tag: str, attributes: dict[str, str]) -> str:
    """Return `start_tag` with `attributes` set and without a self-closing slash."""
    stripped_tag = ATTRIBUTE_PATTERN.sub(
        lambda match: "" if match[1] in attributes else match[0], start_tag
    )
    attribute_text = "".join(f' {key}="{value}"' for key, value in attributes.items())
    return f"{stripped_tag[:-1].removesuffix('/')}{attribute_text}>"


def _build_content_template(text: str, node: XmlNode) -> DocumentTemplate:
    if node.get_inherited_attribute("translate") == "no":
        return build_exception_template(text, node.children, _escape_text)
    parts = list(iter_parts(text, node.children))
    if any(isinstance(part, InlineCode) for part in parts):
        return build_segment(parts, _escape_text, text[slice(*node.content_span)])
    plain_text = "".join(map(str, parts))
    if (
        node.get_attribute("xml:space") != "preserve"
        and node.get_inherited_attribute("xml:space") != "preserve"
    ):
        # Join lines that an XML editor has wrapped and indented: they are one sentence.
        plain_text = re.sub(r"(?<=\S) *\r?\n[ \t]+(?=\S)", " ", plain_text)
    if len(node.children) == 1 and node.children[0].start_tag.startswith(CDATA_START):
        return [CDATA_START, *escape_template(parse_message(plain_text), _escape_in_cdata), "]]>"]
    return escape_template(parse_message(plain_text), _escape_text)


def _escape_text(text: str) -> str:
    return escape(text, quote=False)


def _escape_in_cdata(text: str) -> str:
    return text.replace("]]>", f"]]]]>{CDATA_START}>")
