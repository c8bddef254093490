"""Sum gradients over ranks in buckets, each as soon as the backward pass has produced it.

DistributedDataParallel reduces `.grad` in the weights' 16-bit type, once per backward pass. Here
gradients are fp32 sums over micro-batches and threads, and may come from a CUDA graph.
"""

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial, reduce
from typing import Any, NamedTuple

import torch
from torch import Tensor, distributed, nn

from nmtflow.backends.cuda.graphs import GraphCache, SideStream

MAX_BUCKET_ELEMENTS = 25 * 2**20 // 4
MIN_BUCKET_COUNT = 8
TOLERANCE = 1e-4
"""The relative difference between two fp32 sums of the same gradients, in different orders."""


class Bucket(NamedTuple):
    parameter_indices: list[int]
    buffer: Tensor
    gradients: list[Tensor]
    """Views of `buffer`, one per parameter."""


@contextmanager
def hook_gradients(
    parameters: Sequence[nn.Parameter], hook: Callable[[int, Tensor], None]
) -> Iterator[None]:
    """Call `hook(parameter_index, gradient)` when a backward pass completes a gradient."""
    with ExitStack() as stack:
        for index, parameter in enumerate(parameters):
            stack.enter_context(parameter.register_hook(partial(hook, index)))
        yield


class BucketReducer:
    """Reduces copies of the gradients, so that this rank's `flat_gradient` stays intact.

    Every rank starts each bucket once per step, in order. A bucket that the backward pass has not
    started, as on a rank without examples, is started by `wait_for_buckets`.
    """

    def __init__(
        self, parameters: Sequence[nn.Parameter], local_gradients: list[Tensor], order: list[int]
    ) -> None:
        """`order` has the parameter indices in the order in which their gradients complete.

        `local_gradients` are the parameters' views of `flat_gradient`.
        """
        self._parameters, self._local_gradients = parameters, local_gradients
        element_count = sum(map(torch.numel, parameters))
        bucket_size = min(MAX_BUCKET_ELEMENTS, element_count / MIN_BUCKET_COUNT)
        groups: list[list[int]] = []
        for index in order:
            sizes = [parameters[member].numel() for member in groups[-1]] if groups else []
            # A large embedding table completes last, and must not delay the bucket before it.
            if not sizes or sum(sizes) + parameters[index].numel() > bucket_size:
                groups.append([])
            groups[-1].append(index)
        self.buckets = list(map(self._create_bucket, groups))
        self._pending_reductions: list[Any] = []
        self.thread_state = threading.local()
        """A thread that computes one of several shards sets `shard_index`."""

    @contextmanager
    def observe_backward(
        self, on_bucket_ready: Callable[[int, list[Tensor]], None], shard_count: int = 1
    ) -> Iterator[None]:
        """Call `on_bucket_ready(bucket_index, gradients)` in order, with sums over the shards."""
        shards: list[dict[int, Tensor]] = [{} for _ in range(shard_count)]
        lock, bucket_index = threading.Lock(), 0

        def record_gradient(parameter_index: int, gradient: Tensor) -> None:
            nonlocal bucket_index
            shard_index = self.thread_state.shard_index if shard_count > 1 else 0
            with lock:
                shards[shard_index][parameter_index] = gradient
                for indices, _, _ in self.buckets[bucket_index:]:
                    if not all(index in shard for index in indices[::-1] for shard in shards):
                        break
                    sums = [reduce(torch.add, (shard.pop(i) for shard in shards)) for i in indices]
                    on_bucket_ready(bucket_index, sums)
                    bucket_index += 1

        with hook_gradients(self._parameters, record_gradient):
            yield

    def reduce_bucket(
        self, index: int, gradients: list[Tensor], earlier_sum: Tensor | None
    ) -> None:
        """Store and start a bucket, unless a pass that later ran out of memory has started it."""
        if index == len(self._pending_reductions):
            self.store_bucket(index, *gradients)
            self.start_bucket(index, earlier_sum)

    def store_bucket(self, index: int, *gradients: Tensor) -> None:
        torch._foreach_copy_(self.buckets[index].gradients, gradients)

    def start_bucket(self, index: int, earlier_sum: Tensor | None) -> None:
        """Add the flat gradient of the step's earlier micro-batches, and start the all-reduce."""
        bucket = self.buckets[index]
        if earlier_sum is not None:
            earlier_gradients = self._select_gradients(bucket, earlier_sum)
            torch._foreach_add_(bucket.gradients, earlier_gradients)
        self._pending_reductions.append(distributed.all_reduce(bucket.buffer, async_op=True))

    def wait_for_buckets(self) -> None:
        for index in range(len(self._pending_reductions), len(self.buckets)):
            self.reduce_bucket(index, self._select_gradients(self.buckets[index]), None)
        for reduction in self._pending_reductions:
            reduction.wait()
        self._pending_reductions.clear()

    def copy_to_flat_gradient(self) -> None:
        for bucket in self.buckets:
            torch._foreach_copy_(self._select_gradients(bucket), bucket.gradients)

    def matches_flat_gradient(self) -> bool:
        """Return whether the buckets equal `flat_gradient`. fp16 overflows count as 0."""
        for bucket in self.buckets:
            expected = nn.utils.parameters_to_vector(self._select_gradients(bucket))
            actual, expected = (x.nan_to_num(0, 0, 0) for x in (bucket.buffer, expected))
            if not torch.dist(actual, expected) <= TOLERANCE * expected.norm():
                return False
        return True

    def _create_bucket(self, indices: list[int]) -> Bucket:
        parameters = [self._parameters[index] for index in indices]
        sizes = [parameter.numel() for parameter in parameters]
        buffer = self._local_gradients[0].new_zeros(sum(sizes))
        return Bucket(indices, buffer, list(map(Tensor.view_as, buffer.split(sizes), parameters)))

    def _select_gradients(self, bucket: Bucket, flat: Tensor | None = None) -> list[Tensor]:
        """Return the views of `flat`, by default of `flat_gradient`, that belong to `bucket`."""
        gradients = [self._local_gradients[index] for index in bucket.parameter_indices]
        if flat is None:
            return gradients
        return [flat.as_strided(x.shape, x.stride(), x.storage_offset()) for x in gradients]


