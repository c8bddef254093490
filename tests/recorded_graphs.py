"""CUDA graph semantics on a CPU: a replay repeats the recorded operators on the same tensors.

As on a GPU, no Python code runs in a replay, so a captured Python value or a rebound tensor gives
a wrong result. An operator that would synchronize with the host is an error.
"""

from functools import partial
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves

SYNCHRONIZING_TAGS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class RecordedGraph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        # Only a boolean index has a data-dependent shape.
        is_index = operator is torch.ops.aten.index.Tensor
        assert is_index or SYNCHRONIZING_TAGS.isdisjoint(operator.tags), operator
        call = partial(operator, *arguments, **options or {})
        outputs = call()
        if not operator.is_view:
            self.calls.append((call, None if operator._schema.is_mutable else outputs))
        return outputs

    @torch.no_grad()
    def replay(self):
        for call, outputs in self.calls:
            results = call()
            for output, result in zip(tree_leaves(outputs), tree_leaves(results), strict=False):
                if output is not None:
                    output.copy_(result)


def run_recorded_graph(cache, key, function):
    """Replace GraphCache.run_function."""
    from triton.runtime.interpreter import InterpretedFunction

    if key in cache._graphs:
        graph, result = cache._graphs[key]
        graph.replay()
        return result
    graph, run_kernel = RecordedGraph(), InterpretedFunction.run

    def record_kernel(*arguments, **options):
        graph.calls.append((partial(run_kernel, *arguments, **options), None))
        with _disable_current_modes():
            run_kernel(*arguments, **options)

    with patch.object(InterpretedFunction, "run", record_kernel), graph:
        cache._graphs[key] = graph, function()
    return cache._graphs[key][1]
