import pytest
import torch

from nmtflow.backends.cuda import top_k
from nmtflow.backends.cuda.cross_entropy import compute_softmax_error
from nmtflow.backends.cuda.graphs import SideStream, round_up_to_bucket
from nmtflow.backends.cuda.normalization import ResidualLayerNorm
from nmtflow.decoding import eager_engine


def test_buckets_cover_each_size_with_bounded_padding():
    buckets = {size: round_up_to_bucket(size, 8, 64) for size in range(1, 20_000)}
    assert all(0 <= bucket - size < max(64, size / 8) for size, bucket in buckets.items())
    assert len(set(buckets.values())) < 60
    assert buckets[8192] == 8192


@pytest.mark.parametrize("has_ties", [False, True])
@pytest.mark.parametrize(("vocabulary_size", "k"), [(9000, 11), (30, 30)])
def test_top_k_matches_torch(device, vocabulary_size, k, has_ties):
    torch.manual_seed(0)
    logits = 3 * torch.randn(3, -(-vocabulary_size // 64) * 64, device=device)
    logits[1, 5:15] += 20  # The best candidates are in one block.
    logits = logits.round() if has_ties else logits
    is_candidate = torch.rand(logits.size(1), device=device) > 0.2
    is_candidate[vocabulary_size:], logits[:, vocabulary_size:] = False, 99
    arguments = logits, is_candidate, torch.tensor([0, 3, 17], device=device), k, vocabulary_size
    scores, ids = top_k.select_top_k(*arguments)
    torch.testing.assert_close(scores, eager_engine.select_top_k(*arguments)[0])
    count = min(k, int(is_candidate.sum()))
    ranking = logits.masked_fill(~is_candidate, -torch.inf).argsort(descending=True, stable=True)
    assert ids[:, : 3 + count].tolist() == [[0, 3, 17, *row] for row in ranking[:, :count].tolist()]


def test_softmax_error_spans_blocks_and_ignores_padding(device):
    torch.manual_seed(0)
    logits, ids = (
        3 * torch.randn(3, 9024, device=device),
        torch.tensor([8999, -1, 4], device=device),
    )
    expected = torch.zeros_like(logits)
    expected[::2, :9000] = logits[::2, :9000].softmax(1)
    expected_probabilities = [expected[0, 8999].item(), 1, expected[2, 4].item()]
    expected[[0, 2], [8999, 4]] -= 0.9
    error, probabilities = compute_softmax_error(logits, ids, 0.9, 9000)
    torch.testing.assert_close(error, expected)
    assert probabilities.tolist() == pytest.approx(expected_probabilities, rel=1e-4)


def test_dropout_masks_are_independent_and_the_same_in_the_backward_pass(device):
    branch, masks = torch.ones(400, 250, device=device, requires_grad=True), []
    zeros = torch.zeros_like(branch)
    for value in (1, 2):
        seed = torch.tensor([value], dtype=torch.int32, device=device)
        arguments = branch, zeros[0], zeros, zeros[0], zeros[0], seed, 0.3, SideStream(device)
        total, _ = ResidualLayerNorm.apply(*arguments)
        torch.testing.assert_close(torch.autograd.grad(total.sum(), branch)[0], total)
        assert total.mean().item() == pytest.approx(1, abs=0.01)
        masks.append(total == 0)
    for second in (masks[1], masks[0].roll(1, 0), masks[0].roll(1, 1)):
        assert (masks[0] & second).float().mean().item() == pytest.approx(0.09, abs=0.005)
