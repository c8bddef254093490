from functools import partial

import numpy as np
import pytest
import torch
from random_models import build_model, generate_examples
from simulated_ranks import simulate_second_rank

from nmtflow.training.gradient_buckets import BucketReducer
from nmtflow.training.gradients import GradientAccumulator
from nmtflow.training.loss import TranslationLoss

INDICES = np.arange(6)


@pytest.fixture
def reductions(monkeypatch):
    return simulate_second_rank(monkeypatch)


def build_accumulators(**overrides):
    """Return examples, an accumulator that overlaps and one that does not."""
    model = build_model(**overrides)
    examples = generate_examples(model, [4, 6, 3, 7, 2, 5], [4, 3, 4, 2, 3, 6])
    overlapped, plain = (GradientAccumulator(TranslationLoss(model.network, 0.1)) for _ in "ab")
    assert overlapped.enable_overlap(examples, INDICES, 0.01, 0.2)
    return examples, overlapped, plain


@pytest.mark.parametrize("architecture", ["transformer", "lstm"])
@pytest.mark.parametrize(("batch_count", "shard_count"), [(0, 1), (1, 1), (3, 1), (2, 3)])
def test_buckets_sum_the_gradients_of_all_micro_batches_and_shards(
    reductions, monkeypatch, request, architecture, batch_count, shard_count
):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(min(shard_count, 2))
    monkeypatch.setattr(GradientAccumulator, "_get_thread_shard_count", lambda *_: shard_count)
    examples, *accumulators = build_accumulators(architecture=architecture, dropout=0.1)
    for accumulator in accumulators:
        batches = [INDICES[start:] for start in range(batch_count)]
        accumulator.compute_gradients(examples, batches, 5, 0.01, 0.2)
    assert torch.equal(accumulators[0].flat_gradient, 2 * accumulators[1].flat_gradient)


@pytest.mark.parametrize("architecture", ["transformer", "lstm"])
def test_most_gradients_are_sent_before_the_backward_pass_ends(reductions, architecture):
    examples, accumulator, _ = build_accumulators(architecture=architecture, copying=True)
    embeddings, sent_counts = accumulator._loss_function.network.words.weight, []
    embeddings.register_hook(lambda _: sent_counts.append(sum(reductions)))
    reductions.clear()
    accumulator.compute_gradients(examples, [INDICES], 0, 0.01, 0.2)
    assert sum(reductions) == len(accumulator.flat_gradient)
    assert sent_counts[0] > 0.8 * sum(reductions)


def test_out_of_memory_in_the_backward_pass_reduces_each_bucket_once(reductions):
    examples, overlapped, plain = build_accumulators()
    plain.compute_gradients(examples, [INDICES], 0, 0.01, 0.2)

    def fail_once(_):
        handle.remove()
        assert reductions
        raise torch.OutOfMemoryError

    handle = overlapped._loss_function.network.words.weight.register_hook(fail_once)
    reductions.clear()
    overlapped.compute_gradients(examples, [INDICES], 0, 0.01, 0.2)
    assert sum(reductions) == len(plain.flat_gradient)
    torch.testing.assert_close(overlapped.flat_gradient, 2 * plain.flat_gradient)


def test_wrong_bucket_sums_disable_the_overlap(reductions, monkeypatch):
    examples, accumulator, _ = build_accumulators()
    start_bucket = BucketReducer.start_bucket
    monkeypatch.setattr(
        BucketReducer, "start_bucket", lambda self, index, _: start_bucket(self, index, None)
    )
    assert not accumulator.enable_overlap(examples, INDICES, 0.01, 0.2)
    assert accumulator._reducer is None
