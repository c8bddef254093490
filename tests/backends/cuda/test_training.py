import warnings
from copy import deepcopy
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from random_models import build_model, generate_copy_examples, generate_examples

from nmtflow.backends.cuda import cross_entropy, graphs
from nmtflow.training.cross_entropy import MAX_LOGITS_PER_CHUNK
from nmtflow.training.cuda_graph_gradients import CudaGraphGradientAccumulator
from nmtflow.training.gradients import GradientAccumulator
from nmtflow.training.loss import TranslationLoss
from nmtflow.training.train_step import TrainStep

VARIANTS = {
    "transformer": {},
    "factors, copying and R-Drop": {"factor_count": 1, "copying": True, "consistency": 1},
    "lstm": {"architecture": "lstm", "factor_count": 1, "copying": True},
}
SOURCE_LENGTHS, TARGET_LENGTHS = [70, 2, 9, 5], [3, 67, 11, 2]


def build_gradient_accumulator(model, device, dtype=torch.float32, is_fused=True, word_dropout=0.1):
    network = model.network.move_to_device(device, dtype)
    translation_loss = TranslationLoss(network, 0.1, model.settings.consistency or 0)
    if is_fused:
        return CudaGraphGradientAccumulator(translation_loss, word_dropout, 100)
    return GradientAccumulator(translation_loss, word_dropout)


def compute_gradient(accumulator, examples, batches, alignment_loss_weight=0.2, seed=0):
    word_loss = accumulator.compute_gradients(
        examples, list(map(np.array, batches)), seed, 0.01, alignment_loss_weight
    )
    return word_loss.cpu(), accumulator.flat_gradient.cpu().clone()


@pytest.mark.parametrize("variant", VARIANTS)
def test_fixed_shape_and_padded_batches_give_equal_losses_and_gradients(device, variant):
    model = build_model(**VARIANTS[variant])
    # Long sentences span several attention blocks, which the LSTM does not have.
    max_length = 7 if variant == "lstm" else None
    lengths = np.clip([SOURCE_LENGTHS, TARGET_LENGTHS], 1, max_length)
    examples, batches = generate_examples(model, *lengths), [[0, 1, 2], [3]]
    eager = build_gradient_accumulator(model, torch.device("cpu"), is_fused=False)
    expected = compute_gradient(eager, examples, batches)
    fused = build_gradient_accumulator(model, device)
    fused._is_verified = True
    fused.prefetch_batches(examples, list(map(np.array, batches)), 0)
    actual = compute_gradient(fused, examples, batches)
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-5)
    assert not fused.is_eager


@pytest.mark.parametrize("architecture", ["transformer", "lstm"])
def test_replayed_steps_use_current_batch_and_schedule(device, caplog, architecture):
    # SGD, because Adam magnifies rounding where a gradient is next to zero.
    models = [
        build_model(architecture=architecture, decoder_layers=1, optimizer="sgd") for _ in "ab"
    ]
    fused = build_fused_train_step(models[0], device, torch.float32)
    eager = TrainStep(models[1].network, models[1].settings, torch.device("cpu"), torch.float32)
    eager._update_graph.run_function = lambda _, function: function()
    examples = generate_examples(models[0], [4, 6, 3, 7, 2], [4, 3, 4, 2, 3])
    for step, (rows, learning_rate, alignment_loss_weight) in enumerate(
        [([0, 1], 0.5, 0.2), ([2, 3, 4], 0.1, 0.6)]
    ):
        losses = [
            implementation.run_step(
                examples, [np.array(rows)], step, learning_rate, alignment_loss_weight
            )
            for implementation in (fused, eager)
        ]
        torch.testing.assert_close(*losses, rtol=1e-4, atol=1e-4, check_device=False)
    torch.testing.assert_close(
        fused.master_weights, eager.master_weights, rtol=1e-3, atol=1e-5, check_device=False
    )
    assert len(fused._accumulator._graphs) == len(fused._update_graph) == 1
    assert not caplog.text


def build_fused_train_step(model, device, dtype):
    """Force the fused path, which TrainStep selects only on a GPU."""
    train_step = TrainStep(model.network, model.settings, device, dtype)
    train_step._accumulator = accumulator = build_gradient_accumulator(
        model, device, dtype, word_dropout=0
    )
    train_step._gradients_by_name = dict(
        zip(train_step.master_weights, accumulator.parameter_gradients, strict=True)
    )
    accumulator._is_verified = True
    return train_step


def raise_compile_error(*_, **__):
    raise TypeError("cannot compile")


def compute_wrong_error(logits, ids, confidence, vocabulary_size):
    return logits.softmax(1), torch.ones_like(logits[:, 0])


@pytest.mark.parametrize(
    ("kernel", "message"),
    [(None, ""), (raise_compile_error, "cannot compile"), (compute_wrong_error, "differs by")],
)
def test_faulty_kernel_is_logged_and_the_step_is_eager(
    device, monkeypatch, caplog, kernel, message
):
    if kernel:
        monkeypatch.setattr(cross_entropy, "compute_softmax_error", kernel)
    model = build_model(decoder_layers=1)
    examples = generate_examples(model, [4, 6], [5, 3])
    fused, eager = (
        build_gradient_accumulator(model, device, is_fused=flag) for flag in (True, False)
    )
    actual, expected = (
        compute_gradient(implementation, examples, [[0, 1]], 0) for implementation in (fused, eager)
    )
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-5)
    assert fused.is_eager == bool(kernel) == bool(caplog.text)
    assert message in caplog.text


