"""The translation work of one request, as jobs for a model's scheduler."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from anyio import CapacityLimiter, from_thread, to_thread
from starlette.types import Receive

from nmtflow.decoding.line_translator import Line
from nmtflow.server.metrics import ModelMetrics
from nmtflow.server.queries import PairQuery
from nmtflow.server.scheduler import BatchFunction, FairScheduler, Flow, FlowCancelledError
from nmtflow.text.politeness import POLITENESS_TOKENS
from nmtflow.translator import MAX_LINE_LENGTH, Translation, Translator
from nmtflow.utils.errors import UserError
from nmtflow.utils.parallel import iter_chunks

T = TypeVar("T")
R = TypeVar("R")

MAX_UNSPLIT_LENGTH = 2000
"""A longer text is scheduled sentence by sentence, and processed in the server's own process."""
LINE_OVERHEAD = 10
"""The fixed cost of a line, in characters."""
CHARACTERS_PER_SUBWORD = 4
MAX_THREADS_PER_MAP = 32
SEGMENTS_PER_JOB = 10_000
"""Bounds the time for which queueing a large document blocks the event loop."""


class ServedModel:
    def __init__(self, translator: Translator, metrics: ModelMetrics) -> None:
        self.translator, self.metrics = translator, metrics
        self.scheduler = FairScheduler(translator.worker_count, metrics.observe_batch)
        self.politeness_modes = ["neutral"] + [
            mode
            for mode, control_token in POLITENESS_TOKENS.items()
            if control_token in translator.text_processor.trained_special_tokens
        ]


@dataclass(frozen=True)
class _LineBatchFunction:
    """Compares by value, so that requests with equal options share a batch."""

    translator: Translator
    n_best: int
    alignment: bool

    def __call__(self, lines: list[Line]) -> list[list[Translation]]:
        return self.translator.translate_in_worker(lines, self.n_best, self.alignment)


class TranslationSession:
    """A context whose work is cancelled on exit, or when `receive` reports a disconnect."""

    def __init__(self, model: ServedModel, query: PairQuery, receive: Receive) -> None:
        if query.politeness not in model.politeness_modes:
            raise UserError(
                f"politeness={query.politeness!r} is not supported by this model. "
                f"Supported values: {', '.join(model.politeness_modes)}."
            )
        self._model, self._receive, self._flow = model, receive, Flow()
        self._politeness, self._terms = query.politeness, query.terms or None

    def __enter__(self) -> Self:
        self._disconnect_task = asyncio.create_task(self._cancel_on_disconnect())
        return self

    def __exit__(self, *_: object) -> None:
        self._disconnect_task.cancel()
        self._model.scheduler.cancel_flow(self._flow)

    async def translate_texts(
        self, texts: list[str], n_best: int = 1, alignment: bool = False
    ) -> list[list[Translation]]:
        """Return the n-best list of each of `texts`."""
        translator = self._model.translator
        if max(map(len, texts), default=0) > MAX_LINE_LENGTH:
            raise UserError(f"A line has more than {MAX_LINE_LENGTH:,} characters.")
        lines = [Line(text, self._terms, self._politeness) for text in texts]
        long_lines = [line for line in lines if _is_long(line.text)]
        short_lines = [line for line in lines if not _is_long(line.text)]
        long_results = await self.map_in_threads(
            lambda line: translator.translate_long_line(
                line, n_best, alignment, self._map_searches
            ),
            long_lines,
        )
        short_results = await self._model.scheduler.map_batches(
            self._flow,
            _LineBatchFunction(translator, n_best, alignment),
            short_lines,
            [len(line.text) + LINE_OVERHEAD for line in short_lines],
        )
        self._model.metrics.count_characters(sum(map(len, texts)))
        results = {True: iter(long_results), False: iter(short_results)}
        return [next(results[_is_long(text)]) for text in texts]

    def translate_segments(self, segments: list[str]) -> list[str]:
        """Return the translations of a document's `segments`. Call it within `map_in_threads`."""
        return [
            n_best[0].text
            for window in iter_chunks(segments, SEGMENTS_PER_JOB)
            for n_best in from_thread.run(self.translate_texts, window)
        ]

    async def map_in_threads(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Return `function(item)` for each of `items`, computed concurrently."""

        def call_function(item: T) -> R:
            if self._flow.is_cancelled:
                raise FlowCancelledError
            return function(item)

        if not items:
            return []
        # The threads mostly wait for the scheduler. A shared limit would block other requests.
        limiter = CapacityLimiter(MAX_THREADS_PER_MAP)
        return await asyncio.gather(
            *(to_thread.run_sync(call_function, item, limiter=limiter) for item in items)
        )

    def _map_searches(self, search: BatchFunction, subword_counts: list[int]) -> list[Any]:
        sizes = [CHARACTERS_PER_SUBWORD * count for count in subword_counts]
        return from_thread.run(
            self._model.scheduler.map_batches, self._flow, search, range(len(sizes)), sizes
        )

    async def _cancel_on_disconnect(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self._model.scheduler.cancel_flow(self._flow)


def _is_long(text: str) -> bool:
    return len(text) > MAX_UNSPLIT_LENGTH
