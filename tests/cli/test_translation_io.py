import pytest

from nmtflow.cli.translation_io import check_paths
from nmtflow.utils.errors import UserError


@pytest.mark.parametrize("input_format", ["markdown", "docx", "srt", "vtt", "json"])
def test_document_without_its_source_text_is_not_overwritten(tmp_path, input_format):
    (path := tmp_path / "document").touch()
    with pytest.raises(UserError, match="would overwrite the input"):
        check_paths(path, path, input_format)


def test_docx_is_not_written_to_a_terminal(monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    with pytest.raises(UserError, match="Pass --output"):
        check_paths(None, None, "docx")
