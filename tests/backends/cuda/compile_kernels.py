"""Compile the kernels of training and decoding without a GPU: compile_kernels.py CAPABILITY.

Launches only compile. It prints each kernel's compilation count after the first batch and after
batches of other shapes, and the number of graphs that TorchDynamo traces for the training loss.
"""

import json
import sys
from collections import Counter
from types import SimpleNamespace

import numpy as np
import torch
import torch.utils._triton
import triton
from random_models import build_model, generate_examples
from triton.backends.compiler import GPUTarget

from nmtflow.decoding.constraints import Constraints
from nmtflow.decoding.cuda_engine import CudaEngine
from nmtflow.training.cuda_graph_gradients import CudaGraphGradientAccumulator
from nmtflow.training.loss import TranslationLoss

compilation_counts = Counter()


def install_compile_only_driver(capability):
    target, run_kernel = GPUTarget("cuda", capability, 32), triton.JITFunction.run
    binaries = set()

    def compile_kernel(kernel, *arguments, **options):
        binary = run_kernel(kernel, *arguments, **options | {"warmup": True})
        assert binary.asm["cubin"]
        compilation_counts[kernel.__name__] += binary.hash not in binaries
        binaries.add(binary.hash)

    driver = SimpleNamespace(
        get_current_target=lambda: target,
        get_current_device=lambda: 0,
        get_current_stream=lambda _: 0,
    )
    triton.runtime.driver.set_active(driver)
    triton.JITFunction.run = compile_kernel
    torch.utils._triton.has_triton = lambda: True  # TorchDynamo would not recognize a kernel.


def run_batch(model, gradients, engine, lengths, beam_size):
    examples = generate_examples(model, lengths, lengths[::-1])
    gradients.compute_gradients(examples, [np.arange(len(lengths))], 0, 0.1, 0.2)
    assert not gradients.is_eager
    source = np.full((sum(lengths), 1), 9)
    output_spec = Constraints(9000, range(6, 12), True).build_output_spec(
        source[:, 0], beam_size, True, beam_size
    )
    engine.start_batch(source, np.array(lengths), output_spec).step(source[: len(lengths)])


def count_traced_graphs(model, gradients):
    graphs = []

    def record_graph(graph, _):
        graphs.append(graph)
        return lambda *_: [None] * len(graph.graph.output_node().args[0])

    compute_loss = torch.compile(gradients.compute_loss, fullgraph=True, backend=record_graph)
    for lengths in ([3, 9, 4], [20, 5], [7] * 6):
        examples = generate_examples(model, lengths, lengths)
        compute_loss(gradients.load_fixed_batch(examples, np.arange(len(lengths)), 0), True)
    return len(graphs)


def main(capability):
    install_compile_only_driver(capability)
    runs = []
    for architecture in ("lstm", "transformer"):
        model = build_model(9000, architecture=architecture, width=128, dropout=0.1)
        engine = CudaEngine([model], "cpu", "bf16")
        gradients = CudaGraphGradientAccumulator(
            TranslationLoss(model.network.train(), 0.1), 0, 100
        )
        gradients._is_verified = True
        runs.append((model, gradients, engine))
    counts = []
    for lengths, beam_size in (([3, 9], 1), ([16] * 16, 10), ([70], 5)):
        for run in runs:
            run_batch(*run, lengths, beam_size)
        counts.append(dict(compilation_counts))
    print(json.dumps([counts[0], counts[-1], count_traced_graphs(model, gradients)]))


if __name__ == "__main__":
    main(int(sys.argv[1]))
