"""The inline content of an XLIFF source: its text, codes and untranslatable spans."""

import re
from collections.abc import Iterator
from html import unescape
from itertools import groupby

from nmtflow.corpus.formats.xml import CLOSING_CODES, OPENING_CODES, decode_code_point
from nmtflow.documents.segment import EscapeFunction, InlineCode, SegmentPart
from nmtflow.documents.template import DocumentTemplate, build_segment
from nmtflow.documents.xml_tree import XmlNode

CDATA_START = "<![CDATA["
_WRAPPING_ELEMENTS = {"g", "pc", "mrk"}
_CUSTOM_ENTITY = re.compile(r"(&(?!#|(?:amp|lt|gt|quot|apos);)[^;]+;)")


def mark_protected_nodes(unit: XmlNode) -> None:
    """Set `is_protected` on the nodes in the sources of `unit` that must not be translated.

    The innermost annotation decides. One from <sm> to <em> may span several segments.
    """
    modes = {"unit": unit.get_inherited_attribute("translate") or "yes"}

    def mark_children(parent: XmlNode) -> None:
        for node in parent.children:
            key = node.get_attribute("id") if node.name == "sm" else str(node.start)
            is_protected_marker = node.get_attribute("mtype") == "protected"
            if mode := "no" if is_protected_marker else node.get_attribute("translate"):
                modes[f"{node.name} {key}"] = mode
            is_mode_protected = next(reversed(modes.values())) == "no"
            mark_children(node)
            node.is_protected = is_mode_protected and all(
                child.is_protected for child in node.children
            )
            if node.name == "em":
                modes.pop(f"sm {node.get_attribute('startRef')}", None)
            elif node.name != "sm":
                modes.pop(f"{node.name} {key}", None)

    for container in (unit, *unit.children):
        if container.name in ("trans-unit", "segment", "ignorable"):
            for source in container.children:
                if source.name in ("source", "seg-source"):
                    mark_children(source)


def build_exception_template(
    text: str, nodes: list[XmlNode], escape: EscapeFunction
) -> DocumentTemplate:
    """Return the template of untranslatable content, with a segment for each translatable span."""
    template: DocumentTemplate = []
    for is_protected, group in groupby(nodes, key=lambda node: node.is_protected):
        first, *following_nodes = run = list(group)
        raw = text[first.start : run[-1].end]
        if is_protected:
            template.append(raw)
        elif first.name in _WRAPPING_ELEMENTS and not following_nodes:
            content = build_exception_template(text, first.children, escape)
            template += [first.start_tag, *content, first.end_tag]
        else:
            template += build_segment(iter_parts(text, run), escape, raw)
    return template


def iter_parts(text: str, content: list[XmlNode]) -> Iterator[SegmentPart]:
    """Yield the parts of `content`. Each run of protected nodes becomes one inline code."""
    for is_protected, group in groupby(content, key=lambda node: node.is_protected):
        nodes = list(group)
        if is_protected:
            raw = text[nodes[0].start : nodes[-1].end]
            leading_space, code, trailing_space = raw.partition(raw.strip() or raw)
            yield from filter(None, (leading_space, InlineCode(code), trailing_space))
        else:
            for node in nodes:
                yield from _iter_node_parts(text, node)


def get_node_text(node: XmlNode) -> str:
    """Return the raw text of a text node, without CDATA delimiters."""
    is_cdata = node.start_tag.startswith(CDATA_START)
    return node.start_tag[len(CDATA_START) : -3] if is_cdata else node.start_tag


def _iter_node_parts(text: str, node: XmlNode) -> Iterator[SegmentPart]:
    raw = text[node.start : node.end]
    if raw.startswith(CDATA_START):
        yield get_node_text(node)
    elif node.name == "#text":
        pieces = enumerate(_CUSTOM_ENTITY.split(raw))
        yield from (InlineCode(piece) if index % 2 else unescape(piece) for index, piece in pieces)
    elif node.name == "cp":
        # A control character is illegal in XML, so it must remain an element.
        character = decode_code_point(node.get_attribute("hex"))
        is_text = character.isprintable() or (character.isspace() and character >= " ")
        yield character if is_text else InlineCode(raw, "standalone")
    elif node.name in _WRAPPING_ELEMENTS and node.end_tag:
        yield InlineCode(node.start_tag, "open", f"at {node.start}")
        yield from iter_parts(text, node.children)
        yield InlineCode(node.end_tag, "close", f"at {node.start}")
    elif node.name in {*OPENING_CODES, *CLOSING_CODES, "sm", "em"}:
        pair_id = next(filter(None, map(node.get_attribute, ("rid", "startRef", "id"))), "")
        yield InlineCode(raw, "close" if node.name in {*CLOSING_CODES, "em"} else "open", pair_id)
    else:
        yield InlineCode(raw, "standalone")
