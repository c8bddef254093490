"""An HTML tokenizer that records offsets, and the extent and translation mode of each element."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from html import unescape
from html.entities import html5

UNTRANSLATED_ELEMENTS = set("code kbd math pre samp script style svg textarea var".split())
"""Their content is not translated unless they have translate="yes". Their attributes are."""
ATTRIBUTE_PATTERN = re.compile(
    r"""(?<![^\s"'/])([^\s"'<>/=]++)(?:\s*+=\s*(?:"([^"]*)"|'([^']*)'|([^\s>]+)))?"""
)
_VOID_ELEMENTS = set("area base br col embed hr img input link meta source track wbr".split())
_HEADINGS = "h1 h2 h3 h4 h5 h6"
_CONTAINERS = f"""article aside blockquote center dd details dialog dir dl dt fieldset figcaption
    figure footer form header hgroup li listing main menu nav ol pre search section summary ul
    {_HEADINGS}"""
_SCOPE = "applet caption html marquee object table td template th"
_TABLE_SCOPE = "html table template"
_IMPLIED_END_TAGS = [
    # (start tags, the open elements that they close, the elements at which the search stops)
    ("li", "li", f"{_CONTAINERS} {_SCOPE} button"),
    ("dd dt", "dd dt", f"{_CONTAINERS} {_SCOPE} button"),
    (f"{_CONTAINERS} address div hr p table", "p", f"{_SCOPE} button"),
    ("td th", "caption colgroup td th", _TABLE_SCOPE),
    ("tr", "caption colgroup td th tr", _TABLE_SCOPE),
    ("tbody tfoot thead", "caption colgroup tbody td tfoot th thead tr", _TABLE_SCOPE),
    ("option", "option", "datalist select"),
    ("optgroup", "optgroup option", "select"),
    ("rp rt", "rp rt", "ruby"),
    ("body", "head", "html"),
]
"""The tree construction rules of the HTML standard for the end tags that may be omitted."""
_RULES_BY_START_TAG = {
    name: [
        (closed.split(), boundaries.split())
        for start_tags, closed, boundaries in _IMPLIED_END_TAGS
        if name in start_tags.split()
    ]
    for rule in _IMPLIED_END_TAGS
    for name in rule[0].split()
}
# As in a browser, an unterminated comment, tag or raw text element extends to the end of input.
_TOKEN = re.compile(
    r"""(?isx) <!--.*?(?:-->|\Z) | <[!?][^>]*>?
    | <(?P<closes>/?)(?P<name>[a-z][^\s/>]*) (?P<rest>(?:=\s*"[^"]*"?|=\s*'[^']*'?|[^>])*+) >?
    | (?P<text>.[^<]*)"""
)
_RAW_TEXT_PATTERNS = {
    name: re.compile(rf"(?is)(?:(?!</{name}[\s/>]).[^<]*+)++")
    for name in ("script", "style", "textarea", "title")
}
_SELF_CLOSED = re.compile(r"""(?:^|["'\s])/$""")


@dataclass(slots=True)
class Token:
    kind: str
    """`text`, `open`, `close`, `standalone`, or `protected` (an entire untranslated element)."""
    name: str
    start: int
    end: int
    attributes: dict[str, str]
    is_translated: bool = True
    """Whether a text token, or the content of a start tag's element, is to be translated."""
    has_translated_attributes: bool = True
    last_index: int = 0
    """The index of the last token of a start tag's element. Otherwise, the token's own index."""


class _OpenElements:
    """The stack of open elements, with constant-time lookup by name."""

    def __init__(self) -> None:
        self.stack: list[Token] = []
        self._depths_by_name: dict[str, list[int]] = defaultdict(list)

    def push_element(self, token: Token) -> None:
        self._depths_by_name[token.name].append(len(self.stack))
        self.stack.append(token)

    def is_translated(self) -> bool:
        return not self.stack or self.stack[-1].is_translated

    def find_innermost_depth(self, names: Iterable[str]) -> int:
        """Return the stack index of the innermost open element in `names`, or -1."""
        innermost_depth = -1
        for name in names:
            if depths := self._depths_by_name.get(name):
                innermost_depth = max(innermost_depth, depths[-1])
        return innermost_depth

    def close_elements(self, depth: int, last_index: int) -> None:
        """Close the elements from the stack index `depth` on, after the token at `last_index`."""
        while len(self.stack) > depth:
            token = self.stack.pop()
            token.last_index = last_index
            self._depths_by_name[token.name].pop()


def tokenize_html(text: str) -> list[Token]:
    tokens, open_elements = _split_tokens(text), _OpenElements()
    for index, token in enumerate(tokens):
        token.last_index = index
        if token.kind == "text":
            token.is_translated = open_elements.is_translated()
            continue
        if token.kind == "close":
            if (depth := open_elements.find_innermost_depth([token.name])) >= 0:
                open_elements.close_elements(depth + 1, index - 1)
                open_elements.close_elements(depth, index)
            continue
        for closed_names, boundary_names in _RULES_BY_START_TAG.get(token.name, ()):
            while (depth := open_elements.find_innermost_depth(closed_names)) >= 0:
                if depth < open_elements.find_innermost_depth(boundary_names):
                    break
                open_elements.close_elements(depth, index - 1)
        _set_translation_mode(token, open_elements.is_translated())
        if token.kind == "open":
            open_elements.push_element(token)
    open_elements.close_elements(0, len(tokens) - 1)
    return tokens


def unescape_attribute(value: str) -> str:
    """Decode character references. Without a semicolon, `&copy=2` is literal in an attribute."""

    def decode_reference(match: re.Match[str]) -> str:
        return unescape(match[0]) if match[0][1] == "#" or match[0][1:] in html5 else match[0]

    return re.sub(r"&#?[A-Za-z0-9]+[;=]?", decode_reference, value)


def _split_tokens(text: str) -> list[Token]:
    tokens: list[Token] = []
    offset = 0
    while match := _TOKEN.match(text, offset):
        tokens.append(token := _parse_token(match))
        offset = match.end()
        raw_text_pattern = _RAW_TEXT_PATTERNS.get(token.name) if token.kind == "open" else None
        if raw_text_pattern and (content := raw_text_pattern.match(text, offset)):
            tokens.append(Token("text", "", *content.span(), {}))
            offset = content.end()
    return tokens


def _parse_token(match: re.Match[str]) -> Token:
    if match["text"]:
        return Token("text", "", *match.span(), {})
    name, attribute_text = (match["name"] or "").lower(), match["rest"] or ""
    kind = "close" if match["closes"] else "open"
    if kind == "open" and (
        not name or name in _VOID_ELEMENTS or _SELF_CLOSED.search(attribute_text)
    ):
        kind = "standalone"
    attributes = {
        key.lower(): "".join(value)
        for key, *value in ATTRIBUTE_PATTERN.findall(attribute_text)[::-1]
    }
    return Token(kind, name, *match.span(), attributes)


def _set_translation_mode(token: Token, is_parent_translated: bool) -> None:
    # On <html> and <body>, translate="no" only disables the browser's own translation prompt.
    attributes = {} if token.name in ("html", "body") else token.attributes
    mode = attributes.get("translate", "inherit").lower()
    is_enabled = mode in ("", "yes")
    is_disabled = mode == "no" or "notranslate" in attributes.get("class", "").split()
    token.has_translated_attributes = is_enabled or (is_parent_translated and not is_disabled)
    token.is_translated = token.has_translated_attributes and (
        token.name not in UNTRANSLATED_ELEMENTS
        or (is_enabled and token.name not in ("script", "style"))
    )
