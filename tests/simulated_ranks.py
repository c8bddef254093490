"""Collectives for a single process, as if a second rank held the same gradients."""

from types import SimpleNamespace

import torch
from torch import distributed


def simulate_second_rank(monkeypatch):
    """Return the list to which each all-reduce appends its element count."""
    element_counts = []

    def double_tensor(tensor, async_op=False):
        element_counts.append(tensor.numel())
        tensor.mul_(2)
        # As with NCCL, `wait` makes the current stream wait for the result.
        event = torch.cuda.current_stream().record_event() if tensor.is_cuda else None
        return event or SimpleNamespace(wait=lambda: None)

    monkeypatch.setattr(distributed, "all_reduce", double_tensor)
    monkeypatch.setattr(distributed, "broadcast", lambda *_: None)
    return element_counts
