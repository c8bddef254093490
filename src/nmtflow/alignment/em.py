"""The E-step and link decoding over a block, in both directions at once.

On a direction axis, index 0 is p(target | source) and index 1 is p(source | target).
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from nmtflow.alignment.block import AlignmentBlock
from nmtflow.alignment.posteriors import compute_diagonal_posteriors, compute_hmm_posteriors
from nmtflow.alignment.symmetrize import grow_diag_final_and
from nmtflow.utils.arrays import FloatArray, Int32Array, IntArray
from nmtflow.utils.jit import compile_kernel

COUNT_SCALE = 1 << 20
"""Counts are fixed-point integers, so their sum is independent of order and thread count."""
MIN_POSTERIOR = 1e-4
MAX_HMM_LENGTH = 400
"""Longer pairs use the diagonal model, since the HMM's cost is cubic in the length."""
LINK_THRESHOLD = 0.4


class AlignmentParameters(NamedTuple):
    translation_probs: FloatArray
    """[rows of AlignmentBlock.word_pairs, direction]"""
    null_probs: FloatArray
    """[vocabulary, direction]"""
    tension: FloatArray
    """[direction]"""
    jump_weights: FloatArray
    """[direction, JUMP_BUCKET_COUNT]"""
    use_hmm: bool
    use_agreement: bool
    """Count a link by the product of both directions' posteriors (Liang et al., 2006)."""


