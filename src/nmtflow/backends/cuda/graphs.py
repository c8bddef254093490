"""Capture and replay of CUDA graphs, and a second stream for weight gradients."""

import logging
import threading
from collections.abc import Callable, Hashable
from functools import cache
from typing import Generic, TypeVar

import torch
from torch import Tensor

T = TypeVar("T")

logger = logging.getLogger(__name__)
_capture_lock = threading.Lock()


def round_up_to_bucket(size: int, buckets_per_doubling: int, min_increment: int) -> int:
    """Round `size` up to one of few values. The other arguments are powers of two."""
    increment = max(min_increment, (1 << (size - 1).bit_length()) // (2 * buckets_per_doubling))
    return -(-size // increment) * increment


class GraphCache(Generic[T]):
    """One CUDA graph per key. The graphs share memory, so a result lasts until the next call."""

    def __init__(self, device: torch.device) -> None:
        self._device, self.is_enabled = device, device.type == "cuda"
        self._graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, T]] = {}

    def __len__(self) -> int:
        return len(self._graphs)

    def run_function(self, key: Hashable, function: Callable[[], T]) -> T:
        """Execute `function` once. Calls with one `key` must use the same tensors and shapes."""
        if key in self._graphs:
            graph, result = self._graphs[key]
            graph.replay()
            return result
        # This call also compiles the kernels. The capture after it executes nothing.
        result = function()
        if self.is_enabled:
            current_stream, stream = torch.cuda.current_stream(), _get_capture_stream(self._device)
            with _capture_lock, torch.cuda.stream(stream):
                stream.wait_stream(current_stream)
                self._capture_graph(key, function)
                current_stream.wait_stream(stream)
        return result

    def clear_graphs(self) -> None:
        with _capture_lock:
            self._graphs.clear()
            torch.cuda.empty_cache()

    def _capture_graph(self, key: Hashable, function: Callable[[], T]) -> None:
        graph = torch.cuda.CUDAGraph()
        pool = next((previous.pool() for previous, _ in self._graphs.values()), None)
        try:
            graph.capture_begin(pool, capture_error_mode="thread_local")
            try:
                result = function()
            finally:
                graph.capture_end()
        except RuntimeError as error:
            logger.warning("CUDA graph capture failed; continuing without graphs: %s", error)
            self._graphs.clear()
            self.is_enabled = False
            _end_generator_capture()
        else:
            self._graphs[key] = graph, result


def _end_generator_capture() -> None:
    """A failed capture leaves torch's random generator unusable until another capture completes."""
    graph, counter = torch.cuda.CUDAGraph(), torch.zeros((), device="cuda")
    graph.capture_begin(capture_error_mode="thread_local")
    counter.add_(1)
    graph.capture_end()


@cache
def _get_capture_stream(device: torch.device) -> torch.cuda.Stream:
    # torch reuses 32 streams per priority. No other thread may launch work on this one.
    return torch.cuda.Stream(device, priority=-1)


class SideStream:
    """Runs weight gradients concurrently with the backward pass, which does not depend on them."""

    def __init__(self, device: torch.device) -> None:
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        self._inputs: list[Tensor] = []

    def submit_work(self, function: Callable[..., T], *inputs: Tensor) -> T:
        """Return `function(*inputs)`, which must not be read before `wait_for_work`."""
        if self._stream is None:
            return function(*inputs)
        # These references keep the allocator from reusing the inputs' memory on the main stream.
        self._inputs += inputs
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            return function(*inputs)

    def wait_for_work(self) -> None:
        if self._stream is not None and self._inputs:
            torch.cuda.current_stream().wait_stream(self._stream)
            self._inputs.clear()
