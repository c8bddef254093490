"""The input formats of `translate`, and the file name suffixes that select them."""

from enum import StrEnum

from nmtflow.utils.errors import UserError


class InputFormat(StrEnum):
    TEXT = "text"
    HTML = "html"
    XLIFF = "xliff"
    PO = "po"
    MARKDOWN = "markdown"
    DOCX = "docx"
    SRT = "srt"
    VTT = "vtt"
    JSON = "json"


_SUFFIXES_BY_FORMAT = {
    InputFormat.TEXT: ".txt",
    InputFormat.HTML: ".html .htm .xhtml",
    InputFormat.XLIFF: ".xlf .xliff .sdlxliff .mqxliff .mxliff",
    InputFormat.PO: ".po .pot",
    InputFormat.MARKDOWN: ".md .markdown .mdown .mkd",
    InputFormat.DOCX: ".docx .docm .dotx .dotm",
    InputFormat.SRT: ".srt",
    InputFormat.VTT: ".vtt",
    InputFormat.JSON: ".json .arb",
}
FORMAT_BY_SUFFIX = {
    suffix: input_format
    for input_format, suffixes in _SUFFIXES_BY_FORMAT.items()
    for suffix in suffixes.split()
}
SUPPORTED_SUFFIXES = tuple(sorted(FORMAT_BY_SUFFIX))
_UNSUPPORTED_FORMATS = {
    # advice: {format name: suffixes}
    "Save it as DOCX.": {
        "PDF": ".pdf", "binary Word": ".doc .dot", "Rich Text (RTF)": ".rtf",
        "OpenDocument text": ".odt .ott .fodt", "Apple Pages": ".pages", "WordPerfect": ".wpd",
    },
    "Convert it to XLIFF with a CAT tool.": {
        "PowerPoint": ".pptx .pptm .ppsx .potx .ppt", "Excel": ".xlsx .xlsm .xlsb .xltx .xls",
        "OpenDocument": ".odp .ods .odg", "EPUB": ".epub", "InDesign": ".idml .indd",
    },
    "Convert it to XLIFF or PO, or pass --format text to translate all its lines.": {
        "YAML": ".yaml .yml", "TOML": ".toml", "INI": ".ini", "XML": ".xml .dita .svg",
        "CSV": ".csv", "TSV": ".tsv", "JSON Lines": ".jsonl .ndjson", "JSON5": ".json5 .jsonc",
        "TMX": ".tmx", "TBX": ".tbx", "Java properties": ".properties", "RESX": ".resx .resw",
        "Apple strings": ".strings .stringsdict .xcstrings", "Fluent": ".ftl", "MDX": ".mdx",
        "reStructuredText": ".rst", "AsciiDoc": ".adoc .asciidoc", "LaTeX": ".tex",
        "Qt Linguist": ".ts", "Jupyter notebook": ".ipynb", "email": ".eml",
    },
    "Convert it to SRT or WebVTT.": {
        "SubStation Alpha": ".ass .ssa", "TTML": ".ttml .dfxp", "SubViewer": ".sbv .sub",
    },
    "Translate its PO file.": {"compiled gettext": ".mo"},
    "Unpack it and translate each file.": {"archive": ".zip .tar .tgz .7z .rar .sdlppx .mqxlz"},
}  # fmt: skip


def get_input_format(suffix: str, display_name: str) -> InputFormat:
    """Return the format of a file with the lowercase `suffix`. An unknown suffix means text."""
    for advice, formats in _UNSUPPORTED_FORMATS.items():
        for name, suffixes in formats.items():
            if suffix in suffixes.split():
                raise UserError(f"{display_name}: the {name} format is not supported. {advice}")
    return FORMAT_BY_SUFFIX.get(suffix, InputFormat.TEXT)
