import pytest

from nmtflow.documents.document import translate_file_content
from nmtflow.utils.errors import UserError


def uppercase_lines(lines):
    return [line.upper() for line in lines]


def translate_content(file_name, data, **options):
    return translate_file_content(file_name, data, uppercase_lines, ("en", "de"), **options)


@pytest.mark.parametrize(
    ("file_name", "data", "expected"),
    [
        ("a.TXT", "café\r\n\r\nb\n".encode("utf-16"), "CAFÉ\r\n\r\nB\n".encode()),
        ("a.txt", b"", b""),
        ("a.htm", b"<p>a", b"<p>A"),
    ],
)
def test_suffix_selects_the_format(file_name, data, expected):
    assert translate_content(file_name, data) == expected


def test_unknown_suffix_is_rejected():
    with pytest.raises(UserError, match=r"a\.xyz has an unsupported suffix.*\.html"):
        translate_content("a.xyz", b"a")


def test_size_limit_is_enforced():
    with pytest.raises(UserError, match=r"a\.txt exceeds 0\.001 MB"):
        translate_content("a.txt", b"a" * 1001, max_bytes=1000)


@pytest.mark.parametrize(
    ("file_name", "format_name"),
    [("a.PDF", "PDF"), ("a.pptx", "PowerPoint"), ("a.doc", "binary Word"), ("a.yml", "YAML")],
)
def test_known_unsupported_format_is_named(file_name, format_name):
    with pytest.raises(UserError, match=f"{file_name}: the {format_name} format is not supported"):
        translate_content(file_name, b"a")


def test_invalid_bytes_are_reported_with_their_line():
    with pytest.raises(UserError, match=r"a\.md, line 2: invalid bytes for the encoding utf-8"):
        translate_content("a.md", "é é é\n".encode() + b"\xff")
