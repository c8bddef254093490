"""Translate raw text with a model that was exported to CTranslate2.

This module and its imports form the package in an export's `runtime` directory.
"""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from nmtflow.decoding.ctranslate2_generator import CTranslate2Generator
from nmtflow.decoding.generation import GenerationOptions
from nmtflow.decoding.pretrained_search import PretrainedSearcher
from nmtflow.export import EXPORT_FORMAT_VERSION, EXPORT_METADATA_FILE, import_ctranslate2
from nmtflow.export.native_search import NativeSearcher
from nmtflow.text.processor import TextProcessor
from nmtflow.text.request import LineRequest, TranslationOptions
from nmtflow.utils.errors import UserError
from nmtflow.utils.files import read_json
from nmtflow.utils.parallel import iter_chunks

WINDOW_SIZE = 4096
"""The number of lines that are translated together."""


class ExportedTranslator:
    """Runs an exported model with nmtflow's preprocessing and postprocessing."""

    def __init__(
        self,
        folder: str | PathLike[str],
        beam: int | None = None,
        length_penalty: float | None = None,
        **options: Any,
    ) -> None:
        """Load the model in `folder`. `beam` and `length_penalty` default to those that it was
        scored with. `options`, such as `device`, are passed to `ctranslate2.Translator`.
        """
        self._searcher: NativeSearcher | PretrainedSearcher
        try:
            metadata = read_json(Path(folder, EXPORT_METADATA_FILE))
            if metadata["format"] > EXPORT_FORMAT_VERSION:
                raise UserError(f"{folder} was exported by a newer nmtflow. Upgrade nmtflow.")
            self._max_length = metadata["max_length"]
            engine = import_ctranslate2().Translator(str(folder), **options)
            if "direction" in metadata:
                generator = CTranslate2Generator(Path(folder), metadata["direction"], engine)
                self._searcher = PretrainedSearcher(generator, metadata["languages"])
            else:
                text_processor = TextProcessor.from_directory(Path(folder, "text"))
                self._searcher = NativeSearcher(text_processor, engine)
            defaults = metadata.get("decode", {"beam": 5, "length_penalty": 1.0})
            self._options = GenerationOptions(
                defaults["beam"] if beam is None else beam,
                1,
                defaults["length_penalty"] if length_penalty is None else length_penalty,
            )
        except (OSError, ValueError, LookupError, TypeError, RuntimeError) as error:
            raise UserError(f"{folder} cannot be loaded as an exported model: {error}") from None

    def translate(self, lines: Sequence[str]) -> list[str]:
        return [
            text
            for window in iter_chunks(lines, WINDOW_SIZE)
            for text in self._translate_window(window)
        ]

    def _translate_window(self, lines: list[str]) -> list[str]:
        requests = [
            LineRequest(self._searcher.text_processor, line, TranslationOptions(), self._max_length)
            for line in lines
        ]
        items = [
            (segment.encoded, request.needs_alignment())
            for request in requests
            for segment in request.segments
            if segment.encoded
        ]
        n_best_lists = iter(
            self._searcher.search_sentences(
                [source for source, _ in items], [flag for _, flag in items], self._options
            )
        )
        return [
            request.assemble_translation(
                [next(n_best_lists)[0] if segment.encoded else None for segment in request.segments]
            ).text
            for request in requests
        ]
