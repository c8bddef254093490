"""Accumulate one step's gradient over micro-batches, CPU threads and ranks."""

import logging
import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial

import torch
from torch import Tensor, distributed

from nmtflow.models.openmp import map_on_openmp_threads
from nmtflow.training.dataset import Batch, ExampleIndices, TrainingDataset
from nmtflow.training.gradient_buckets import BucketReducer, hook_gradients
from nmtflow.training.loss import TrainingLoss, list_trainable_parameters

logger = logging.getLogger(__name__)

MIN_TOKENS_PER_THREAD = 600
"""With this many tokens per thread, sharding sentences is faster than parallelizing matmuls."""


class GradientAccumulator:
    def __init__(self, loss_function: TrainingLoss, word_dropout: float = 0) -> None:
        self._word_dropout = word_dropout
        self._loss_function = loss_function
        self._parameters = list(list_trainable_parameters(loss_function).values())
        self._device = self._parameters[0].device
        parameter_sizes = [parameter.numel() for parameter in self._parameters]
        self.flat_gradient = torch.zeros(sum(parameter_sizes), device=self._device)
        self.parameter_gradients = [
            view.view_as(parameter)
            for view, parameter in zip(
                self.flat_gradient.split(parameter_sizes), self._parameters, strict=True
            )
        ]
        self.max_micro_batch_tokens = loss_function.max_batch_tokens
        """The padded target token limit of a micro-batch, lowered after each out-of-memory error.
        """
        self._rank, self._world_size = 0, 1
        if distributed.is_initialized():
            self._rank, self._world_size = distributed.get_rank(), distributed.get_world_size()
        self._reducer: BucketReducer | None = None

    def compute_gradients(
        self,
        dataset: TrainingDataset,
        batches: Sequence[ExampleIndices],
        seed: int,
        loss_scale: Tensor | float,
        alignment_loss_weight: float,
    ) -> Tensor:
        """Set `flat_gradient` to the sum over all ranks. Return this rank's summed word loss."""
        loss = self._compute_local_gradients(
            dataset, batches, seed, loss_scale, alignment_loss_weight
        )
        if self._reducer:
            self._reducer.wait_for_buckets()
            self._reducer.copy_to_flat_gradient()
        elif self._world_size > 1:
            distributed.all_reduce(self.flat_gradient)
        return loss

    def enable_overlap(
        self,
        dataset: TrainingDataset,
        indices: ExampleIndices,
        loss_scale: Tensor | float,
        alignment_loss_weight: float,
    ) -> bool:
        """Reduce during the backward pass, if that gives a blocking all-reduce's sum on all ranks.

        Every rank must call this with the same batch `indices`. Return whether it is enabled.
        """

        def run_step(batch_count: int, seed: int) -> None:
            batches = [indices] * batch_count
            self._compute_local_gradients(dataset, batches, seed, loss_scale, alignment_loss_weight)

        completed_indices: list[int] = []
        self._set_reducer(None)
        with hook_gradients(self._parameters, lambda index, _: completed_indices.append(index)):
            run_step(1, 0)
        all_indices = dict.fromkeys([*completed_indices, *range(len(self._parameters))])
        order = torch.tensor(list(all_indices), device=self._device)
        distributed.broadcast(order, 0)
        reducer = BucketReducer(self._parameters, self.parameter_gradients, order.tolist())
        is_faulty = not self._verify_reducer(reducer, run_step)
        failure_count = torch.tensor(int(is_faulty), device=self._device)
        distributed.all_reduce(failure_count)
        if failure_count:
            self._set_reducer(None)
        return not failure_count

    def prefetch_batches(
        self, dataset: TrainingDataset, batches: Sequence[ExampleIndices], seed: int
    ) -> None:
        """Prefetch for a later `compute_gradients` call. The eager path loads batches on demand."""

    def _set_reducer(self, reducer: BucketReducer | None) -> None:
        self._reducer = reducer

    def _verify_reducer(self, reducer: BucketReducer, run_step: Callable[[int, int], None]) -> bool:
        """Set `reducer` and compare its sums. A faulty rank still takes part in each collective."""
        is_correct = True
        # The first step captures a graph. The others replay it, without and with accumulation.
        for seed, batch_count in enumerate((1, 1, 2)):
            for bucket in reducer.buckets:
                bucket.buffer.fill_(torch.nan)
            try:
                if not seed:
                    self._set_reducer(reducer)
                run_step(batch_count, seed)
            except Exception as error:
                logger.warning("The overlapped gradient reduction failed: %r", error)
                is_correct = False
            reducer.wait_for_buckets()
            distributed.all_reduce(self.flat_gradient)
            is_correct &= reducer.matches_flat_gradient()
        return is_correct

    def _compute_local_gradients(
        self,
        dataset: TrainingDataset,
        batches: Sequence[ExampleIndices],
        seed: int,
        loss_scale: Tensor | float,
        alignment_loss_weight: float,
    ) -> Tensor:
        while True:
            micro_batches = self._split_batches(dataset, batches)
            try:
                return self._accumulate_gradients(
                    dataset, micro_batches, seed, loss_scale, alignment_loss_weight
                )
            except torch.OutOfMemoryError:
                if all(len(indices) == 1 for indices in micro_batches):
                    raise MemoryError from None
                self.max_micro_batch_tokens = 0.6 * max(
                    _count_padded_tokens(dataset, indices)
                    for indices in micro_batches
                    if len(indices) > 1
                )

    def _split_batches(
        self, dataset: TrainingDataset, batches: Sequence[ExampleIndices]
    ) -> list[ExampleIndices]:
        """Return this rank's micro-batches, each within `max_micro_batch_tokens`."""
        rank_batches = [
            indices[self._rank :: self._world_size]
            for indices in batches
            if len(indices) > self._rank
        ]
        return [
            micro_batch
            for indices in rank_batches
            for micro_batch in _split_indices(
                indices, _count_padded_tokens(dataset, indices) / self.max_micro_batch_tokens
            )
        ]

    def _derive_seed(self, seed: int, indices: ExampleIndices) -> int:
        """Derive the dropout seed from the step and examples, so checkpoints need no RNG state."""
        return hash((seed, int(indices[0]), self._rank))

    def _load_batch(self, dataset: TrainingDataset, indices: ExampleIndices, seed: int) -> Batch:
        batch = dataset.collate_batch(indices)
        if self._word_dropout:
            batch.apply_word_dropout(self._word_dropout, self._derive_seed(seed, indices))
        return batch

    def _accumulate_gradients(
        self,
        dataset: TrainingDataset,
        micro_batches: list[ExampleIndices],
        seed: int,
        loss_scale: Tensor | float,
        alignment_loss_weight: float,
    ) -> Tensor:
        def compute_shard_gradients(shard: tuple[int, ExampleIndices]) -> list[Tensor]:
            shard_index, indices = shard
            if self._reducer:
                self._reducer.thread_state.shard_index = shard_index
            self._loss_function.seed_dropout(self._derive_seed(seed, indices), self._device)
            batch = self._load_batch(dataset, indices, seed).to(self._device)
            loss, word_loss = self._loss_function(batch, alignment_loss_weight)
            return [
                word_loss,
                *torch.autograd.grad(loss * loss_scale, self._parameters, materialize_grads=True),
            ]

        total_word_loss = torch.zeros((), device=self._device)
        if not micro_batches:
            self.flat_gradient.zero_()
        for batch_index, indices in enumerate(micro_batches):
            shards = _split_indices(
                indices, self._get_thread_shard_count(_count_padded_tokens(dataset, indices))
            )
            with self._overlap_reduction(batch_index, len(micro_batches), len(shards)):
                summed, *other_shards = map_on_openmp_threads(
                    compute_shard_gradients, list(enumerate(shards))
                )
            for shard_result in other_shards:
                torch._foreach_add_(summed, shard_result)
            total_word_loss += summed[0]
            (torch._foreach_add_ if batch_index else torch._foreach_copy_)(
                self.parameter_gradients, summed[1:]
            )
        return total_word_loss

    def _overlap_reduction(
        self, batch_index: int, batch_count: int, shard_count: int
    ) -> AbstractContextManager[None]:
        """Return a context in which the step's last micro-batch starts the reduction."""
        if not self._reducer or batch_index < batch_count - 1:
            return nullcontext()
        earlier_sum = self.flat_gradient if batch_index else None
        reduce_bucket = partial(self._reducer.reduce_bucket, earlier_sum=earlier_sum)
        return self._reducer.observe_backward(reduce_bucket, shard_count)

    def _get_thread_shard_count(self, token_count: int) -> int:
        """Return the number of threads among which to split a micro-batch's sentences."""
        thread_count = torch.get_num_threads()
        can_shard = self._device.type == "cpu" and self._loss_function.is_shardable
        return (
            thread_count
            if can_shard
            and self._loss_function.forward_pass_count * token_count
            >= MIN_TOKENS_PER_THREAD * thread_count
            else 1
        )


def _count_padded_tokens(dataset: TrainingDataset, indices: ExampleIndices) -> int:
    return len(indices) * int(dataset.lengths[indices, 1].max())


def _split_indices(indices: ExampleIndices, min_part_count: float) -> list[ExampleIndices]:
    part_count = min(len(indices), max(1, math.ceil(min_part_count)))
    return [indices[offset::part_count] for offset in range(part_count)]
