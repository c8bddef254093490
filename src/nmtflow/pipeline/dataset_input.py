"""Read the dataset that a `clean` or `read` job has as its input."""

from collections.abc import Iterator
from pathlib import Path

from nmtflow.config.data import ReaderConfig
from nmtflow.corpus.formats import TranslationUnit
from nmtflow.corpus.read import read_units
from nmtflow.pipeline.context import StageContext


def read_input_units(context: StageContext) -> Iterator[TranslationUnit]:
    download_directory = context.inputs.get("download")
    files = (
        sorted(filter(Path.is_file, download_directory.iterdir()))
        if download_directory
        else context.list_inputs("file")
    )
    if len(files) == 1 and len(set(context.languages)) == 1:
        files *= 2
    return read_units(files, *context.languages, ReaderConfig(**context.settings["reading"]))
