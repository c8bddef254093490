"""Translation of SRT and WebVTT subtitles. A sentence may span several lines and cues."""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple

import regex

from nmtflow.documents.segment import (
    PROSE_VARIABLE_PATTERN,
    EscapeFunction,
    InlineCode,
    Segment,
    SegmentPart,
    has_words,
    match_paired_codes,
    merge_text_parts,
    protect_variables,
)
from nmtflow.documents.subtitle_cues import Cue, Span, parse_srt, parse_webvtt
from nmtflow.documents.subtitle_wrapping import close_tags_in_slots, split_parts
from nmtflow.documents.template import (
    Edit,
    TranslateFunction,
    join_output_lines,
    splice_edits,
    translate_template,
)

MAX_GAP_SECONDS = 2.0
"""A sentence does not continue after a longer pause between cues."""
MAX_SENTENCE_LINE_COUNT = 8
"""Limits the segments of subtitles without punctuation."""
_STYLE_TAG = r"</?[A-Za-z][^<>]*>"
_CODE = re.compile(
    r"<rt>[^<>]*</rt>|<(?P<slash>/?)(?P<name>[A-Za-z]++)[^<>]*>|<[\d:.]+>|\{(?:\\|[A-Za-z]:)[^{}]*\}"
    r"|\\[Nnh]"
)
_LINE_PREFIX = re.compile(
    rf"(?:(?:{_STYLE_TAG}|\s)*?(?P<marker>[-‐–—♪♫]|>>|&gt;&gt;|<v[ .][^<>]*>|\{{\\[^{{}}]*\}}))*\s*"
)
"""Dialogue dashes, speaker and position tags, and the tags that precede them."""
_LINE_SUFFIX = regex.compile(r"(?r)(?:[\s♪♫]|</v>)*\Z")
_SENTENCE_END = regex.compile(r"(?r)(?:[\p{Sentence_Terminal}…\])♪♫]|--|—)[\p{Pf}\"'」\s]*\Z")
_UTTERANCE_START = regex.compile(r"[\[(]|\p{Lu}[\p{Lu}\d .'-]+:")
"""A sound description or a speaker's name."""
_METADATA = re.compile(r'\s*\{\s*"')
_SRT_SYNTAX = re.compile(r"-->|<(?=/?[A-Za-z]|[ /]++[A-Za-z]++ *>)|\{(?=\\|[A-Za-z]:)|\\(?=[Nnh])")
_SRT_REPLACEMENTS = {"<": "＜", "{": "｛", "\\": "＼"}


class _Line(NamedTuple):
    cue: Cue
    span: Span
    """The span of `parts`, which excludes the line's prefix and suffix."""
    parts: list[SegmentPart]
    plain_text: str
    has_marker: bool
    """Whether the line starts with a dash or a speaker, and thus continues no sentence."""


@dataclass(frozen=True)
class _SubtitleSegment(Segment):
    lines: list[_Line]
    separators: list[str]
    """The document text between each two lines."""
    reopens_tags: list[bool]
    """For each line, whether the next one reopens a tag that this one closes."""

    def render_parts(self, parts: list[SegmentPart]) -> str:
        if not has_words(parts) and not any(isinstance(part, InlineCode) for part in parts):
            return self.raw
        cues = [
            list(indices)
            for _, indices in groupby(
                range(len(self.lines)), lambda index: id(self.lines[index].cue)
            )
        ]
        sources = [line.plain_text for line in self.lines]
        slots = split_parts(parts, [" ".join(sources[index] for index in cue) for cue in cues])
        slots = close_tags_in_slots(slots, [True] * len(slots))
        # A translation with fewer words than cues stays on the screen until the last cue ends.
        slots += [slots[-1]] * (len(cues) - len(slots))
        pieces = []
        for cue, slot in zip(cues, slots, strict=True):
            lines = split_parts(slot, [sources[index] for index in cue])
            lines = close_tags_in_slots(lines, self.reopens_tags[cue[0] :])
            for position, index in enumerate(cue):
                separator = self.separators[index - 1] if index else ""
                if position < len(lines):
                    pieces += [separator, super().render_parts(lines[position]).strip()]
                else:
                    pieces.append(re.sub(r"\s*[\r\n]\s*", "", separator))
        return "".join(pieces)


def translate_subtitles(
    text: str, translate: TranslateFunction, display_name: str, is_webvtt: bool
) -> str:
    cues = (parse_webvtt if is_webvtt else parse_srt)(text, display_name)
    lines = (
        _parse_line(text, cue, span, html.unescape if is_webvtt else str)
        for cue in cues
        if cue.line_spans and not _METADATA.match(text, cue.line_spans[0][0])
        for span in cue.line_spans
    )
    escape = _escape_webvtt if is_webvtt else _escape_srt
    edits = (_build_edit(text, sentence, escape) for sentence in _group_lines(lines))
    return translate_template(splice_edits(text, edits), join_output_lines(translate))


