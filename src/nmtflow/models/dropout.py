"""Dropout that reuses random masks on a CPU, where sampling costs more than the layer's matmul."""

import threading
from functools import cache
from random import Random

import torch
from torch import Tensor, nn


class _OffsetGenerator(threading.local):
    def __init__(self) -> None:
        self.random = Random(0)


_offset_generator = _OffsetGenerator()


def seed_dropout(seed: int, device: torch.device) -> None:
    """Seed the dropout masks on `device`. On a CPU, the seed applies to the calling thread only."""
    if device.type == "cpu":
        _offset_generator.random.seed(seed)
    else:
        torch.cuda.manual_seed(abs(seed))


class Dropout(nn.Module):
    """Dropout whose CPU masks are slices, at random offsets, of one long precomputed mask."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        """Return `dropout(x)`, plus `residual` if given."""
        if self.training and self.rate:
            if x.is_cpu:
                mask = self._sample_mask(x)
                return x * mask if residual is None else torch.addcmul(residual, x, mask)
            x = nn.functional.dropout(x, self.rate)
        return x if residual is None else residual + x

    def _sample_mask(self, x: Tensor) -> Tensor:
        element_count = x.numel()
        mask_pool = _get_mask_pool(self.rate, x.dtype, 1 << max(22, element_count.bit_length() + 1))
        offset = _offset_generator.random.randrange(len(mask_pool) - element_count)
        return mask_pool[offset : offset + element_count].view(x.shape)


@cache
def _get_mask_pool(rate: float, dtype: torch.dtype, element_count: int) -> Tensor:
    samples = torch.rand(element_count, generator=torch.Generator().manual_seed(element_count))
    return ((samples >= rate) / (1 - rate)).to(dtype)
