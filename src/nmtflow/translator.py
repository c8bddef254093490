"""The text-to-text API that distillation, evaluation, the CLI and user programs share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar, overload

from nmtflow.config.evaluation import DecodingConfig
from nmtflow.config.names import split_language_pair
from nmtflow.corpus.annotations import strip_features
from nmtflow.corpus.terms import read_term_candidates
from nmtflow.decoding.batching import SearchRequest
from nmtflow.decoding.line_translator import (
    Line,
    LineTranslator,
    Terms,
    Translation,
    TranslationBatch,
)
from nmtflow.decoding.model_loading import (
    ModelArgument,
    PathArgument,
    load_native_models,
    load_pretrained_model,
)
from nmtflow.decoding.search import BeamSearchConfig
from nmtflow.decoding.shallow_fusion import ShallowFusionConfig
from nmtflow.decoding.translation_workers import TranslationWorkers
from nmtflow.models.decoding_settings import read_decoding_settings
from nmtflow.models.pretrained import PretrainedModel, check_native_direction, is_pretrained_model
from nmtflow.text import politeness as politeness_rules
from nmtflow.text.politeness import Politeness
from nmtflow.utils.errors import UserError
from nmtflow.utils.parallel import count_available_cores, iter_chunks

__all__ = ["Terms", "Translation", "Translator"]

T = TypeVar("T")
R = TypeVar("R")
BatchMapper = Callable[[Callable[[list[int]], list[Any]], list[int]], list[Any]]
"""Calls a function on batches of indices, given each index's size, and orders the results."""


MAX_LINE_LENGTH = 1_000_000
MAX_BEAM_SIZE = 200


