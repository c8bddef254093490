"""Multi-head scaled dot-product attention (Vaswani et al., 2017, section 3.2)."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from nmtflow.models.packed_attention import PackedAttention
from nmtflow.models.packed_layout import PackedBatchLayout
from nmtflow.models.seq2seq import MASK_VALUE

AttentionOutput = tuple[Tensor, Tensor | None]
"""The context [queries, D] and, if requested, the first head's weights [queries, S]."""

SDPA_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
"""cuDNN is excluded, because it builds an execution plan for each new batch shape."""

_apply_packed_attention: Callable[..., tuple[Tensor, Tensor]] = PackedAttention.apply


def split_heads(x: Tensor, batch_size: int, width: int, head_count: int) -> tuple[Tensor, ...]:
    """Split `x` [B * T, n * D] into its n projections, each [B, H, T, D / H]."""
    projections = x.view(batch_size, -1, x.size(1) // width, head_count, width // head_count)
    return projections.permute(2, 0, 3, 1, 4).unbind()


def compute_attention(
    query: Tensor,
    keys: Tensor,
    values: Tensor,
    mask: Tensor | None,
    return_weights: bool = False,
    causal: bool = False,
) -> AttentionOutput:
    """Attend from `query` [B, H, T, D / H] to `keys` and `values` [B, H, S, D / H].

    `mask` is added to the scores [B, H, T, S].
    """
    weights = None
    # On a CPU in bf16, torch's fused kernel is several times slower than explicit matmuls.
    if query.is_cpu or return_weights:
        scores = torch.matmul(query, keys.transpose(2, 3))
        scale = query.size(3) ** -0.5
        mask = torch.full_like(scores[0, 0], MASK_VALUE).triu(1) if causal else mask
        scores = scores * scale if mask is None else torch.add(mask, scores, alpha=scale)
        weights = scores.softmax(-1)
        context = torch.matmul(weights, values)
    else:
        with sdpa_kernel(SDPA_BACKENDS):
            context = nn.functional.scaled_dot_product_attention(
                query, keys, values, mask, is_causal=causal
            )
    context = context.transpose(1, 2).flatten(2).flatten(0, 1)
    return context, weights[:, 0].flatten(0, 1) if return_weights and weights is not None else None


def compute_sequence_attention(
    queries: Tensor,
    memory: Tensor,
    layouts: tuple[PackedBatchLayout, PackedBatchLayout],
    width: int,
    head_count: int,
    causal: bool = False,
    return_weights: bool = False,
) -> AttentionOutput:
    """Compute attention over complete sentences, given the (query, key) `layouts`.

    The queries are the first `width` columns of `queries`. The keys and values are the last `2 *
    width` columns of `memory`.
    """
    query_layout, key_layout = layouts
    if query_layout.is_packed:
        # In self-attention the tensor is passed once, so autograd need not sum two gradients.
        separate_memory = None if memory is queries else memory
        context, weights = _apply_packed_attention(
            queries, separate_memory, layouts, width, head_count, causal
        )
        return context, weights if return_weights else None
    query = split_heads(queries, query_layout.batch_size, width, head_count)[0]
    *_, keys, values = split_heads(memory, query_layout.batch_size, width, head_count)
    mask = None if causal else key_layout.build_attention_mask(query.dtype)
    return compute_attention(query, keys, values, mask, return_weights, causal)
