"""The gradient of the cross-entropy with respect to the logits, computed in place."""

import torch
import triton
import triton.language as tl
from torch import Tensor

MAX_BLOCK_SIZE = 8192


def compute_softmax_error(
    logits: Tensor, ids: Tensor, confidence: float, vocabulary_size: int
) -> tuple[Tensor, Tensor]:
    """Return `softmax(logits) - confidence * one_hot(ids)` and the probabilities of `ids`.

    The error overwrites `logits` [N, padded V] and is 0 in the columns from `vocabulary_size` on.
    A row with a negative id is padding: its error is 0 and its probability 1.
    """
    probabilities = torch.empty(len(ids), device=ids.device)
    block_size = min(MAX_BLOCK_SIZE, triton.next_power_of_2(logits.size(1)))
    softmax_error_kernel[(len(ids),)](
        logits, ids.contiguous(), probabilities, confidence, vocabulary_size, logits.size(1),
        BLOCK=block_size, num_warps=max(1, block_size // 512),
    )  # fmt: skip
    return logits, probabilities


@triton.jit
def softmax_error_kernel(
    logits_ptr: tl.tensor, id_ptr: tl.tensor, probability_ptr: tl.tensor, confidence: tl.tensor,
    vocabulary_size: tl.tensor, column_count: tl.tensor, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(0).to(tl.int64)
    row_ptr, target = logits_ptr + row * column_count, tl.load(id_ptr + row).to(tl.int32)
    target_logit = tl.load(row_ptr + tl.maximum(target, 0)).to(tl.float32)
    running_max, running_sum = tl.full((), -1e30, tl.float32), tl.zeros((), tl.float32)
    for start in range(0, column_count, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        logits = tl.load(row_ptr + columns, columns < column_count, 0.0).to(tl.float32)
        logits = tl.where(columns < vocabulary_size, logits, float("-inf"))
        new_max = tl.maximum(running_max, tl.max(logits, 0))
        running_sum *= tl.exp(running_max - new_max)
        running_sum += tl.sum(tl.exp(logits - new_max), 0)
        running_max = new_max
    normalizer = running_max + tl.log(running_sum)
    tl.store(probability_ptr + row, tl.where(target < 0, 1.0, tl.exp(target_logit - normalizer)))
    for start in range(0, column_count, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        logits = tl.load(row_ptr + columns, columns < column_count, 0.0).to(tl.float32)
        error = tl.exp(logits - normalizer) - tl.where(columns == target, confidence, 0.0)
        error = tl.where((columns < vocabulary_size) & (target >= 0), error, 0.0)
        tl.store(row_ptr + columns, error, columns < column_count)
