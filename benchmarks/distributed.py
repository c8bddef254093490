"""Measure a rank's memory per example, or the step time with and without overlapped reduction.

python benchmarks/distributed.py memory 200000000
torchrun --standalone --nproc-per-node 2 benchmarks/distributed.py overlap
"""

import resource
import statistics
import sys
import time

import numpy as np
import psutil
import torch
from torch import distributed

from nmtflow.config.model import ModelConfig, TrainingConfig
from nmtflow.data.dataset import ExampleArrays
from nmtflow.models.dimensions import VocabularySizes
from nmtflow.models.factory import build_network
from nmtflow.training.dataset import TrainingDataset
from nmtflow.training.example_index import iter_chunk_slices
from nmtflow.training.gradients import GradientAccumulator
from nmtflow.training.loss import TranslationLoss


def generate_arrays(example_count):
    """Return examples of about 30 tokens a side. The token arrays take no memory."""
    rng, table = np.random.default_rng(0), np.ones((example_count, 3), np.int32)
    for chunk in iter_chunk_slices(example_count):
        lengths = rng.gamma(3, 9, chunk.stop - chunk.start) + 2
        table[chunk, 0] = lengths
        table[chunk, 1] = np.maximum(1, lengths * rng.normal(1.1, 0.15, len(lengths)))
    source, target = (
        np.broadcast_to(np.int32(9), (int(table[:, side].sum()), width))
        for side, width in enumerate((1, 3))
    )
    return ExampleArrays(source, target, table)


def measure_memory(example_count):
    arrays = generate_arrays(example_count)
    initial_bytes, start_time = psutil.Process().memory_info().rss, time.process_time()
    dataset = TrainingDataset([arrays], TrainingConfig())
    batches = dataset.get_epoch_batches(0)
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - initial_bytes
    steady_bytes = psutil.Process().memory_info().rss - initial_bytes
    print(f"{len(batches):,} batches in {time.process_time() - start_time:.0f} CPU seconds")
    print(f"{peak_bytes / example_count:.1f} bytes per example at the peak")
    print(f"{steady_bytes / example_count:.1f} bytes per example afterwards")


def measure_overlap(step_count=12):
    distributed.init_process_group("gloo")
    settings = ModelConfig(
        width=256, feed_forward=1024, encoder_layers=3, decoder_layers=3, batch_size=1024
    )
    network = build_network(settings.get_architecture_config(), VocabularySizes(4000, 4000))
    arrays = ExampleArrays(*map(np.array, generate_arrays(2000)))
    dataset = TrainingDataset([arrays], settings)
    batches = dataset.get_epoch_batches(0)[:step_count]
    accumulators = {
        name: GradientAccumulator(TranslationLoss(network, 0.1))
        for name in ("blocking", "overlapped")
    }
    assert accumulators["overlapped"].enable_overlap(dataset, batches[0], 1e-3, 0)
    seconds = {name: [] for name in accumulators}
    for indices in batches:
        for name, accumulator in accumulators.items():
            distributed.barrier()
            start_time = time.perf_counter()
            accumulator.compute_gradients(dataset, [indices], 0, 1e-3, 0)
            seconds[name].append(time.perf_counter() - start_time)
    if not distributed.get_rank():
        print(f"{sum(map(torch.numel, network.parameters())):,} parameters")
        for name, values in seconds.items():
            print(f"{name}: median {statistics.median(values):.2f} s per step")


if __name__ == "__main__":
    measure_memory(int(sys.argv[2])) if sys.argv[1] == "memory" else measure_overlap()