class GraphBucketReducer:
    """Starts a BucketReducer's buckets while a CUDA graph's backward pass is running.

    The graph stores each bucket and records an external event, for which another stream waits. No
    collective is captured, since each rank has its own batch shapes and hence its own graphs.
    """

    def __init__(self, reducer: BucketReducer, side_stream: SideStream) -> None:
        self._reducer, self._side_stream = reducer, side_stream
        device = reducer.buckets[0].buffer.device
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        self._events = [torch.cuda.Event(external=True) for _ in reducer.buckets if self._stream]
        self._stored_bucket_counts: dict[Hashable, int] = {}

    def run_graph(
        self,
        graphs: GraphCache[Tensor],
        key: Hashable,
        backpropagate: Callable[[], Tensor],
        earlier_sum: Tensor | None,
        is_last_micro_batch: bool,
    ) -> Tensor:
        """Call `graphs.run_function`, and start the buckets if it replays a step's last pass."""
        is_replay = True

        def submit_bucket(index: int, gradients: list[Tensor]) -> None:
            # Weight gradients may be read only on the side stream, which computes them.
            self._side_stream.submit_work(partial(self._store_bucket, index), *gradients)
            self._stored_bucket_counts[key] = index + 1

        def backpropagate_with_hooks() -> Tensor:
            nonlocal is_replay
            is_replay, self._stored_bucket_counts[key] = False, 0
            with self._reducer.observe_backward(submit_bucket):
                return backpropagate()

        result = graphs.run_function(key, backpropagate_with_hooks)
        if is_replay and is_last_micro_batch:
            if self._stream and earlier_sum is not None:
                earlier_sum.record_stream(self._stream)
            with torch.cuda.stream(self._stream):
                for index in range(self._stored_bucket_counts[key]):
                    if self._stream:
                        self._stream.wait_event(self._events[index])
                    self._reducer.start_bucket(index, earlier_sum)
        return result

    def _store_bucket(self, index: int, *gradients: Tensor) -> None:
        self._reducer.store_bucket(index, *gradients)
        if self._stream:
            self._events[index].record()