class Translator:
    """Translates with an nmtflow model, an ensemble, or a Hugging Face model. Thread-safe."""

    def __init__(
        self,
        *models: ModelArgument,
        device: str = "auto",
        precision: str = "auto",
        beam: int | None = None,
        length_penalty: float | None = None,
        dictionary: PathArgument | Terms | None = None,
        shortlist: bool = True,
        threads: int | None = None,
        fusion: ShallowFusionConfig | None = None,
        pair: str | None = None,
        prompt: str | None = None,
        codes: Sequence[str] | None = None,
    ) -> None:
        """Load `models`. Large inputs are distributed over `threads` cores.

        `beam` and `length_penalty` default to those that the first model was scored with. `pair`,
        `prompt` and `codes` give the direction of a Hugging Face model that does not state it.
        """
        if not models:
            raise UserError("Translator requires at least one model directory.")
        paths = [model for model in models if isinstance(model, str | PathLike)]
        self.pretrained_model: PretrainedModel | None = None
        if name := next(filter(is_pretrained_model, paths), None):
            if len(models) > 1 or fusion:
                raise UserError(f"{name} is a Hugging Face model, which cannot be in an ensemble.")
            languages = split_language_pair(pair) if pair else None
            self.pretrained_model = PretrainedModel.from_name_or_path(
                name, languages, prompt, codes
            )
            model = load_pretrained_model(
                self.pretrained_model, device, precision, threads or count_available_cores()
            )
        else:
            model = load_native_models(models, device, precision, shortlist, fusion)
        self.text_processor, self.max_length = model.text_processor, model.max_length
        self.source, self.target = (language.code for language in self.text_processor.languages)
        if not self.pretrained_model:
            check_native_direction(models[0], (self.source, self.target), pair, prompt, codes)
        if isinstance(dictionary, str | PathLike):
            terms = read_term_candidates(Path(dictionary), self.source, self.target)
        else:
            terms = {term: [target] for term, target in (dictionary or {}).items()}
        self._line_translator = LineTranslator(
            self.text_processor, model.run_search, self.max_length, terms, model.fusion
        )
        defaults = read_decoding_settings(Path(paths[0])) if paths else DecodingConfig()
        self._search_config = BeamSearchConfig(
            defaults.beam if beam is None else beam,
            length_penalty=defaults.length_penalty if length_penalty is None else length_penalty,
        )
        self._workers = TranslationWorkers(self._line_translator, threads, model.is_fork_safe)
        self.window_size, self.worker_count = self._workers.window_size, self._workers.worker_count

    @overload
    def translate(  # type: ignore[overload-overlap]
        self, lines: str, *, terms: Terms | None = ..., politeness: Politeness = ...
    ) -> str: ...
    @overload
    def translate(
        self,
        lines: Iterable[str],
        *,
        terms: Terms | Sequence[Terms] | None = ...,
        politeness: Politeness | Sequence[Politeness] = ...,
    ) -> list[str]: ...
    def translate(
        self,
        lines: str | Iterable[str],
        *,
        terms: Terms | Sequence[Terms] | None = None,
        politeness: Politeness | Sequence[Politeness] = "neutral",
    ) -> str | list[str]:
        """Return the best translation of a string, or of each string of an iterable."""
        n_best_lists = self.hypotheses(
            [lines] if isinstance(lines, str) else lines, 1, terms, politeness
        )
        texts = [best.text for best, *_ in n_best_lists]
        return texts[0] if isinstance(lines, str) else texts

    def hypotheses(
        self,
        lines: Iterable[str],
        n_best: int = 1,
        terms: Terms | Sequence[Terms] | None = None,
        politeness: Politeness | Sequence[Politeness] = "neutral",
        alignment: bool = False,
        split: bool = True,
        features: bool = False,
    ) -> Iterator[list[Translation]]:
        """Yield up to `n_best` translations of each line, in descending order of score.

        `terms` and `politeness` are either one value for all lines or a sequence with one value per
        line. With `features`, each word is followed by its predicted features, in the format of the
        training corpus.
        """
        batch = TranslationBatch([], self._build_search_config(n_best), alignment, split, features)
        for window in iter_chunks(
            self._iter_validated_lines(lines, terms, politeness), self.window_size
        ):
            yield from self._workers.translate_batch(batch._replace(lines=window))

    def translate_in_worker(
        self, lines: list[Line], n_best: int, alignment: bool
    ) -> list[list[Translation]]:
        """Translate `lines` as one batch. A server runs `worker_count` such calls at a time."""
        return self._workers.run_task(
            TranslationBatch(lines, self._build_search_config(n_best), alignment)
        )

    def translate_long_line(
        self, line: Line, n_best: int, alignment: bool, map_batches: BatchMapper
    ) -> list[Translation]:
        """Process the text of `line` in this thread, and let `map_batches` schedule its searches.

        Each index is a sentence, whose size is its number of subwords.
        """

        def run_search(request: SearchRequest) -> list[Any]:
            return map_batches(
                lambda indices: self._workers.run_task(request.select_sources(indices)),
                [len(source.ids) for source in request.sources],
            )

        line_translator = copy(self._line_translator)
        line_translator.run_search = run_search
        batch = TranslationBatch([line], self._build_search_config(n_best), alignment)
        return line_translator(batch)[0]

    def start_workers(self) -> None:
        """Fork the workers now instead of at the first large input. A server must call this."""
        self._workers.start_processes()

    def map_tasks(self, function: Callable[[T], R], tasks: Iterable[T]) -> Iterator[R]:
        """Like `map`, for a `function` that translates with this object.

        On a GPU, the tasks run concurrently in worker processes, and their searches are merged.
        """
        return self._workers.map_tasks(function, tasks)

    def _build_search_config(self, n_best: int) -> BeamSearchConfig:
        if not all(1 <= size <= MAX_BEAM_SIZE for size in (n_best, self._search_config.beam_size)):
            raise UserError(f"beam and n_best must be between 1 and {MAX_BEAM_SIZE}.")
        return replace(self._search_config, n_best=n_best)

    def _iter_validated_lines(
        self,
        lines: Iterable[str],
        terms: Terms | Sequence[Terms] | None,
        politeness: Politeness | Sequence[Politeness],
    ) -> Iterator[Line]:
        modes = {politeness} if isinstance(politeness, str) else set(politeness)
        for mode in modes - {"neutral"}:
            if mode not in politeness_rules.POLITENESS_TOKENS:
                raise UserError(f"politeness must be formal, informal or neutral, not {mode}.")
            if (
                politeness_rules.POLITENESS_TOKENS[mode]
                not in self.text_processor.trained_special_tokens
            ):
                raise UserError(
                    f"politeness={mode!r} is not supported by this model: "
                    f"its training data had too few {mode} sentences."
                )
        shared_terms = None if terms is None or isinstance(terms, Sequence) else dict(terms)
        for index, line in enumerate(lines):
            if len(line) > MAX_LINE_LENGTH:
                raise UserError(f"Line {index + 1} has more than {MAX_LINE_LENGTH:,} characters.")
            try:
                line_terms = dict(terms[index]) if isinstance(terms, Sequence) else shared_terms
                mode = politeness if isinstance(politeness, str) else politeness[index]
            except IndexError:
                raise UserError(
                    "terms and politeness must be a single value or have one value per line. "
                    f"Line {index + 1} has none."
                ) from None
            yield Line(strip_features(line) if self.pretrained_model else line, line_terms, mode)
