"""Prometheus metrics. No label value comes from a request, so the number of series is bounded."""

import time
from collections.abc import Callable, Collection
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_DURATION_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
_ITEM_COUNT_BUCKETS = (1, 2, 4, 8, 16, 32, 64, 256, 1024)
_PAIR_LABELS = ("source", "target")


class ModelMetrics(NamedTuple):
    """The series of one language pair."""

    characters: Counter
    batch_items: Histogram
    batch_duration: Histogram

    def count_characters(self, character_count: int) -> None:
        self.characters.inc(character_count)

    def observe_batch(self, item_count: int, seconds: float) -> None:
        self.batch_items.observe(item_count)
        self.batch_duration.observe(seconds)


class ServerMetrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self.request_duration = Histogram(
            "nmtflow_request_duration_seconds",
            "Time from the start of a request to its response.",
            ("route", "status"),
            buckets=_DURATION_BUCKETS,
            registry=self.registry,
        )
        self._model_metrics = ModelMetrics(
            Counter(
                "nmtflow_translated_characters",
                "Source characters that were translated.",
                _PAIR_LABELS,
                registry=self.registry,
            ),
            Histogram(
                "nmtflow_batch_items",
                "Texts, or sentences of a long text, in a batch.",
                _PAIR_LABELS,
                buckets=_ITEM_COUNT_BUCKETS,
                registry=self.registry,
            ),
            Histogram(
                "nmtflow_batch_duration_seconds",
                "Time that a worker spent on a batch.",
                _PAIR_LABELS,
                buckets=_DURATION_BUCKETS,
                registry=self.registry,
            ),
        )

    def add_model(self, source: str, target: str) -> ModelMetrics:
        return ModelMetrics._make(metric.labels(source, target) for metric in self._model_metrics)

    def add_gauge(self, name: str, description: str, get_value: Callable[[], float]) -> None:
        Gauge(f"nmtflow_{name}", description, registry=self.registry).set_function(get_value)


class MetricsMiddleware:
    """Records each request under the first segment of its path, if one of `paths` has it."""

    def __init__(self, app: ASGIApp, metrics: ServerMetrics, paths: Collection[str]) -> None:
        self._app, self._metrics = app, metrics
        self._route_names = set(map(_get_route_name, paths))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        start_time, status = time.perf_counter(), 500

        async def send_message(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, send_message)
        finally:
            route_name = _get_route_name(scope["path"])
            self._metrics.request_duration.labels(
                route_name if route_name in self._route_names else "other", status
            ).observe(time.perf_counter() - start_time)


def _get_route_name(path: str) -> str:
    return "/".join(path.split("/", 2)[:2])
