"""Distribution of a translated sentence over the cues and lines of its source."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate, pairwise

import regex

from nmtflow.documents.segment import InlineCode, SegmentPart, match_paired_codes

PUNCTUATION_BONUS = 0.3
"""The fraction of a slot by which a split may move to follow punctuation, as in the source."""
_UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# No line starts with closing punctuation or a dash, which would mark a new speaker.
_SPLIT_POSITION = regex.compile(
    rf"""(?x) (?<=[^\s\p{{Ps}}«]) [ ]+ (?=[^\s!?:;%»\p{{Pe}}\p{{Pd}}])
    | (?<=[{_UNSPACED_SCRIPTS}、。，！？]) (?=[{_UNSPACED_SCRIPTS}]) (?![\p{{M}}\p{{Lm}}])"""
)
_PUNCTUATION = regex.compile(r"[\p{Terminal_Punctuation}…]")
_CODE_CHARACTER = "\ufffc"


def split_parts(parts: list[SegmentPart], sources: Sequence[str]) -> list[list[SegmentPart]]:
    """Split `parts` between words into slots, with lengths in proportion to those of `sources`.

    No slot is without text, so there are fewer slots than sources if there are too few words.
    """
    text = "".join(map(_get_visible_text, parts))
    split_spans = _select_split_spans(text, sources)[::-1]
    slots: list[list[SegmentPart]] = [[]]
    offset = skip_end = 0
    for part in parts:
        if isinstance(part, InlineCode):
            # Opening tags and variables belong to the next word, and other codes to the previous.
            if part.kind in ("open", "word") and split_spans and split_spans[-1][0] <= offset:
                skip_end = split_spans.pop()[1]
                slots.append([])
            slots[-1].append(part)
        else:
            end = offset + len(part)
            while split_spans and split_spans[-1][0] < end:
                split_start, split_end = split_spans.pop()
                slots[-1].append(text[max(offset, skip_end) : split_start])
                skip_end = split_end
                slots.append([])
            slots[-1].append(text[max(offset, skip_end) : end])
        offset += len(_get_visible_text(part))
    return slots


def close_tags_in_slots(
    slots: list[list[SegmentPart]], should_close: Sequence[bool]
) -> list[list[SegmentPart]]:
    """Close the open tags at the end of each slot for which `should_close`, then reopen them."""
    parts = [part for slot in slots for part in slot]
    partner_indices = match_paired_codes(parts)
    open_indices: list[int] = []
    result: list[list[SegmentPart]] = []
    reopened_tags: list[SegmentPart] = []
    index = 0
    for slot, is_closed in zip(slots, should_close, strict=False):
        for _ in slot:
            if partner_indices.get(index, index) > index:
                open_indices.append(index)
            elif index in partner_indices:
                open_indices.pop()
            index += 1
        indices = open_indices if is_closed else []
        closing_tags = [parts[partner_indices[open_index]] for open_index in reversed(indices)]
        result.append([*reopened_tags, *slot, *closing_tags])
        reopened_tags = [parts[open_index] for open_index in indices]
    return result


def _get_visible_text(part: SegmentPart) -> str:
    return part if isinstance(part, str) else _CODE_CHARACTER * (part.kind == "word")


def _select_split_spans(text: str, sources: Sequence[str]) -> list[tuple[int, int]]:
    """Return the spans of the whitespace between the slots of `text`."""
    spans = [match.span() for match in _SPLIT_POSITION.finditer(text)]
    weights = [len(source) + 1 for source in sources]
    if len(spans) < len(weights):
        return spans
    scale = (len(text) + 1) / sum(weights)
    selected_spans, low = [], 0
    for index, (weight_sum, slot_weights) in enumerate(
        zip(accumulate(weights), pairwise(weights), strict=False)
    ):
        ideal_offset = weight_sum * scale - 1
        bonus = PUNCTUATION_BONUS * min(slot_weights) * scale
        bonus *= bool(_PUNCTUATION.match(sources[index][-1]))
        # Leave a split position for each remaining slot.
        high = len(spans) - (len(weights) - 2 - index)
        first = max(low, bisect_left(spans, (ideal_offset - 2 * bonus,), low, high) - 1)
        last = min(high, bisect_left(spans, (ideal_offset + 2 * bonus,), low, high) + 1)
        costs = [
            abs(start - ideal_offset) - bonus * bool(_PUNCTUATION.match(text[start - 1]))
            for start, _ in spans[first:last]
        ]
        low = first + costs.index(min(costs)) + 1
        selected_spans.append(spans[low - 1])
    return selected_spans
