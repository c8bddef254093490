import numpy as np
import pytest
import torch
from random_models import generate_copy_examples
from torch.nn import functional

from nmtflow.config.model import ModelConfig
from nmtflow.models.dimensions import VocabularySizes
from nmtflow.models.factory import build_network
from nmtflow.text.vocabulary import EOS_ID, UNK_ID
from nmtflow.training.gradients import GradientAccumulator
from nmtflow.training.loss import TranslationLoss
from nmtflow.training.train_step import TrainStep

SETTINGS = ModelConfig(
    width=16, heads=2, feed_forward=16, encoder_layers=1, decoder_layers=1, dropout=0
)
BATCHES = [np.arange(150)]


@pytest.fixture
def network():
    torch.manual_seed(0)
    return build_network(SETTINGS.get_architecture_config(), VocabularySizes(50, 40))


@pytest.fixture
def two_threads():
    original_thread_count = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    assert torch.get_num_threads() == 2
    torch.set_num_threads(original_thread_count)


def compute_loss_and_gradient(loss_function, **attribute_overrides):
    accumulator = GradientAccumulator(loss_function)
    vars(accumulator).update(attribute_overrides)
    loss = accumulator.compute_gradients(
        generate_copy_examples(150, 40, SETTINGS), BATCHES, 0, 0.01, 0.2
    )
    return loss, accumulator.flat_gradient


def test_thread_shards_and_micro_batches_match_full_batch_gradient(
    network, two_threads, monkeypatch
):
    loss_function = TranslationLoss(network, 0.1)
    thread_sharded = compute_loss_and_gradient(loss_function)
    micro_batched = compute_loss_and_gradient(loss_function, max_micro_batch_tokens=500)
    monkeypatch.setattr("nmtflow.training.gradients.MIN_TOKENS_PER_THREAD", 10**6)
    torch.testing.assert_close(
        [thread_sharded, micro_batched],
        [compute_loss_and_gradient(loss_function)] * 2,
        rtol=1e-4,
        atol=1e-5,
    )


def test_out_of_memory_splits_batch_and_limit_persists(network):
    loss_function, batch_sizes = TranslationLoss(network, 0.1), []
    expected = compute_loss_and_gradient(loss_function)

    def simulate_memory_limit(_, arguments):
        batch_sizes.append(len(arguments[0].source))
        if batch_sizes[-1] > 40:
            raise torch.OutOfMemoryError

    loss_function.register_forward_pre_hook(simulate_memory_limit)
    accumulator, dataset = (
        GradientAccumulator(loss_function),
        generate_copy_examples(150, 40, SETTINGS),
    )
    loss = accumulator.compute_gradients(dataset, BATCHES, 0, 0.01, 0.2)
    torch.testing.assert_close((loss, accumulator.flat_gradient), expected, rtol=1e-4, atol=1e-5)
    batch_sizes.clear()
    accumulator.compute_gradients(dataset, BATCHES, 0, 0.01, 0.2)
    assert (sum(batch_sizes), max(batch_sizes) <= 40) == (150, True)


@pytest.mark.parametrize("architecture", ["transformer", "lstm"])
def test_rdrop_changes_gradient_only_with_dropout(architecture):
    def compute_relative_difference(dropout):
        config = SETTINGS.model_copy(update={"architecture": architecture, "dropout": dropout})
        torch.manual_seed(0)
        network = build_network(config.get_architecture_config(), VocabularySizes(50, 40))
        rdrop_weights = (0, 1) if not dropout else (1e-6, 1)
        baseline, regularized = (
            compute_loss_and_gradient(TranslationLoss(network, 0.1, weight))[1]
            for weight in rdrop_weights
        )
        return (baseline - regularized).norm() / baseline.norm()

    assert compute_relative_difference(0) < 1e-4 < 1e-3 < compute_relative_difference(0.3)


def test_word_dropout_replaces_expected_fraction_of_inputs_and_no_labels():
    dataset = generate_copy_examples(150, 40, SETTINGS)
    original, batch = dataset.collate_batch(BATCHES[0]), dataset.collate_batch(BATCHES[0])
    batch.apply_word_dropout(0.25, -7)
    for before, after in zip(original[:2], batch[:2], strict=True):
        dropped_mask = before != after
        assert (after[dropped_mask] == UNK_ID).all() and (before[dropped_mask] > EOS_ID).all()
        assert dropped_mask.sum() / (before > EOS_ID).sum() == pytest.approx(0.25, abs=0.05)
    assert torch.equal(batch.labels, original.labels)


def test_frozen_weights_are_not_updated(network):
    before = network.words.weight.detach().clone()
    frozen_mask = torch.rand(before.shape) < 0.5
    settings = SETTINGS.model_copy(update={"weight_decay": 0.5})
    train_step = TrainStep(
        network, settings, torch.device("cpu"), torch.float32, {"words.weight": frozen_mask}
    )
    train_step.run_step(generate_copy_examples(150, 40, SETTINGS), BATCHES, 0, 0.01, 0.2)
    assert torch.equal(network.words.weight == before, frozen_mask)


def test_copy_loss_and_gradient_match_explicit_mixture():
    settings = SETTINGS.model_copy(update={"copying": True})
    network = build_network(settings.get_architecture_config(), VocabularySizes(50, 20))
    batch = generate_copy_examples(20, 20, settings, source_size=50).collate_batch(np.arange(20))
    loss, word_loss = TranslationLoss(network, 0.0)(batch, 0.0)
    hidden, attention = network(batch.source, batch.decoder_input_ids, True)
    gate, ids = network.copy_gate(hidden).sigmoid(), batch.source[:, None, :, 0]
    generation_probabilities = (1 - gate) * (hidden @ network.get_output_weight().T).softmax(2)
    mixture = generation_probabilities.scatter_add(
        2, ids.where(ids < 20, 1).expand_as(attention), gate * attention
    )
    expected = functional.nll_loss(
        mixture.flatten(0, 1)[batch.non_padding_indices].log(), batch.labels[:, 0], reduction="sum"
    )
    torch.testing.assert_close(word_loss, expected)
    actual_gradients, expected_gradients = (
        torch.autograd.grad(scalar, network.parameters()) for scalar in (loss, expected)
    )
    torch.testing.assert_close(actual_gradients, expected_gradients, rtol=1e-3, atol=1e-4)
