"""The segments of a Word paragraph. Formatting and containers become paired inline codes."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from nmtflow.corpus.formats.xml import Element
from nmtflow.documents.docx_nodes import Node, get_content_parent, read_nodes
from nmtflow.documents.docx_runs import create_text_run, get_format_key, has_code_style
from nmtflow.documents.segment import (
    PROSE_VARIABLE_PATTERN,
    TAGS_NOT_PRESERVED,
    InlineCode,
    Segment,
    SegmentPart,
    has_words,
    match_paired_codes,
    merge_text_parts,
    protect_variables,
)
from nmtflow.utils.errors import UserError

_WORD_START = re.compile(r"\w*")


@dataclass(frozen=True)
class ParagraphSegment(Segment):
    nodes: list[Node]
    """The consecutive nodes that the translation replaces."""
    codes: list[tuple[Node, Element | None]]
    """For each code, its node and a run with the formatting of the text inside it.

    The first item is for the segment itself. The `pair_id` of an inline code is its index.
    """

    def replace_elements(self, translation: str, language_tag: str) -> None:
        """Replace the elements of `nodes` in the document by those for `translation`."""
        parts = merge_text_parts(
            part if isinstance(part, str) or part.pair_id else part.raw
            for part in self.restore_codes(translation)
        )
        if len(match_paired_codes(parts)) != len(match_paired_codes(self.parts)):
            raise UserError(TAGS_NOT_PRESERVED)
        first_element = self.nodes[0].elements[0]
        parent = first_element.getparent()
        assert parent is not None
        first_element.addprevious(marker := first_element.makeelement("marker"))
        _detach_elements(self.nodes)
        for element in self._build_elements(parts, language_tag):
            marker.addprevious(element)
        parent.remove(marker)

    def _build_elements(self, parts: list[SegmentPart], language_tag: str) -> list[Element]:
        # For each open code, the elements inside it and the run that supplies their formatting.
        stack: list[tuple[list[Element], Element | None]] = [([], self.codes[0][1])]
        for part in parts:
            elements, source_run = stack[-1]
            if isinstance(part, str):
                assert source_run is not None
                elements.append(create_text_run(part, source_run, language_tag))
                continue
            node, inner_run = self.codes[int(part.pair_id)]
            if part.kind == "open":
                stack.append(([], source_run if inner_run is None else inner_run))
            elif part.kind == "close":
                stack.pop()
                stack[-1][0].extend(_wrap_elements(node, elements))
            else:
                elements += node.elements
        return stack[0][0]


def iter_paragraph_segments(paragraph: Element) -> Iterator[ParagraphSegment]:
    if not has_code_style(paragraph):
        yield from _iter_segments(read_nodes(paragraph))


def _iter_segments(nodes: list[Node]) -> Iterator[ParagraphSegment]:
    for is_boundary, group in groupby(nodes, key=lambda node: node.kind == "boundary"):
        if is_boundary:
            for node in group:
                yield from _iter_segments(node.children)
            continue
        content = list(group)
        indices = [index for index, node in enumerate(content) if _has_content(node)]
        content = content[indices[0] : indices[-1] + 1] if indices else []
        if len(content) == 1 and content[0].kind == "container":
            yield from _iter_segments(content[0].children)
            continue
        codes: list[tuple[Node, Element | None]] = []
        parts = _convert_nodes(Node("container", [], "", content), codes)
        parts = protect_variables(parts, str, PROSE_VARIABLE_PATTERN)
        if has_words(parts):
            yield ParagraphSegment(parts, str, "", content, codes)


def _has_content(node: Node) -> bool:
    """Return whether `node` is part of a sentence even if it is first or last in its segment."""
    has_text = node.kind == "text" and bool(node.text.strip())
    return has_text or node.kind == "word" or any(map(_has_content, node.children))


def _convert_nodes(container: Node, codes: list[tuple[Node, Element | None]]) -> list[SegmentPart]:
    """Return the parts for the children of `container`, and append it and their nodes to `codes`.

    The formatting with the most text is the default, and any other gets a pair of codes.
    """
    nodes = list(_join_words(container.children))
    keys = [get_format_key(node.elements[0]) if node.kind == "text" else "" for node in nodes]
    lengths: Counter[str] = Counter()
    for node, key in zip(nodes, keys, strict=True):
        lengths[key] += len(node.text) if key else 0
    default_key = max(filter(None, lengths), key=lengths.__getitem__, default="")
    if default_key:
        codes.append((container, nodes[keys.index(default_key)].elements[0]))
    else:
        codes.append((container, None if codes else _find_first_run(nodes)))
    parts: list[SegmentPart] = []
    for key, group in groupby(zip(keys, nodes, strict=True), key=lambda item: item[0]):
        run_nodes = [node for _, node in group]
        text = "".join(node.text for node in run_nodes)
        if not key:
            parts += [part for node in run_nodes for part in _convert_code(node, codes)]
        elif key == default_key or not text.strip():
            parts.append(text)
        else:
            codes.append((run_nodes[0], run_nodes[0].elements[0]))
            parts += _enclose_parts([text], len(codes) - 1)
    return parts


def _convert_code(node: Node, codes: list[tuple[Node, Element | None]]) -> list[SegmentPart]:
    index = len(codes)
    if node.kind == "container":
        return _enclose_parts(_convert_nodes(node, codes), index)
    assert node.kind != "text" and node.kind != "boundary"
    codes.append((node, None))
    return [InlineCode("", node.kind, str(index))]


def _enclose_parts(parts: list[SegmentPart], index: int) -> list[SegmentPart]:
    return [InlineCode("", "open", str(index)), *parts, InlineCode("", "close", str(index))]


def _find_first_run(nodes: list[Node]) -> Element | None:
    runs = (
        node.elements[0] if node.kind == "text" else _find_first_run(node.children)
        for node in nodes
    )
    return next((run for run in runs if run is not None), None)


def _join_words(nodes: list[Node]) -> Iterator[Node]:
    """Yield `nodes` so that no anchor divides a word.

    A bookmark or a deletion moves to the end of its word. A formula such as H₂O becomes one code.
    """
    result: list[Node] = []
    anchors: list[Node] = []
    has_script = False
    for node in nodes:
        if node.kind in ("anchor", "ordered"):
            anchors.append(node)
            has_script = bool(node.text) or (has_script and len(anchors) > 1)
            continue
        previous = result[-1] if result else Node("boundary", [])
        word_end = _WORD_START.findall(node.text)[0] if node.kind == "text" else ""
        if anchors and word_end and previous.text[-1:].isalnum():
            run = node.elements[0]
            if has_script:
                formula = _start_formula(result)
                formula.elements += [element for anchor in anchors for element in anchor.elements]
                formula.elements.append(create_text_run(word_end, run))
                formula.text, anchors = word_end, []
            else:
                result.append(Node("text", [run], word_end))
            node = Node("text", [run], node.text[len(word_end) :])
            if not node.text:
                continue
        result += [*anchors, node]
        anchors = []
    yield from result + anchors


def _start_formula(nodes: list[Node]) -> Node:
    """Return a `word` node at the end of `nodes`, into which their last word is moved."""
    last_node = nodes.pop()
    if last_node.kind != "text":
        nodes.append(Node("word", list(last_node.elements)))
        return nodes[-1]
    word = _WORD_START.findall(last_node.text[::-1])[0][::-1]
    nodes.append(Node("text", last_node.elements, last_node.text.removesuffix(word)))
    nodes.append(Node("word", [create_text_run(word, last_node.elements[0])]))
    return nodes[-1]


def _detach_elements(nodes: list[Node]) -> None:
    for node in nodes:
        for element in (*node.elements, *node.closing_elements):
            if (parent := element.getparent()) is not None:
                parent.remove(element)
        _detach_elements(node.children)


def _wrap_elements(node: Node, elements: list[Element]) -> list[Element]:
    """Return the elements for a pair of codes of `node`, with `elements` as its content."""
    if node.kind == "text":
        return elements
    if node.closing_elements:
        return [*node.elements, *elements, *node.closing_elements]
    get_content_parent(node.elements[0]).extend(elements)
    return node.elements
