"""The positions of the text lines in SRT and WebVTT files."""

import re
from typing import NamedTuple

from nmtflow.utils.errors import UserError

Span = tuple[int, int]

_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|$)")
_TIMESTAMP = r"(?:(\d{1,9}) ?: ?)?(\d\d?) ?: ?(\d\d?)(?: ?[.,:] ?(\d{1,4}))?"
_TIMING = re.compile(rf"[\s\ufeff]*{_TIMESTAMP}\s*-->\s*{_TIMESTAMP}(?!\S)")
_TIMING_CANDIDATE = re.compile(r"\s*+-?\d++:\d.*?[-–—] ?>|.*?-->\s*\d+:\d")
_COUNTER = re.compile(r"[\s\ufeff]*\d+\s*")
_WEBVTT_SIGNATURE = re.compile(r"\s*WEBVTT(?!\S)")
_WEBVTT_OTHER_BLOCK = re.compile(r"(?:NOTE|STYLE|REGION)(?!\S)")


class Cue(NamedTuple):
    start_seconds: float
    end_seconds: float
    line_spans: list[Span]
    """The spans of the lines of text that are not blank."""


def parse_srt(text: str, display_name: str) -> list[Cue]:
    """Parse `text`. As in players, counters and the blank lines between cues are optional."""
    cues: list[Cue] = []
    lines = list(_LINE.finditer(text))
    for index, line in enumerate(lines):
        next_line = lines[index + 1][1] if index + 1 < len(lines) else ""
        if _TIMING_CANDIDATE.match(line[1]):
            cues.append(_parse_timing(line[1], index + 1, display_name, "00:01:02,500"))
        elif _COUNTER.fullmatch(line[1]) and _TIMING_CANDIDATE.match(next_line):
            continue
        elif line[1].strip() and not cues:
            raise UserError(
                f"{display_name}, line {index + 1}: text precedes the first timing line of an SRT "
                f"cue: {line[1][:60]!r}."
            )
        elif line[1].strip():
            cues[-1].line_spans.append(line.span(1))
    return cues


def parse_webvtt(text: str, display_name: str) -> list[Cue]:
    if not _WEBVTT_SIGNATURE.match(text):
        raise UserError(f"{display_name}, line 1: a WebVTT file must start with WEBVTT.")
    cues: list[Cue] = []
    block_type = ""
    for line_number, line in enumerate(_LINE.finditer(text), 1):
        if not line[1]:
            block_type = ""
        elif not block_type and _WEBVTT_OTHER_BLOCK.match(line[1]):
            block_type = "other"
        elif (_TIMING if block_type == "other" else _TIMING_CANDIDATE).match(line[1]):
            cues.append(_parse_timing(line[1], line_number, display_name, "00:01:02.500"))
            block_type = "cue"
        elif block_type == "cue" and line[1].strip():
            cues[-1].line_spans.append(line.span(1))
    return cues


def _parse_timing(line: str, line_number: int, display_name: str, example: str) -> Cue:
    if not (match := _TIMING.match(line)):
        raise UserError(
            f"{display_name}, line {line_number}: {line[:60]!r} is not a valid timing line. "
            f"Expected two timestamps such as {example}, separated by -->."
        )
    start_seconds, end_seconds = (
        3600 * int(hours) + 60 * int(minutes) + float(f"{seconds}.{fraction}")
        for hours, minutes, seconds, fraction in (match.groups("0")[:4], match.groups("0")[4:])
    )
    return Cue(start_seconds, end_seconds, [])
