from itertools import product
from random import Random

import numpy as np
import pytest

from nmtflow.alignment import block, posteriors
from nmtflow.alignment.aligner import Aligner
from nmtflow.alignment.symmetrize import grow_diag_final_and


def generate_aligned_pairs(pair_count, seed=0):
    """Return pairs with one adjacent swap and one extra target word, and their true links."""
    rng, pairs, expected_links = Random(seed), [], []
    for _ in range(pair_count):
        source = rng.sample(range(300), rng.randint(3, 12))
        order = list(range(len(source)))
        swap_index = rng.randrange(len(order) - 1)
        order[swap_index : swap_index + 2] = order[swap_index + 1], order[swap_index]
        pairs.append(
            ([f"s{word_id}" for word_id in source], [*(f"t{source[i]}" for i in order), "ne"])
        )
        expected_links.append({(i, j) for j, i in enumerate(order)})
    return pairs, expected_links


def compute_recall(links, expected_links):
    return sum(
        len(set(actual) & expected) for actual, expected in zip(links, expected_links, strict=True)
    ) / sum(map(len, expected_links))


@pytest.mark.parametrize("model_type", ["hmm", "diagonal"])
def test_links_are_accurate_and_independent_of_thread_count(model_type):
    pairs, expected_links = generate_aligned_pairs(3000)
    links = list(Aligner(model_type, 1).align_pairs(pairs))
    assert compute_recall(links, expected_links) > 0.98
    assert sum(map(len, links)) < 1.15 * sum(map(len, expected_links))
    assert list(Aligner(model_type, 3).align_pairs(pairs)) == links


def test_later_blocks_and_loaded_aligner_reuse_the_lexicon(tmp_path, monkeypatch):
    monkeypatch.setattr(block, "MAX_BLOCK_PAIRS", 1000)
    pairs, expected_links = generate_aligned_pairs(2010)
    aligner = Aligner()
    assert compute_recall(list(aligner.align_pairs(pairs))[-10:], expected_links[-10:]) > 0.95
    aligner.save_to_directory(tmp_path)
    unseen_pairs, expected_links = generate_aligned_pairs(20, seed=1)
    assert (
        compute_recall(
            Aligner.load_from_directory(tmp_path).align_pairs(unseen_pairs, learn=False),
            expected_links,
        )
        > 0.95
    )


def test_empty_and_very_long_sentences_preserve_output_order():
    long_sentence = [f"w{n}" for n in range(900)]
    links = list(
        Aligner().align_pairs(
            [([], ["a"]), (long_sentence, long_sentence), (["|||"], []), (["a"], ["a"])]
        )
    )
    assert (links[0], links[2], links[3]) == ([], [], [(0, 0)])
    assert {(n, n) for n in range(900)} <= set(links[1])


def test_forward_backward_equals_the_sum_over_all_paths():
    rng, word_count, state_count = np.random.default_rng(0), 4, 3
    probs, null_probs = (
        rng.random((word_count, state_count), np.float32),
        rng.random(word_count, np.float32),
    )
    jump_weights = rng.random(posteriors.JUMP_BUCKET_COUNT, np.float32)

    def get_transition_prob(start, end):
        weights = [jump_weights[posteriors.MAX_JUMP + i - start] for i in range(state_count)]
        return weights[end] / sum(weights)

    expected = np.zeros((word_count, state_count + 1))
    for path in product(product(range(state_count), (False, True)), repeat=word_count):
        path_prob, state = 1.0, -1
        for j, (i, is_null) in enumerate(path):
            if is_null:
                path_prob *= (
                    posteriors.HMM_NULL_PROB
                    * null_probs[j]
                    * (get_transition_prob(-1, i) if j == 0 else i == state)
                )
            else:
                path_prob *= (
                    (1 - posteriors.HMM_NULL_PROB) * get_transition_prob(state, i) * probs[j, i]
                )
            state = i
        for j, (i, is_null) in enumerate(path):
            expected[j, state_count if is_null else i] += (
                path_prob * jump_weights[posteriors.MAX_JUMP + state_count - state]
            )
    posteriors.compute_hmm_posteriors(
        probs, null_probs, jump_weights, False, np.zeros(posteriors.JUMP_BUCKET_COUNT, np.float32)
    )
    np.testing.assert_allclose(
        np.column_stack([probs, null_probs]), expected / expected[0].sum(), atol=1e-5
    )


def test_grow_diag_final_and():
    links = grow_diag_final_and(
        np.array([0, 1, 1, -1, 0], np.int32), np.array([0, 1, -1, 3], np.int32)
    )
    assert list(zip(*links.nonzero(), strict=True)) == [(0, 0), (1, 1), (2, 1), (3, 3)]
