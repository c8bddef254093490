"""Length-bucketed batches of memory-mapped examples, in an order determined by seed and epoch."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nmtflow.config.model import TrainingConfig
from nmtflow.data.dataset import ExampleArrays
from nmtflow.text.vocabulary import BOS_ID, EOS_ID, PAD_ID, UNK_ID
from nmtflow.training.example_index import ExampleIndex, iter_chunk_slices, sort_by_key
from nmtflow.training.example_index import ExampleIndices as ExampleIndices
from nmtflow.utils.arrays import IntArray
from nmtflow.utils.errors import UserError


class Batch(NamedTuple):
    source: Tensor
    """[B, S, 1 + factors]"""
    decoder_input_ids: Tensor
    """[B, T, 1 + factors]: the labels shifted right by one step"""
    non_padding_indices: Tensor
    """[N]: the indices in the flattened [B * T] axes that are not padding"""
    labels: Tensor
    """[N, 1 + factors]: each target id, with the factors of the preceding token"""
    alignment_spans: Tensor
    """[N, 2]: the start and end position of each label's aligned source tokens"""

    def to(self, device: torch.device) -> "Batch":
        if device.type == "cpu":
            return self
        return Batch(*(tensor.pin_memory().to(device, non_blocking=True) for tensor in self))

    def get_source_ids(self, length: int) -> Tensor:
        """Return the source sentence of each label, as [N, length, 1]."""
        return self.source[self.non_padding_indices // self.decoder_input_ids.size(1), :length, :1]

    def duplicate_for_rdrop(self) -> "Batch":
        """Return a batch with each pair twice. The two copies of each label are adjacent."""
        non_padding_indices = torch.stack(
            [
                self.non_padding_indices,
                self.non_padding_indices + self.decoder_input_ids[..., 0].numel(),
            ],
            1,
        ).flatten()
        return Batch(
            self.source.repeat(2, 1, 1),
            self.decoder_input_ids.repeat(2, 1, 1),
            non_padding_indices,
            self.labels.repeat_interleave(2, 0),
            self.alignment_spans.repeat_interleave(2, 0),
        )

    def apply_word_dropout(self, probability: float, seed: int) -> None:
        """Replace each ordinary input token with UNK_ID with `probability`, in place."""
        rng = np.random.default_rng(abs(seed))
        for ids in (self.source.numpy()[..., 0], self.decoder_input_ids.numpy()[..., 0]):
            ids[(ids > EOS_ID) & (rng.random(ids.shape) < probability)] = UNK_ID


class TrainingDataset:
    """The concatenation of `datasets`, excluding pairs longer than `settings.max_length`."""

    def __init__(self, datasets: Sequence[ExampleArrays], settings: TrainingConfig) -> None:
        self._datasets, self._settings = datasets, settings
        self._index = ExampleIndex(datasets)
        self.lengths = self._index.lengths
        self._index_dtype = np.result_type(np.int32, np.min_scalar_type(-len(self.lengths)))
        repeats = [dataset.examples[:, 2] for dataset in datasets]
        self.trained_count = sum(int(counts.sum()) for _, counts in self._iter_repeats(repeats))
        self.over_length_count = sum(int(counts.sum()) for counts in repeats) - self.trained_count
        if not self.trained_count:
            raise UserError(
                f"No sentence pair is within max_length={settings.max_length} subwords."
            )

    def get_epoch_batches(self, epoch: int) -> list[ExampleIndices]:
        """Return the example indices of each batch in the zero-based `epoch`."""
        indices = self._list_epoch_examples(epoch)
        rng = np.random.default_rng([self._settings.seed, epoch])
        rng.shuffle(indices)
        indices = sort_by_key(indices, self._get_sort_keys)
        batches = self._split_into_batches(indices)
        return [batches[index] for index in rng.permutation(len(batches))]

    def collate_batch(self, indices: ExampleIndices) -> Batch:
        source, target = (self._gather_padded_ids(indices, side) for side in (0, 1))
        target_ids, alignment_spans = target[..., :-2], target[..., -2:]
        non_padding_indices = np.flatnonzero(target_ids[..., 0] != PAD_ID)
        labels = np.concatenate([target_ids[..., :1], _shift_right(target_ids[..., 1:])], 2)
        decoder_input_ids = _shift_right(labels)
        decoder_input_ids[:, 0, 0] = BOS_ID
        flattened = [
            array.reshape(-1, array.shape[2])[non_padding_indices]
            for array in (labels, alignment_spans)
        ]
        return Batch(
            *map(torch.from_numpy, (source, decoder_input_ids, non_padding_indices, *flattened))
        )

    def _get_repeats(self, epoch: int) -> list[NDArray[Any]]:
        """Return, for each dataset, how often each of its examples occurs in `epoch`."""
        return [dataset.examples[:, 2] for dataset in self._datasets]

    def _iter_repeats(self, repeats: list[NDArray[Any]]) -> Iterator[tuple[slice, NDArray[Any]]]:
        """Yield each chunk's example range and its `repeats`, with 0 for over-length examples."""
        for offset, counts in zip(self._index.dataset_bounds[:-1], repeats, strict=True):
            for chunk in iter_chunk_slices(len(counts)):
                examples = slice(offset + chunk.start, offset + chunk.stop)
                is_trained = np.maximum(*self.lengths[examples].T) <= self._settings.max_length
                yield examples, counts[chunk] * is_trained

    def _list_epoch_examples(self, epoch: int) -> ExampleIndices:
        """Return the sorted indices of the examples in `epoch`, each as often as it occurs."""
        settings, stage_mask = self._settings, None
        if settings.stages > 1:
            stages = np.arange(len(self.lengths), dtype=self._index_dtype)
            np.random.default_rng(settings.seed).shuffle(stages)
            stages %= settings.stages
            stage_mask = stages == epoch * settings.stages // settings.epochs
            del stages
        repeats, end = self._get_repeats(epoch), 0
        indices = np.empty(sum(int(counts.sum()) for counts in repeats), self._index_dtype)
        for examples, counts in self._iter_repeats(repeats):
            counts = counts if stage_mask is None else counts * stage_mask[examples]
            start, end = end, end + int(counts.sum())
            indices[start:end] = np.repeat(np.arange(examples.start, examples.stop), counts)
        return indices[:end]

    def _get_sort_keys(self, indices: ExampleIndices) -> IntArray:
        source_lengths, target_lengths = self._get_lengths(indices)
        # Alternate the source sort direction, so that a batch spanning two target lengths has
        # similar source lengths.
        source_keys = np.where(target_lengths % 2, source_lengths, -source_lengths)
        keys: IntArray = (target_lengths << 32) + source_keys
        return keys

    def _get_lengths(self, indices: ExampleIndices) -> IntArray:
        """Return the [2, examples] source and target lengths, in a type that cannot overflow."""
        return self.lengths.take(indices, 0).astype(np.int64).T

    def _split_into_batches(self, indices: ExampleIndices) -> list[ExampleIndices]:
        batch_size = self._settings.batch_size
        if self._settings.batch_unit == "sentences":
            return np.split(indices, range(batch_size, len(indices), batch_size))
        batches, start = [], 0
        while start < len(indices):
            max_example_count = batch_size // int(self.lengths[indices[start], 1]) + 1
            source_lengths, target_lengths = self._get_lengths(
                indices[start : start + max_example_count]
            )
            # batch_size counts target tokens, but much longer sources must also fit in memory.
            padded_lengths = np.maximum(target_lengths, np.maximum.accumulate(source_lengths) // 2)
            example_count = max(
                1, int((padded_lengths * np.arange(1, len(padded_lengths) + 1) <= batch_size).sum())
            )
            batches.append(indices[start : start + example_count])
            start += example_count
        return batches

    def _gather_padded_ids(self, indices: ExampleIndices, side: int) -> IntArray:
        """Return the zero-padded rows [B, length, columns] of `side` (0: source, 1: target)."""
        lengths = self._get_lengths(indices)[side]
        positions = np.arange(lengths.max())
        padded = np.zeros(
            (len(indices), len(positions), self._datasets[0][side].shape[1]), np.int64
        )
        dataset_indices, start_offsets = self._index.locate_tokens(indices, side)
        token_offsets = start_offsets[:, None] + positions
        for dataset_index, dataset in enumerate(self._datasets):
            token_mask = (positions < lengths[:, None]) & (dataset_indices == dataset_index)[
                :, None
            ]
            padded[token_mask] = dataset[side].take(token_offsets[token_mask], 0)
        return padded


def _shift_right(ids: IntArray) -> IntArray:
    return np.pad(ids[:, :-1], ((0, 0), (1, 0), (0, 0)))
