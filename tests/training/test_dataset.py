import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nmtflow.config.model import TrainingConfig
from nmtflow.data.dataset import ExampleArrays
from nmtflow.training import example_index, shortlist
from nmtflow.training.dataset import TrainingDataset
from nmtflow.training.fine_tuning import GenericDataMix, MixedFineTuningDataset


def generate_arrays(example_count, max_length, seed=0, vocabulary_size=4000):
    """Return examples in which each target token is aligned to the first source token."""
    rng = np.random.default_rng(seed)
    table = rng.integers(1, (max_length + 1, max_length + 1, 3), (example_count, 3), np.int32)
    table[0] = 1
    source, target = (
        rng.integers(8, vocabulary_size, (table[:, side].sum(), width), np.int32)
        for side, width in enumerate((1, 3))
    )
    target[:, 1:] = 0, 1
    return ExampleArrays(source, target, table)


def list_reference_batches(table, config, epoch):
    """The batch order that stored checkpoints depend on, computed without regard for memory."""
    lengths = table[:, :2].astype(np.int64)
    repeats = np.where(lengths.max(1) <= config.max_length, table[:, 2], 0)
    stages = np.random.default_rng(config.seed).permutation(len(table)) % config.stages
    repeats = repeats * (stages == epoch * config.stages // config.epochs)
    rng = np.random.default_rng([config.seed, epoch])
    indices = rng.permutation(np.repeat(np.arange(len(table)), repeats))
    source, target = lengths[indices].T
    batches = []
    for index in indices[np.lexsort((np.where(target % 2, source, -source), target))]:
        batch = [*(batches[-1] if batches else []), index]
        padded_length = max(lengths[index, 1], lengths[batch, 0].max() // 2)
        size = len(batch) * (padded_length if config.batch_unit == "tokens" else 1)
        if batches and size <= config.batch_size:
            batches[-1] = batch
        else:
            batches.append([index])
    return [batches[index] for index in rng.permutation(len(batches))]


@settings(max_examples=25)
@given(
    example_counts=st.lists(st.integers(20, 90), min_size=1, max_size=3),
    max_length=st.sampled_from([5, 255, 300]),
    batching=st.sampled_from([{"batch_size": 900}, {"batch_size": 7, "batch_unit": "sentences"}]),
    stages=st.integers(1, 2),
    epoch=st.integers(0, 3),
    chunk_size=st.sampled_from([13, 1000]),
)
def test_batches_match_reference_order_and_content(
    example_counts, max_length, batching, stages, epoch, chunk_size
):
    config = TrainingConfig(**batching, max_length=280, stages=stages, epochs=4)
    datasets = [generate_arrays(count, max_length, count) for count in example_counts]
    source, target, table = map(np.concatenate, zip(*datasets, strict=True))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(example_index, "CHUNK_SIZE", chunk_size)
        dataset = TrainingDataset(datasets, config)
        batches = dataset.get_epoch_batches(epoch)
    assert list(map(list, batches)) == list_reference_batches(table, config, epoch)
    sources = np.split(source[:, 0], table[:, 0].cumsum())
    targets = np.split(target[:, 0], table[:, 1].cumsum())
    indices = np.concatenate(batches)
    batch = dataset.collate_batch(indices)
    assert np.array_equal(batch.source[batch.source > 0], np.hstack([sources[i] for i in indices]))
    assert np.array_equal(batch.labels[:, 0], np.hstack([targets[i] for i in indices]))


def test_generic_sample_matches_reference_order():
    domain, generic, config = generate_arrays(30, 9), generate_arrays(200, 9, 1), TrainingConfig()
    table, rng = generic.examples.copy(), np.random.default_rng([config.seed, 2, 1])
    table[:, 2] = rng.multinomial(domain.examples[:, 2].sum(), table[:, 2] / table[:, 2].sum())
    dataset = MixedFineTuningDataset([domain], GenericDataMix(generic, 0.5), config)
    expected = list_reference_batches(np.concatenate([domain.examples, table]), config, 2)
    assert list(map(list, dataset.get_epoch_batches(2))) == expected


def test_epoch_allocates_under_16_bytes_per_example(monkeypatch):
    monkeypatch.setattr(example_index, "CHUNK_SIZE", 4096)
    arrays = generate_arrays(400_000, 4)
    arrays.examples[:, 2] = 1
    tracemalloc.start()
    try:
        batches = TrainingDataset([arrays], TrainingConfig()).get_epoch_batches(0)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 16 * sum(map(len, batches)) == 16 * 400_000


@pytest.mark.parametrize("stride", [1, 7])
def test_shortlist_links_are_a_strided_sample_for_any_chunk_size(monkeypatch, stride):
    arrays = generate_arrays(500, 12)
    monkeypatch.setattr(shortlist, "MAX_SAMPLED_TOKENS", len(arrays.target) // stride + 1)
    monkeypatch.setattr(shortlist, "EXAMPLES_PER_CHUNK", 3)
    chunks = shortlist._iter_alignment_links(arrays)
    source_ids, target_ids, _ = map(np.concatenate, zip(*chunks, strict=True))
    source_lengths, target_lengths, _ = arrays.examples.T
    first_ids = arrays.source[source_lengths.cumsum() - source_lengths, 0]
    assert np.array_equal(source_ids, first_ids.repeat(target_lengths)[::stride])
    assert np.array_equal(target_ids, arrays.target[::stride, 0])
