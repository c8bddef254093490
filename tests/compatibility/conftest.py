import json
import tarfile
from pathlib import Path

import pytest

FIXTURE_DIRECTORY = Path(__file__).with_name("fixtures")


@pytest.fixture
def extract_fixture(tmp_path):
    """Return a function from a fixture's name to its extracted directory and recorded results."""

    def extract_archive(name):
        with tarfile.open(FIXTURE_DIRECTORY / f"{name}.tar.xz") as archive:
            archive.extractall(tmp_path / name, filter="data")
        return tmp_path / name, json.loads((FIXTURE_DIRECTORY / f"{name}.json").read_text("utf-8"))

    return extract_archive
