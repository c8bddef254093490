"""The output projection and softmax cross-entropy, computed in chunks to bound memory."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nmtflow.models.openmp import as_numpy_view, parallel_for
from nmtflow.models.packed_layout import ROW_MULTIPLE, pad_rows_to_multiple
from nmtflow.models.seq2seq import pad_vocabulary
from nmtflow.training.packing import IGNORED_ID
from nmtflow.utils.jit import compile_exact_kernel
from nmtflow.utils.simd import broadcast_scalar, compute_exp, load_vector, reduce_sum, store_vector
from nmtflow.utils.softmax import compute_log_sum_exp
from nmtflow.utils.vector_type import VECTOR_WIDTH

MAX_LOGITS_PER_CHUNK = {"cpu": 1 << 24, "cuda": 1 << 28}
EPSILON = 1e-30


class FusedLinearCrossEntropy(torch.autograd.Function):
    """The output projection, softmax cross-entropy and their gradients, fused over row chunks.

    The inputs are `hidden` [N, D], `weight` [V, D] and `labels` [N]. The outputs are the summed
    negative log-likelihood and each label's probability p [N]. The gradient is that of the
    label-smoothed loss.

    With `copy_probability` r [N], each row's gradient is scaled by p / (p + r).

    With `rdrop_weight`, adjacent rows form pairs, and each row is also trained on the other's
    distribution. The difference of their softmax errors is the gradient of that cross-entropy
    (R-Drop; Liang et al., 2021).

    With `is_fused`, the softmax is a Triton kernel, and rows labelled IGNORED_ID are padding.
    """

    @staticmethod
    def forward(
        ctx: Any,
        hidden: Tensor,
        weight: Tensor,
        labels: Tensor,
        label_smoothing: float,
        rdrop_weight: float = 0,
        copy_probability: Tensor | None = None,
        is_fused: bool = False,
    ) -> tuple[Tensor, Tensor]:
        vocabulary_size = len(weight)
        compute_error: Callable[[Tensor, Tensor, float], tuple[Tensor, Tensor]] = (
            _compute_softmax_error
        )
        if is_fused:
            from nmtflow.backends.cuda.cross_entropy import compute_softmax_error

            compute_error = partial(compute_softmax_error, vocabulary_size=vocabulary_size)
            weight = pad_vocabulary(weight)
        chunk_size = (
            max(1, MAX_LOGITS_PER_CHUNK[hidden.device.type] // len(weight) // ROW_MULTIPLE)
            * ROW_MULTIPLE
        )
        label_probability = hidden.new_empty(len(labels), dtype=torch.float32)
        row_weights = (labels[:, None] != IGNORED_ID).to(hidden.dtype)
        grad_hidden, grad_weight = [], None
        for chunk_index, hidden_chunk in enumerate(pad_rows_to_multiple(hidden).split(chunk_size)):
            chunk = slice(chunk_index * chunk_size, (chunk_index + 1) * chunk_size)
            error, label_probability[chunk] = compute_error(
                hidden_chunk @ weight.T, labels[chunk], 1 - label_smoothing
            )
            if rdrop_weight:
                rdrop_pairs = error.view(-1, 2, len(weight))
                rdrop_pairs.lerp_(rdrop_pairs.flip(1), -rdrop_weight)
            if copy_probability is not None:
                row_weights[chunk, 0] *= label_probability[chunk] / (
                    label_probability[chunk] + copy_probability[chunk] + EPSILON
                )
                error[: len(labels[chunk])] *= row_weights[chunk]
            if ctx.needs_input_grad[0]:
                grad_hidden.append(error @ weight)
                grad_weight = (
                    error.T @ hidden_chunk
                    if grad_weight is None
                    else grad_weight.addmm_(error.T, hidden_chunk)
                )
        if grad_weight is not None:
            # The uniform term of label smoothing has rank one, so it needs no pass over the logits.
            weight, grad_weight = weight[:vocabulary_size], grad_weight[:vocabulary_size]
            ctx.save_for_backward(
                torch.cat(grad_hidden)[: len(labels)].addcmul_(
                    row_weights, weight.mean(0), value=-label_smoothing
                ),
                grad_weight.sub_(
                    (row_weights * hidden).sum(0), alpha=label_smoothing / vocabulary_size
                ),
            )
        ctx.mark_non_differentiable(label_probability)
        return -label_probability.clamp_min(EPSILON).log().sum(), label_probability

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        grad_hidden, grad_weight = ctx.saved_tensors
        return grad_hidden * grad_output, grad_weight * grad_output, None, None, None, None, None


def _compute_softmax_error(
    logits: Tensor, labels: Tensor, confidence: float
) -> tuple[Tensor, Tensor]:
    """Return `softmax(logits) - confidence * one_hot(labels)` and the labels' probabilities.

    On a CPU, `logits` [N, V] is overwritten.
    """
    if logits.is_cpu:
        label_probability = torch.empty(len(labels))
        arrays = map(as_numpy_view, (logits, labels.contiguous(), label_probability))
        parallel_for(_compute_softmax_error_in_place, len(labels), *arrays, confidence)
        return logits, label_probability
    error = logits.softmax(1)
    label_indices = (torch.arange(len(labels), device=labels.device), labels)
    label_probability = error[label_indices].float()
    error[label_indices] = (label_probability - confidence).to(error.dtype)
    return error, label_probability


@compile_exact_kernel
def _compute_softmax_error_in_place(
    start_row: int,
    end_row: int,
    logits: NDArray[Any],
    labels: NDArray[np.int64],
    label_probability: NDArray[np.float32],
    confidence: float,
) -> None:
    vocabulary_size = logits.shape[1]
    for row in range(start_row, end_row):
        row_offset = row * vocabulary_size
        log_normalizer = compute_log_sum_exp(logits, row * vocabulary_size, vocabulary_size)
        label_probability[row] = np.exp(
            reduce_sum(load_vector(logits, row_offset + labels[row], 1)) - log_normalizer
        )
        for start in range(0, vocabulary_size, VECTOR_WIDTH):
            remaining_count = vocabulary_size - start
            store_vector(
                logits,
                row_offset + start,
                compute_exp(
                    load_vector(logits, row_offset + start, remaining_count) - log_normalizer
                ),
                remaining_count,
            )
        store_vector(
            logits,
            row_offset + labels[row],
            broadcast_scalar(label_probability[row] - confidence),
            1,
        )
