"""Convert between padded batches [B, T, D] and the rows [tokens, D] that the layers process."""

import torch
from torch import Tensor, nn

from nmtflow.models.seq2seq import MASK_VALUE, PAD_ID

PACKED_DEVICE_TYPES = {"cpu"}
ROW_MULTIPLE = 32
"""oneDNN compiles a kernel for each matmul shape, which takes longer than the matmul."""


def pad_rows_to_multiple(rows: Tensor) -> Tensor:
    """On a CPU, append zero rows up to a multiple of ROW_MULTIPLE, so that few shapes occur."""
    padding_count = -len(rows) % ROW_MULTIPLE if rows.is_cpu else 0
    return nn.functional.pad(rows, (0, 0, 0, padding_count)) if padding_count else rows


class PackedBatchLayout:
    """The mapping between the padded `ids` [B, T, 1 + factors] and rows.

    If `is_packed`, padding is omitted and sentence i occupies the rows from `row_offsets[i]` to
    `row_offsets[i + 1]`. GPU batches are not packed here, because reading the lengths would
    synchronize with the host.
    """

    def __init__(self, ids: Tensor, allow_packing: bool = True) -> None:
        self._non_padding_mask = ids[..., 0] != PAD_ID
        self.is_packed = allow_packing and ids.device.type in PACKED_DEVICE_TYPES
        self.batch_size, self.max_length = self._non_padding_mask.shape
        if self.is_packed:
            self._non_padding_indices = self._non_padding_mask.flatten().nonzero()[:, 0]
            self.row_offsets = nn.functional.pad(
                self._non_padding_mask.sum(1).cumsum(0), (1, 0)
            ).numpy()

    def pack_rows(self, padded: Tensor) -> Tensor:
        """Convert `padded` [B, T, D] to [rows, D]."""
        flattened = padded.flatten(0, 1)
        return (
            pad_rows_to_multiple(flattened.index_select(0, self._non_padding_indices))
            if self.is_packed
            else flattened
        )

    def unpack_rows(self, rows: Tensor) -> Tensor:
        """Convert `rows` [rows, D] to [B, T, D]."""
        if self.is_packed:
            zeros = rows.new_zeros(self.batch_size * self.max_length, rows.size(1))
            rows = zeros.index_copy(
                0, self._non_padding_indices, rows[: len(self._non_padding_indices)]
            )
        return rows.view(self.batch_size, self.max_length, -1)

    def build_attention_mask(self, dtype: torch.dtype) -> Tensor:
        """Return the additive padding mask [B, 1, 1, T] for attention scores."""
        return (~self._non_padding_mask[:, None, None] * MASK_VALUE).to(dtype)
