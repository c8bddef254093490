import pytest
import torch
from random_models import build_architecture_configs
from torch.nn import functional

from nmtflow.models import packed_layout
from nmtflow.models.dimensions import VocabularySizes
from nmtflow.models.dropout import Dropout
from nmtflow.models.factory import build_network
from nmtflow.models.recurrent_weight import RecurrentWeight
from nmtflow.training import cross_entropy, loss

ARCHITECTURES = build_architecture_configs(width=16, feed_forward=24, embedding=8)


@pytest.mark.parametrize("name", ARCHITECTURES)
@torch.no_grad()
def test_incremental_decoding_matches_padded_teacher_forcing(name):
    torch.manual_seed(0)
    network = build_network(ARCHITECTURES[name], VocabularySizes(30, 20, [4], [4])).eval()
    source, decoder_input_ids = torch.randint(1, 4, (2, 7, 2)), torch.randint(1, 4, (2, 5, 2))
    source[0, 4:] = 0
    expected = network(source, decoder_input_ids, True)
    state = network.init_decoder_state(source[:1, :4])
    for step in range(5):
        hidden, attention = state.step(decoder_input_ids[:1, step], True)
        torch.testing.assert_close(hidden[0], expected.hidden[0, step])
        torch.testing.assert_close(attention[0], expected.attention[0, step, :4])


@pytest.mark.parametrize("copying", [False, True])
def test_fused_output_loss_matches_autograd(monkeypatch, copying):
    monkeypatch.setitem(cross_entropy.MAX_LOGITS_PER_CHUNK, "cpu", 44)
    torch.manual_seed(0)
    hidden, weight = (torch.randn(row_count, 5, requires_grad=True) for row_count in (150, 70))
    labels, copy_probability = torch.randint(70, (150,)), torch.rand(150) / 20 * copying
    copy_argument = copy_probability if copying else None
    actual, label_probability = cross_entropy.FusedLinearCrossEntropy.apply(
        hidden, weight, labels, 0.1, 0, copy_argument
    )
    unsmoothed = functional.cross_entropy(hidden @ weight.T, labels, reduction="none")
    torch.testing.assert_close((actual, label_probability), (unsmoothed.sum(), (-unsmoothed).exp()))
    smoothed = functional.cross_entropy(
        hidden @ weight.T, labels, reduction="none", label_smoothing=0.1
    )
    expected = smoothed @ (label_probability / (label_probability + copy_probability))
    gradients = [torch.autograd.grad(3 * scalar, (hidden, weight)) for scalar in (actual, expected)]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


def test_rdrop_gradient_matches_cross_entropy_between_paired_rows(monkeypatch):
    monkeypatch.setitem(cross_entropy.MAX_LOGITS_PER_CHUNK, "cpu", 44)
    torch.manual_seed(0)
    hidden, weight = (torch.randn(row_count, 5, requires_grad=True) for row_count in (150, 70))
    labels, logits = torch.randint(70, (75,)).repeat_interleave(2), hidden @ weight.T
    paired_distributions = logits.detach().softmax(1)[torch.arange(150) ^ 1]
    expected = functional.cross_entropy(logits, labels, reduction="sum", label_smoothing=0.1)
    expected = expected + 1.5 * functional.cross_entropy(
        logits, paired_distributions, reduction="sum"
    )
    actual, _ = cross_entropy.FusedLinearCrossEntropy.apply(hidden, weight, labels, 0.1, 1.5)
    gradients = [torch.autograd.grad(scalar, (hidden, weight)) for scalar in (actual, expected)]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.1)])
@pytest.mark.parametrize("width", [16, 160])
def test_packed_attention_matches_autograd(monkeypatch, width, dtype, tolerance):
    torch.manual_seed(0)
    config = build_architecture_configs(width=width, feed_forward=24, dropout=0)["transformer"]
    network = build_network(config, VocabularySizes(30, 20)).to(dtype)
    source, decoder_input_ids = torch.randint(1, 20, (3, 70, 1)), torch.randint(1, 20, (3, 6, 1))
    source[0, 4:], decoder_input_ids[1, 2:] = 0, 0
    grad_output = torch.randn(3, 6, width + 70) * (decoder_input_ids > 0)

    def compute_outputs_and_gradients():
        outputs = torch.cat(network(source, decoder_input_ids, True), 2).float() * grad_output
        gradients = torch.autograd.grad(outputs.sum(), network.parameters())
        return outputs.flatten(), torch.cat([gradient.flatten() for gradient in gradients]).float()

    packed_results = compute_outputs_and_gradients()
    monkeypatch.setattr(packed_layout, "PACKED_DEVICE_TYPES", set())
    for actual, expected in zip(packed_results, compute_outputs_and_gradients(), strict=True):
        assert (actual - expected).norm() < tolerance * expected.norm()


def test_deferred_weight_gradient_matches_autograd():
    initial_state, weight, bias = (
        torch.randn(size, requires_grad=True) for size in [(3, 4), (4, 4), (4,)]
    )

    def compute_gradients(linear_function):
        x = initial_state
        for _ in range(4):
            x = linear_function(x, bias).tanh()
        return torch.autograd.grad(x.sum(), (initial_state, weight, bias))

    torch.testing.assert_close(
        compute_gradients(RecurrentWeight(weight)),
        compute_gradients(lambda x, addend: x @ weight.T + addend),
    )


def test_alignment_loss_is_squared_distance_over_aligned_tokens():
    attention = torch.tensor([[0.5, 0.5, 0.0], [1.0, 0.0, 0.0], [0.2, 0.3, 0.5]])
    assert loss.compute_alignment_loss(attention, torch.tensor([[0, 2], [2, 3], [0, 0]])) == 2


def test_dropout_preserves_mean_and_samples_independent_masks():
    first, second = (Dropout(0.3)(torch.ones(100_000)) for _ in range(2))
    assert first.mean() == pytest.approx(1, abs=0.01)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.09, abs=0.005)