@intrinsic  # type: ignore[untyped-decorator]
def _add_atomically(context: Any, array: Any, index: Any, amount: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        builder.atomic_rmw("add", builder.gep(data, [arguments[1]]), arguments[2], "monotonic")

    return types.void(array, types.int64, types.int64), generate_code


@compile_kernel
def _compute_posteriors(
    block: AlignmentBlock,
    parameters: AlignmentParameters,
    pair_index: int,
    update_distortion: bool,
    distortion_statistics: FloatArray,
) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """Return link posteriors [target, source] and [source, target], and null posteriors.

    The null posteriors, [target] and [source], are each word's probability of being unaligned.
    """
    source = block.source.word_ids[
        block.source.starts[pair_index] : block.source.starts[pair_index + 1]
    ]
    target = block.target.word_ids[
        block.target.starts[pair_index] : block.target.starts[pair_index + 1]
    ]
    source_length, target_length = len(source), len(target)
    cells = block.cells[block.cell_starts[pair_index] : block.cell_starts[pair_index + 1]]
    forward = np.empty((target_length, source_length), np.float32)
    reverse = np.empty((source_length, target_length), np.float32)
    target_null = np.empty(target_length, np.float32)
    source_null = np.empty(source_length, np.float32)
    for i in range(source_length):
        source_null[i] = parameters.null_probs[source[i], 1]
        for j in range(target_length):
            row = np.uint32(cells[i * target_length + j])
            forward[j, i] = parameters.translation_probs[row, 0]
            reverse[i, j] = parameters.translation_probs[row, 1]
    for j in range(target_length):
        target_null[j] = parameters.null_probs[target[j], 0]
    for direction in range(2):
        probs, null_probs = (forward, target_null) if direction == 0 else (reverse, source_null)
        if parameters.use_hmm and max(source_length, target_length) <= MAX_HMM_LENGTH:
            compute_hmm_posteriors(
                probs,
                null_probs,
                parameters.jump_weights[direction],
                update_distortion,
                distortion_statistics[direction],
            )
        else:
            update_tension = update_distortion and not parameters.use_hmm
            compute_diagonal_posteriors(
                probs,
                null_probs,
                parameters.tension[direction],
                update_tension,
                distortion_statistics[direction],
            )
    return forward, reverse, target_null, source_null


@compile_kernel
def accumulate_expected_counts(
    block: AlignmentBlock,
    parameters: AlignmentParameters,
    start: int,
    end: int,
    counts: IntArray,
    null_counts: IntArray,
    distortion_statistics: FloatArray,
) -> None:
    """Add the expected counts of sentence pairs `start:end` to `counts` and `null_counts`.

    `distortion_statistics` [direction, JUMP_BUCKET_COUNT] accumulates the statistics for the
    tension or the jump weights.
    """
    for pair_index in range(start, end):
        cell_offset = block.cell_starts[pair_index]
        if cell_offset == block.cell_starts[pair_index + 1]:
            continue
        # The distortion model has few parameters, so a sample of the pairs is sufficient.
        update_distortion = pair_index % 8 == 0 or pair_index < 2000
        forward, reverse, target_null, source_null = _compute_posteriors(
            block, parameters, pair_index, update_distortion, distortion_statistics
        )
        source_length, target_length = reverse.shape
        for i in range(source_length):
            for j in range(target_length):
                forward_prob, reverse_prob = forward[j, i], reverse[i, j]
                if forward_prob + reverse_prob < MIN_POSTERIOR:
                    continue
                if parameters.use_agreement:
                    target_null[j] *= 1 - reverse_prob
                    source_null[i] *= 1 - forward_prob
                    forward_prob = reverse_prob = forward_prob * reverse_prob
                count_index = 2 * np.int64(block.cells[cell_offset + i * target_length + j])
                if forward_prob > MIN_POSTERIOR:
                    _add_atomically(counts, count_index, np.int64(forward_prob * COUNT_SCALE))
                if reverse_prob > MIN_POSTERIOR and not parameters.use_agreement:
                    _add_atomically(counts, count_index + 1, np.int64(reverse_prob * COUNT_SCALE))
        for j in range(target_length):
            word_id = np.int64(block.target.word_ids[block.target.starts[pair_index] + j])
            _add_atomically(null_counts, 2 * word_id, np.int64(target_null[j] * COUNT_SCALE))
        for i in range(source_length):
            word_id = np.int64(block.source.word_ids[block.source.starts[pair_index] + i])
            _add_atomically(null_counts, 2 * word_id + 1, np.int64(source_null[i] * COUNT_SCALE))


@compile_kernel
def _find_best_links(posteriors: FloatArray, null_posteriors: FloatArray) -> Int32Array:
    """Return the argmax of each row of `posteriors`, or -1 where the null link is most likely."""
    best_indices = np.empty(len(posteriors), np.int32)
    for j in range(len(posteriors)):
        best_indices[j], best_posterior = -1, null_posteriors[j]
        for i in range(posteriors.shape[1]):
            if posteriors[j, i] > best_posterior:
                best_indices[j], best_posterior = i, posteriors[j, i]
    return best_indices


@compile_kernel
def decode_links(
    block: AlignmentBlock,
    parameters: AlignmentParameters,
    start: int,
    end: int,
    links: Int32Array,
    link_ends: Int32Array,
) -> None:
    """Write the links of pairs `start:end` to `links` [n, 2], with end offsets in `link_ends`."""
    link_count = 0
    unused_statistics = np.empty((2, 0), np.float32)
    for pair_index in range(start, end):
        if block.cell_starts[pair_index] < block.cell_starts[pair_index + 1]:
            forward, reverse, target_null, source_null = _compute_posteriors(
                block, parameters, pair_index, False, unused_statistics
            )
            source_length, target_length = reverse.shape
            if parameters.use_agreement:
                is_linked = np.empty((source_length, target_length), np.bool_)
                for i in range(source_length):
                    for j in range(target_length):
                        is_linked[i, j] = forward[j, i] + reverse[i, j] > 2 * LINK_THRESHOLD
            else:
                is_linked = grow_diag_final_and(
                    _find_best_links(reverse, source_null), _find_best_links(forward, target_null)
                )
            for i in range(source_length):
                for j in range(target_length):
                    if is_linked[i, j]:
                        links[link_count, 0], links[link_count, 1] = i, j
                        link_count += 1
        link_ends[pair_index - start] = link_count
