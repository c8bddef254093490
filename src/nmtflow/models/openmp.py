"""Run functions on torch's OpenMP threads.

A second thread pool would compete with torch's, whose idle threads busy-wait.
"""

import ctypes
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, TypeVar

import torch
from numpy.typing import NDArray
from torch import Tensor

T = TypeVar("T")
R = TypeVar("R")

_OPENMP = ctypes.CDLL(torch._C.__file__)
_ThreadCallback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def map_on_openmp_threads(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Apply `function` to `items` in parallel. Within `function`, torch uses a single thread."""
    if len(items) == 1 or not hasattr(_OPENMP, "GOMP_parallel"):
        return list(map(function, items))
    pending_items, thread_count = enumerate(items), torch.get_num_threads()
    results: dict[int, R] = {}
    errors: list[BaseException] = []

    def run_thread(_: object) -> None:
        try:
            torch.get_num_threads()  # A thread's first call resets its thread count.
            _OPENMP.omp_set_num_threads(1)
            results.update((index, function(item)) for index, item in pending_items)
        except BaseException as error:  # Exceptions cannot propagate through C frames.
            errors.append(error)

    _OPENMP.GOMP_parallel(_ThreadCallback(run_thread), None, thread_count, 0)
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(items))]


def parallel_for(kernel: Callable[..., None], item_count: int, *arguments: Any) -> None:
    """Split `range(item_count)` among threads, calling `kernel(start, end, *arguments)` on each."""
    thread_count = min(torch.get_num_threads(), item_count)
    bounds = [index * item_count // thread_count for index in range(thread_count + 1)]
    map_on_openmp_threads(lambda span: kernel(*span, *arguments), list(pairwise(bounds)))


def as_numpy_view(tensor: Tensor) -> NDArray[Any]:
    """Return a NumPy view of `tensor`, with bf16 as uint16, as the SIMD intrinsics expect."""
    tensor = tensor.detach()
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy()
