"""The selectors of ICU MessageFormat and Fluent messages. Each branch is translated separately."""

import re
from collections.abc import Iterator

from nmtflow.text.aligned_text import Span
from nmtflow.text.syntax.verbatim import find_verbatim_spans

_ICU_HEADER = r"\{\s*+\w++\s*+,\s*+(?:plural|selectordinal|select)\s*+,(?:\s*+offset:\s*\d+)?"
_FLUENT_HEADER = r"\{\s*+(?:[$-][\w.-]+?|[A-Z]++\([^{}\n]{0,200}\))\s*+->"
# One line of a file may hold only branches: "  one {# file}".
_BRANCH_LINE = re.compile(
    r"(?P<indent>[ \t]*+)(?:(?P<category>=\d+|zero|one|two|few|many|other)|\w++)"
    r"[ ]*+(?P<branches>\{.*\})\s*$"
)
_HEADER = re.compile(f"{_ICU_HEADER}|{_FLUENT_HEADER}")
_ICU_SELECTOR = re.compile(r"\s*+(?:[=\w.-]++\s*+\{|\})")
_TOKEN = re.compile(
    rf"(?P<icu>{_ICU_HEADER})|(?P<fluent>{_FLUENT_HEADER})"
    r"|(?P<variant>\*?\[\s*[\w.-]+\s*\])|(?P<quoted>'[{}#][^']{0,100}')|[{}]"
)


def find_message_syntax(text: str) -> list[Span]:
    """Return the spans of `text` that select a branch: `{n, plural, one {`, `}`, `*[other]`."""
    if "{" not in text:
        return []
    if _HEADER.search(text):
        return list(_iter_syntax_spans(text, []))
    return list(_iter_syntax_spans(text, ["icu"])) if _is_branch_line(text) else []


def _is_branch_line(text: str) -> bool:
    """Tell `  male {He left}` and `  one {file}` from a phrase with a variable: `  by {name}`."""
    if not (match := _BRANCH_LINE.match(text)):
        return False
    if match["indent"] and match["category"]:
        return True
    is_variable = any(start == 0 for start, _ in find_verbatim_spans(match["branches"]))
    return bool(match["indent"] or match["category"]) and not is_variable


def _iter_syntax_spans(text: str, stack: list[str]) -> Iterator[Span]:
    """`stack` has the type of each open brace: icu, branch, fluent or argument."""
    offset = 0
    while True:
        context = stack[-1] if stack else ""
        if context == "icu":
            if not (match := _ICU_SELECTOR.match(text, offset)):
                stack.pop()
                continue
            stack[-1:] = [] if match[0].endswith("}") else ["icu", "branch"]
            yield match.span()
        elif not (match := _TOKEN.search(text, offset)):
            return
        elif match.lastgroup in ("icu", "fluent"):
            stack.append(match.lastgroup)
            yield match.span()
        elif match[0] == "{":
            stack.append("argument")
        elif match[0] == "}":
            del stack[-1:]
            if context != "argument":
                yield match.span()
        elif match["quoted"] or context == "fluent":
            yield match.span()
        offset = match.end()