def _parse_line(text: str, cue: Cue, span: Span, unescape: EscapeFunction) -> _Line:
    prefix = _LINE_PREFIX.match(text, *span)
    assert prefix
    suffix = _LINE_SUFFIX.search(text, prefix.end(), span[1])
    assert suffix
    offset, end = prefix.end(), suffix.start()
    parts: list[SegmentPart] = []
    for match in _CODE.finditer(text, offset, end):
        code = InlineCode(match[0], "ordered")
        if match["name"]:
            code = InlineCode(
                match[0], "close" if match["slash"] else "open", match["name"].lower()
            )
        parts += [unescape(text[offset : match.start()]), code]
        offset = match.end()
    parts = merge_text_parts([*parts, unescape(text[offset:end])])
    plain_text = "".join(part for part in parts if isinstance(part, str)).strip()
    has_marker = bool(re.sub(r"\{\\[^{}]*\}|<(?!v)[^<>]*>|\s", "", prefix[0]))
    return _Line(cue, (prefix.end(), end), parts, plain_text, has_marker)


def _group_lines(lines: Iterator[_Line]) -> Iterator[list[_Line]]:
    """Yield the lines of each segment. Lines without words belong to none."""
    group: list[_Line] = []
    for line in lines:
        is_text = has_words([line.plain_text])
        if group and not (
            is_text and len(group) < MAX_SENTENCE_LINE_COUNT and _is_continuation(group[-1], line)
        ):
            yield group
            group = []
        group += [line] * is_text
    if group:
        yield group


def _is_continuation(previous: _Line, line: _Line) -> bool:
    """Return whether `line` continues a sentence of the `previous` line."""
    if (
        line.has_marker
        or _UTTERANCE_START.match(line.plain_text)
        or _SENTENCE_END.search(previous.plain_text)
    ):
        return False
    if line.cue is previous.cue:
        return True
    # A timestamp tag is valid only in its own cue.
    has_timestamps = any(
        isinstance(part, InlineCode) and part.raw[1].isdigit()
        for part in (*previous.parts, *line.parts)
    )
    # Titles and song lyrics have no final punctuation, and each starts with a capital.
    is_one_sentence = not line.plain_text[0].isupper() or (
        (previous.plain_text.endswith(",") or previous.plain_text.split()[-1].islower())
        and regex.search(r"\p{Terminal_Punctuation}", line.plain_text)
    )
    gap_seconds = line.cue.start_seconds - previous.cue.end_seconds
    return bool(is_one_sentence) and not has_timestamps and abs(gap_seconds) <= MAX_GAP_SECONDS


def _build_edit(text: str, lines: list[_Line], escape: EscapeFunction) -> Edit:
    lines = list(_trim_unpaired_codes(lines))
    parts = list(lines[0].parts)
    reopens_tags = []
    for line in lines[1:]:
        # "<i>a</i>" and "<i>b</i>" form one element, so that all words between them are in it.
        count = _count_reopened_tags(parts, line.parts)
        parts[len(parts) - count :] = [" ", *line.parts[count:]]
        reopens_tags.append(count > 0)
    start, end = lines[0].span[0], lines[-1].span[1]
    segment = _SubtitleSegment(
        protect_variables(parts, escape, PROSE_VARIABLE_PATTERN),
        escape,
        text[start:end],
        lines,
        [text[previous.span[1] : line.span[0]] for previous, line in pairwise(lines)],
        [*reopens_tags, False],
    )
    return start, end, [segment if has_words(segment.parts) else segment.raw]


def _count_reopened_tags(parts: list[SegmentPart], next_parts: list[SegmentPart]) -> int:
    """Return how many elements end with `parts`, and are opened again by `next_parts`."""
    partner_indices = match_paired_codes(parts)
    count = 0
    while (index := partner_indices.get(len(parts) - 1 - count)) is not None:
        if parts[index] != next_parts[count]:
            break
        count += 1
    return count


def _trim_unpaired_codes(lines: list[_Line]) -> Iterator[_Line]:
    """Exclude the codes at the ends of each line that have no partner in `lines`."""
    partner_indices = match_paired_codes([part for line in lines for part in line.parts])
    offset = 0
    for line in lines:
        indices = [
            index
            for index, part in enumerate(line.parts)
            if isinstance(part, str) or offset + index in partner_indices
        ]
        prefix_length, suffix_length = (
            sum(len(code.raw) for code in codes if isinstance(code, InlineCode))
            for codes in (line.parts[: indices[0]], line.parts[indices[-1] + 1 :])
        )
        span = line.span[0] + prefix_length, line.span[1] - suffix_length
        yield line._replace(span=span, parts=line.parts[indices[0] : indices[-1] + 1])
        offset += len(line.parts)


def _escape_webvtt(text: str) -> str:
    return html.escape(text, quote=False)


def _escape_srt(text: str) -> str:
    """SRT has no escapes, so replace whatever would start a tag or a timing line."""
    return _SRT_SYNTAX.sub(lambda match: _SRT_REPLACEMENTS.get(match[0], "→"), text)
