"""Link posteriors for one sentence pair in one direction.

Index j is a generated word, and i the conditioning word on the other side. Both models convert
`probs[j, i]` and `null_probs[j]` from translation probabilities to posteriors in place.
"""

import numpy as np

from nmtflow.utils.arrays import FloatArray
from nmtflow.utils.jit import compile_kernel

MAX_JUMP = 12
"""Jumps of this distance or more share one parameter per direction."""
JUMP_BUCKET_COUNT = 2 * MAX_JUMP + 1
DIAGONAL_NULL_PROB = 0.08
HMM_NULL_PROB = 0.2


@compile_kernel
def compute_diagonal_posteriors(
    probs: FloatArray,
    null_probs: FloatArray,
    tension: float,
    update_distortion: bool,
    tension_derivatives: FloatArray,
) -> None:
    """Apply fast_align's model (Dyer et al., 2013), which favors links near the diagonal.

    With `update_distortion`, add the tension's gradient and curvature to `tension_derivatives`.
    """
    word_count, position_count = probs.shape
    positions = np.empty(position_count, np.float32)
    exp_positions = np.empty(position_count, np.float32)
    prior = np.empty(position_count, np.float32)
    for i in range(position_count):
        positions[i] = (i + 1) / position_count
        exp_positions[i] = np.exp(tension * positions[i])
    for j in range(word_count):
        word_position = np.float32((j + 1) / word_count)
        exp_word_position = np.float32(np.exp(tension * word_position))
        prior_sum = total = np.float32(0)
        for i in range(position_count):
            prior[i] = min(exp_positions[i], exp_word_position) / max(
                exp_positions[i], exp_word_position
            )
            prior_sum += prior[i]
            probs[j, i] *= prior[i]
            total += probs[j, i]
        null_mass = (
            null_probs[j] * prior_sum * np.float32(DIAGONAL_NULL_PROB / (1 - DIAGONAL_NULL_PROB))
        )
        scale = np.float32(1) / (total + null_mass)
        null_probs[j] = null_mass * scale
        for i in range(position_count):
            probs[j, i] *= scale
        if update_distortion:
            posterior_distance = mean_distance = mean_square = np.float32(0)
            for i in range(position_count):
                distance = abs(positions[i] - word_position)
                posterior_distance += probs[j, i] * distance
                mean_distance += prior[i] * distance / prior_sum
                mean_square += prior[i] * distance * distance / prior_sum
            tension_derivatives[0] += (1 - null_probs[j]) * mean_distance - posterior_distance
            tension_derivatives[1] += (1 - null_probs[j]) * (
                mean_square - mean_distance * mean_distance
            )


@compile_kernel
def _get_jump_bucket(distance: int) -> int:
    return min(max(distance, -MAX_JUMP), MAX_JUMP) + MAX_JUMP


@compile_kernel
def compute_hmm_posteriors(
    probs: FloatArray,
    null_probs: FloatArray,
    jump_weights: FloatArray,
    update_distortion: bool,
    jump_counts: FloatArray,
) -> None:
    """Run forward-backward on the HMM of Vogel et al. (1996). A null link keeps the state.

    With `update_distortion`, add the expected jumps to `jump_counts`.
    """
    word_count, state_count = probs.shape
    # Rows are zero-padded to a multiple of the SIMD width, so inner loops have no remainder.
    padded_count = (state_count + 15) // 16 * 16
    transitions = np.zeros((state_count + 1, padded_count), np.float32)  # [from + 1, to]
    transitions_t = np.zeros((state_count, padded_count), np.float32)  # [to, from]
    long_jump_scale = np.float32(1 / max(1, state_count / 2 - MAX_JUMP))
    for previous in range(-1, state_count):
        total = np.float32(0)
        for i in range(state_count):
            weight = jump_weights[_get_jump_bucket(i - previous)] * (
                long_jump_scale if abs(i - previous) >= MAX_JUMP else np.float32(1)
            )
            transitions[previous + 1, i] = weight
            total += weight
        for i in range(state_count):
            transitions[previous + 1, i] *= np.float32(1 - HMM_NULL_PROB) / total
            if previous >= 0:
                transitions_t[i, previous] = transitions[previous + 1, i]

    # Forward pass. word_alpha[j] covers the paths on which word j has a non-null link;
    # alpha[j] covers all paths, null links included, before word j.
    word_alpha = np.zeros((word_count, padded_count), np.float32)
    alpha = np.zeros((word_count + 1, padded_count), np.float32)
    scales = np.empty(word_count, np.float32)
    for i in range(state_count):
        alpha[0, i] = transitions[0, i] / np.float32(1 - HMM_NULL_PROB)
    for j in range(word_count):
        if j == 0:
            for i in range(state_count):
                word_alpha[0, i] = transitions[0, i]
        else:
            for previous in range(state_count):
                mass = alpha[j, previous]
                for i in range(padded_count):
                    word_alpha[j, i] += mass * transitions[previous + 1, i]
        null_weight, total = np.float32(HMM_NULL_PROB) * null_probs[j], np.float32(0)
        for i in range(state_count):
            word_alpha[j, i] *= probs[j, i]
            alpha[j + 1, i] = word_alpha[j, i] + null_weight * alpha[j, i]
            total += alpha[j + 1, i]
        scales[j] = 1 / total
        for i in range(state_count):
            word_alpha[j, i] *= scales[j]
            alpha[j + 1, i] *= scales[j]

    # Backward pass, from a final jump to the end of the sentence.
    beta = np.zeros(padded_count, np.float32)
    previous_beta = np.zeros(padded_count, np.float32)
    total = np.float32(0)
    for i in range(state_count):
        beta[i] = jump_weights[_get_jump_bucket(state_count - i)]
        total += beta[i] * alpha[word_count, i]
    for i in range(state_count):
        beta[i] /= total
    for j in range(word_count - 1, -1, -1):
        null_weight, total = np.float32(HMM_NULL_PROB) * null_probs[j] * scales[j], np.float32(0)
        for previous in range(padded_count):
            previous_beta[previous] = null_weight * beta[previous]
        for i in range(state_count):
            mass = probs[j, i] * beta[i] * scales[j]
            for previous in range(padded_count):
                previous_beta[previous] += mass * transitions_t[i, previous]
            probs[j, i] = word_alpha[j, i] * beta[i]
            total += probs[j, i]
            if update_distortion and j > 0 and probs[j, i] > 0.01:
                for previous in range(state_count):
                    jump_counts[_get_jump_bucket(i - previous)] += (
                        alpha[j, previous] * transitions_t[i, previous] * mass
                    )
        null_probs[j] = 1 - total if total < 1 else 0
        beta, previous_beta = previous_beta, beta
