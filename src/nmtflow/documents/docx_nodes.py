"""The content of a Word paragraph as a tree of text, inline codes and segment boundaries."""

import re
from dataclasses import dataclass, field
from typing import Literal

from nmtflow.corpus.formats.xml import Element
from nmtflow.documents.docx_runs import (
    get_name,
    get_run_content,
    get_value,
    has_code_style,
    is_raised_or_lowered,
    split_runs,
)

NodeKind = Literal["text", "container", "word", "standalone", "anchor", "ordered", "boundary"]

_CONTAINERS = set("hyperlink ins moveTo smartTag customXml sdt dir bdo".split())
_CHARACTERS = {"noBreakHyphen": "\u2011", "softHyphen": ""}
_KINDS_BY_NAME: dict[str, NodeKind] = {
    **dict.fromkeys("tab ptab br cr fldChar instrText oMathPara".split(), "boundary"),
    **dict.fromkeys("fldSimple oMath ruby pgNum".split(), "word"),
    **dict.fromkeys("drawing pict object sym".split(), "standalone"),
}
_RANGE_MARKER = re.compile(r"\w+(?:Start|End)")
_HYPERLINK_INSTRUCTION = re.compile(r"\s*HYPERLINK\b", re.IGNORECASE)
_SCRIPT_TEXT = re.compile(r"\S{1,12}")
"""A superscript or subscript that is a symbol, such as an exponent, rather than prose."""


@dataclass
class Node:
    kind: NodeKind
    elements: list[Element]
    """Consecutive sibling elements. For a HYPERLINK field, those that precede its result."""
    text: str = ""
    children: list["Node"] = field(default_factory=list)
    closing_elements: list[Element] = field(default_factory=list)
    """The run that ends a HYPERLINK field, whose children are siblings of its `elements`."""


def read_nodes(container: Element) -> list[Node]:
    """Return the content of `container`, a paragraph or an inline element such as a hyperlink.

    A child container that has a boundary is itself a boundary, with `children`.
    """
    split_runs(container)
    elements = [child for child in container if not get_name(child).endswith("Pr")]
    return _read_elements(elements, reads_hyperlink_fields=True)


def get_content_parent(container: Element) -> Element:
    """Return the element whose children are the content of `container`."""
    return next(container.iterchildren("{*}sdtContent"), container)


def _read_elements(elements: list[Element], reads_hyperlink_fields: bool) -> list[Node]:
    end_indices = _match_fields(elements)
    nodes, index = [], 0
    while index < len(elements):
        if index in end_indices:
            field_elements, index = elements[index : end_indices[index] + 1], end_indices[index]
            nodes += _read_field(field_elements, reads_hyperlink_fields)
        else:
            nodes.append(_read_element(elements[index]))
        index += 1
    return nodes


def _get_field_character_type(element: Element) -> str:
    is_run = get_name(element) == "r"
    return get_value(element.find("{*}fldChar"), "fldCharType") if is_run else ""


def _match_fields(elements: list[Element]) -> dict[int, int]:
    """Return the index of the last run of each complex field, by the index of its first run."""
    begin_indices, end_indices = [], {}
    for index, character_type in enumerate(map(_get_field_character_type, elements)):
        if character_type == "begin":
            begin_indices.append(index)
        elif character_type == "end" and begin_indices:
            end_indices[begin_indices.pop()] = index
    return end_indices


def _read_field(elements: list[Element], reads_hyperlink_fields: bool) -> list[Node]:
    """Word computes the result of a field, so only the text of a hyperlink is translated."""
    character_types = [*map(_get_field_character_type, elements), "separate"]
    result_index = character_types.index("separate") + 1
    opening_elements = elements[:result_index]
    instruction = "".join(element.findtext("{*}instrText", "") for element in opening_elements)
    has_plain_instruction = character_types[:result_index].count("begin") == 1
    if not (
        reads_hyperlink_fields
        and has_plain_instruction
        and result_index < len(elements)
        and _HYPERLINK_INSTRUCTION.match(instruction)
    ):
        return [Node("word", elements)]
    children = _read_elements(elements[result_index:-1], reads_hyperlink_fields=False)
    if any(child.kind == "boundary" for child in children):
        return [Node("boundary", opening_elements), *children, Node("boundary", elements[-1:])]
    return [Node("container", opening_elements, "", children, elements[-1:])]


def _read_element(element: Element) -> Node:
    name = get_name(element)
    if name in _CONTAINERS:
        children = read_nodes(get_content_parent(element))
        has_boundary = any(child.kind == "boundary" for child in children)
        return Node("boundary" if has_boundary else "container", [element], "", children)
    if name == "r" and (content := get_run_content(element)) is not None:
        name = get_name(content)
        if name == "t" or name in _CHARACTERS:
            return _read_text_run(element, _CHARACTERS.get(name, content.text or ""))
        if content.find("{*}anchor") is not None:
            return Node("anchor", [element])
    elif name == "r":
        return Node("text", [element])
    elif name in ("del", "moveFrom") and len(element.findall(".//{*}fldChar")) > 0:
        return Node("boundary", [element])
    default_kind: NodeKind = "ordered" if _RANGE_MARKER.fullmatch(name) else "anchor"
    return Node(_KINDS_BY_NAME.get(name, default_kind), [element])


def _read_text_run(run: Element, text: str) -> Node:
    if has_code_style(run):
        return Node("word", [run], text)
    if _SCRIPT_TEXT.fullmatch(text) and is_raised_or_lowered(run):
        return Node("anchor", [run], text)
    return Node("text", [run], re.sub(r"[\t\r\n]", " ", text))
