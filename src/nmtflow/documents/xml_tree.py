"""An XML tree that records the character offsets of each node, which lxml does not provide."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from lxml import etree

from nmtflow.corpus.formats.xml import describe_syntax_error
from nmtflow.utils.errors import UserError

_TOKEN = re.compile(
    r"""(?sx) (?P<text> [^<]+ | <!\[CDATA\[.*?]]> )
    | <!--.*?--> | <\?.*?\?> | <!DOCTYPE [^\[>]* (?:\[.*?]\s*)? >
    | < (?P<closes>/?) (?P<name>[^\s/>]+) (?: [^>"'] | "[^"]*" | '[^']*' )* >"""
)
ATTRIBUTE_PATTERN = re.compile(r"""\s+([^\s=]+)\s*=\s*(["'])(.*?)\2""", re.DOTALL)


@dataclass
class XmlNode:
    name: str
    """The local name, without namespace prefix; `#text` or `#other` for a non-element node."""
    start: int
    start_tag: str
    """The start tag, or the entire text of a node without content."""
    parent: "XmlNode | None" = None
    children: list["XmlNode"] = field(default_factory=list)
    end_tag: str = ""
    end: int = 0
    is_protected: bool = False
    """Whether the node and all of its content are excluded from translation."""

    @property
    def content_span(self) -> tuple[int, int]:
        return self.start + len(self.start_tag), self.end - len(self.end_tag)

    @property
    def qualified_name(self) -> str:
        """The qualified name, including the namespace prefix."""
        return re.split(r"[\s/>]", self.start_tag[1:], maxsplit=1)[0]

    def get_attribute(self, key: str) -> str:
        if key not in self.start_tag or self.name[0] == "#":
            return ""
        attributes = ATTRIBUTE_PATTERN.findall(self.start_tag)
        return next((value for name, _, value in attributes if name == key), "")

    def get_inherited_attribute(self, *keys: str) -> str:
        value = next(filter(None, map(self.get_attribute, keys)), "")
        return value or (self.parent.get_inherited_attribute(*keys) if self.parent else "")

    def find_child(self, name: str) -> "XmlNode | None":
        return next((node for node in self.children if node.name == name), None)

    def iter_descendants(self, *names: str) -> Iterator["XmlNode"]:
        for node in self.children:
            if node.name in names:
                yield node
            yield from node.iter_descendants(*names)


def parse_xml(text: str, display_name: str) -> XmlNode:
    """Parse `text` and return the document node. `display_name` is used in error messages.

    lxml checks well-formedness first, so that a regular expression can locate the tags exactly.
    """
    parser = etree.XMLParser(encoding="utf-8", resolve_entities=False, no_network=True)
    try:
        etree.fromstring(text.lstrip().encode(), parser)
    except etree.XMLSyntaxError as error:
        raise UserError(describe_syntax_error(display_name, error)) from None
    node = XmlNode("#other", 0, "")
    for match in _TOKEN.finditer(text):
        if match["closes"] and node.parent:
            node.end_tag, node.end, node = match[0], match.end(), node.parent
            continue
        node_name = match["name"].rpartition(":")[2] if match["name"] else "#other"
        child = XmlNode(
            "#text" if match["text"] else node_name, match.start(), match[0], node, end=match.end()
        )
        node.children.append(child)
        if match["name"] and not match[0].endswith("/>"):
            node = child
    return node
