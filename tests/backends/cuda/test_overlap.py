"""Gradient buckets that a CUDA graph fills. One GPU suffices, since the collectives are simulated."""

import numpy as np
import pytest
import torch
from random_models import build_model, generate_examples
from simulated_ranks import simulate_second_rank

from nmtflow.training.cuda_graph_gradients import CudaGraphGradientAccumulator
from nmtflow.training.gradient_buckets import BucketReducer, GraphBucketReducer
from nmtflow.training.gradients import GradientAccumulator
from nmtflow.training.loss import TranslationLoss

pytestmark = pytest.mark.slow


def build_accumulators(device, architecture):
    model = build_model(architecture=architecture, decoder_layers=1)
    loss_function = TranslationLoss(model.network.to(device), 0.1)
    fused = CudaGraphGradientAccumulator(loss_function, 0, 100)
    fused._is_verified = True
    examples = generate_examples(model, [4, 3, 4, 3], [3, 2, 2, 3])
    return examples, fused, GradientAccumulator(loss_function)


@pytest.mark.parametrize("architecture", ["transformer", "lstm"])
def test_replay_starts_every_bucket_with_the_current_gradients(device, monkeypatch, architecture):
    reductions, started_counts = simulate_second_rank(monkeypatch), []
    examples, fused, eager = build_accumulators(device, architecture)
    assert fused.enable_overlap(examples, np.arange(2), 0.01, 0.2)
    wait_for_buckets = BucketReducer.wait_for_buckets

    def count_and_wait(reducer):
        started_counts.append(sum(reductions))
        wait_for_buckets(reducer)

    monkeypatch.setattr(BucketReducer, "wait_for_buckets", count_and_wait)
    reductions.clear()
    for accumulator in (fused, eager):
        accumulator.compute_gradients(examples, [np.arange(2), np.arange(2, 4)], 1, 0.02, 0.2)
    assert started_counts == [len(eager.flat_gradient)] and not fused.is_eager
    torch.testing.assert_close(fused.flat_gradient, 2 * eager.flat_gradient, rtol=1e-3, atol=1e-5)


def raise_event_error(*_):
    raise RuntimeError("cannot record an event")


@pytest.mark.parametrize("store_bucket", [lambda *_: None, raise_event_error])
def test_faulty_overlap_falls_back_to_plain_graphs(device, monkeypatch, store_bucket):
    simulate_second_rank(monkeypatch)
    monkeypatch.setattr(GraphBucketReducer, "_store_bucket", store_bucket)
    examples, fused, eager = build_accumulators(device, "lstm")
    assert not fused.enable_overlap(examples, np.arange(2), 0.01, 0.2)
    for accumulator in (fused, eager):
        accumulator.compute_gradients(examples, [np.arange(2)], 1, 0.02, 0.2)
    assert len(fused._graphs) == 1 and not fused.is_eager
    torch.testing.assert_close(fused.flat_gradient, eager.flat_gradient, rtol=1e-3, atol=1e-5)
