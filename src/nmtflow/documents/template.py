"""Document templates: sequences of literal text and translatable segments."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from nmtflow.documents.segment import (
    EscapeFunction,
    InlineCode,
    Segment,
    SegmentPart,
    has_words,
    protect_variables,
)

TranslateFunction = Callable[[list[str]], Iterable[str]]
DocumentTemplate = list[str | Segment]
Edit = tuple[int, int, DocumentTemplate]
"""The start and end offsets of a span of a document, and its replacement."""


def build_segment(
    parts: Iterable[SegmentPart], escape: EscapeFunction, raw: str
) -> DocumentTemplate:
    """Return a template with one segment of `parts`, in which variables become inline codes.

    If the text has no alphanumeric character, return `raw` as a literal instead.
    """
    segment_parts = protect_variables(parts, escape)
    return [Segment(segment_parts, escape, raw) if has_words(segment_parts) else raw]


def escape_template(template: DocumentTemplate, escape: EscapeFunction) -> DocumentTemplate:
    """Apply `escape` to `template`, to embed it in a document with another syntax."""

    def escape_segment(original: Segment) -> Segment:
        parts = [
            part._replace(raw=escape(part.raw)) if isinstance(part, InlineCode) else part
            for part in original.parts
        ]
        return replace(
            original,
            parts=parts,
            escape=lambda text: escape(original.escape(text)),
            raw=escape(original.raw),
        )

    return [escape(item) if isinstance(item, str) else escape_segment(item) for item in template]


def splice_edits(text: str, edits: Iterable[Edit]) -> DocumentTemplate:
    """Return `text` as a template, with the (start, end, replacement) `edits` applied.

    `edits` must be sorted by position.
    """
    template: DocumentTemplate = []
    offset = 0
    for start, end, replacement in edits:
        template += [text[offset:start], *replacement]
        offset = end
    return [*template, text[offset:]]


def translate_segments(segments: Iterable[Segment], translate: TranslateFunction) -> list[str]:
    """Return the translation of each segment, with placeholders. Duplicates are translated once."""
    sources = [segment.format_source() for segment in segments]
    lines = list(dict.fromkeys(sources))
    translations = dict(zip(lines, translate(lines), strict=True))
    return [translations[source] for source in sources]


def translate_templates(
    templates: list[DocumentTemplate], translate: TranslateFunction
) -> list[str]:
    """Translate the segments of all `templates` in one call, and return the text of each."""
    segments = (item for template in templates for item in template if isinstance(item, Segment))
    translations = iter(translate_segments(segments, translate))
    return [
        "".join(
            item if isinstance(item, str) else item.render_translation(next(translations))
            for item in template
        )
        for template in templates
    ]


def translate_template(template: DocumentTemplate, translate: TranslateFunction) -> str:
    return translate_templates([template], translate)[0]


def join_output_lines(translate: TranslateFunction) -> TranslateFunction:
    """Wrap `translate` for a format in which a line break is syntax, so that none is added."""

    def translate_lines(lines: list[str]) -> Iterator[str]:
        for source, translation in zip(lines, translate(lines), strict=True):
            yield translation if translation == source else " ".join(translation.splitlines())

    return translate_lines