def test_fused_batch_is_split_on_out_of_memory(device, monkeypatch):
    model = build_model(decoder_layers=1)
    examples = generate_examples(model, [30] * 4, [30] * 4)
    compute_loss = CudaGraphGradientAccumulator.compute_loss

    def compute_with_memory_limit(accumulator, batch, is_guided):
        if len(batch.decoder_input_ids) > 64:
            raise torch.OutOfMemoryError
        return compute_loss(accumulator, batch, is_guided)

    monkeypatch.setattr(CudaGraphGradientAccumulator, "compute_loss", compute_with_memory_limit)
    translation_loss = TranslationLoss(model.network.to(device), 0.1)
    fused, eager = (
        CudaGraphGradientAccumulator(translation_loss, 0, 100),
        GradientAccumulator(translation_loss),
    )
    actual, expected = (
        compute_gradient(implementation, examples, [range(4)]) for implementation in (fused, eager)
    )
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-5)
    assert not fused.is_eager


@pytest.mark.parametrize("variant", VARIANTS)
def test_step_reads_no_tensor_on_the_host(monkeypatch, caplog, variant):
    """A meta tensor has no values, so any host synchronization raises an error."""
    monkeypatch.setattr(type(cross_entropy.softmax_error_kernel), "run", lambda *_, **__: None)
    monkeypatch.setattr(torch, "_fused_adamw_", lambda *_, **__: None)  # It has no meta kernel.
    monkeypatch.setitem(MAX_LOGITS_PER_CHUNK, "meta", 1 << 28)
    model, device = build_model(**VARIANTS[variant], dropout=0.1), torch.device("meta")
    train_step = build_fused_train_step(model, device, torch.float32)
    examples = generate_examples(model, [4, 6], [5, 3])
    assert train_step.run_step(examples, [np.arange(2)] * 2, 0, 0.01, 0.2).is_meta
    assert not caplog.text


@pytest.mark.parametrize("is_faulty", [False, True])
def test_update_check_detects_an_empty_graph_and_changes_no_state(device, caplog, is_faulty):
    model = build_model(decoder_layers=1)
    train_step = TrainStep(model.network, model.settings, device, torch.float32)
    if is_faulty:
        train_step._update_graph._graphs["update"] = SimpleNamespace(replay=lambda: None), None
    train_step._accumulator.flat_gradient.normal_()
    expected = deepcopy([train_step.get_state_dict(), model.network.state_dict()])
    train_step._verify_update_graph()
    torch.testing.assert_close(
        [train_step.get_state_dict(), model.network.state_dict()], expected, rtol=0, atol=0
    )
    assert ("eager mode" in caplog.text) == is_faulty
    assert len(train_step._update_graph) == (not is_faulty)


def test_fp16_overflow_skips_the_update_and_halves_the_loss_scale(device):
    model = build_model(decoder_layers=1)
    train_step = build_fused_train_step(model, device, torch.float16)
    examples = generate_examples(model, [4, 6], [5, 3])
    initial_weight = train_step.master_weights["words.weight"].clone()
    for step, (scale, is_skipped) in enumerate([(2.0**30, True), (8.0, False)]):
        train_step.load_state_dict(
            train_step.get_state_dict() | {"loss_scale": torch.tensor(scale)}
        )
        train_step.run_step(examples, [np.arange(2)], step, 0.01, 0.2)
        assert torch.equal(train_step.master_weights["words.weight"], initial_weight) == is_skipped
        assert train_step.get_state_dict()["step/words.weight"] == step
        expected_scale = scale / 2 if is_skipped else scale
        assert train_step.get_state_dict()["loss_scale"].item() == pytest.approx(
            expected_scale, rel=1e-3
        )


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("architecture", ["transformer", "lstm"])
def test_replayed_steps_learn_without_synchronization(gpu, caplog, architecture, dtype):
    model = build_model(24, architecture=architecture, dropout=0.05)
    train_step = TrainStep(model.network, model.settings, gpu, dtype)
    examples, batches = generate_copy_examples(32, 24, model.settings, 6), [np.arange(32)]
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "RNN module weights")
        first_loss = train_step.run_step(examples, batches, 0, 0.001, 0.2)
    torch.cuda.set_sync_debug_mode("error")
    try:
        losses = [train_step.run_step(examples, batches, step, 0.01, 0.2) for step in range(1, 200)]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert losses[-1] < 0.15 * first_loss
    assert not caplog.text


def test_replayed_dropout_is_determined_by_seed(gpu):
    model = build_model(dropout=0.3)
    accumulator = CudaGraphGradientAccumulator(TranslationLoss(model.network.to(gpu), 0.1), 0, 100)
    examples = generate_examples(model, SOURCE_LENGTHS, TARGET_LENGTHS)
    first, second, third = (
        compute_gradient(accumulator, examples, [range(4)], seed=seed) for seed in (1, 2, 1)
    )
    torch.testing.assert_close(third, first)
    assert (second[1] - first[1]).norm() > 0.1 * first[1].norm()


def test_function_that_cannot_be_captured_runs_without_a_graph(gpu, caplog):
    cache, counter = graphs.GraphCache(gpu), torch.zeros((), device=gpu)
    assert [cache.run_function("key", lambda: counter.add_(1).item()) for _ in range(3)] == [
        1,
        2,
        3,
    ]
    assert "capture failed" in caplog.text
    assert torch.rand(100, device=gpu).std() > 0
