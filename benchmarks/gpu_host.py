"""Measure the host-side cost of GPU training and re-translation, without a GPU."""

import argparse
import os
import tempfile
import time
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import numpy as np

from nmtflow import Translator
from nmtflow.config.model import TrainingConfig
from nmtflow.corpus.read import read_dataset
from nmtflow.data.encode import encode_validation_pairs
from nmtflow.decoding.cuda_engine import MAX_BATCH_TOKENS
from nmtflow.decoding.engine import StepOutput
from nmtflow.distillation.chunks import CHUNK_SIZE
from nmtflow.distillation.retranslation import retranslate_chunks
from nmtflow.text.processor import TextProcessor
from nmtflow.text.vocabulary import EOS_ID
from nmtflow.training.dataset import TrainingDataset
from nmtflow.training.packing import pack_batch
from nmtflow.utils.parallel import count_available_cores, iter_chunks
from nmtflow.utils.startup import configure_garbage_collector


class EchoEngine:
    """Predicts the source ids, in arrays of the size that a GPU returns."""

    factor_count, is_gpu = 0, True
    batch_tokens, count_batch_tokens = MAX_BATCH_TOKENS, staticmethod(np.cumsum)

    def __init__(self, target_size):
        self.target_size = target_size

    def start_batch(self, source, lengths, output_spec):
        return EchoScorer(source[:, 0].clip(max=self.target_size - 1), lengths, output_spec)


class EchoScorer:
    def __init__(self, source, lengths, output_spec):
        self.source, self.source_length = source, lengths.max()
        self.positions = lengths.cumsum() - lengths
        self.best_column = len(output_spec.required_ids)
        self.ids = np.int32([*output_spec.required_ids, *range(1000, 1000 + output_spec.top_k)])
        self.scores = np.float32(
            [-20] * self.best_column + [0, *range(-5, -4 - output_spec.top_k, -1)]
        )

    def step(self, previous):
        next_ids = self.source[self.positions]
        scores, ids = (np.tile(row, (len(previous), 1)) for row in (self.scores, self.ids))
        ids[:, self.best_column] = next_ids
        scores[next_ids == EOS_ID, EOS_ID] = 0
        self.positions += next_ids != EOS_ID
        return StepOutput(scores, ids, previous[:, 1:])

    def reorder_state(self, rows, sentences):
        self.positions = self.positions[rows]

    def get_attention(self, nodes):
        return np.full((len(nodes), self.source_length), 1 / self.source_length, np.float32)


def measure_retranslation(translator, pairs):
    """Return sentences per second of wall time, and per CPU second of all processes."""
    with tempfile.TemporaryDirectory() as directory:
        start = np.array(os.times())
        list(
            retranslate_chunks(
                translator, enumerate(iter_chunks(pairs, CHUNK_SIZE)), 1, Path(directory)
            )
        )
        *cpu_seconds, seconds = np.array(os.times()) - start
    return len(pairs) / seconds, len(pairs) / sum(cpu_seconds)


def measure_packing(text_processor, pairs):
    """Return target tokens per second, for loading and packing an epoch's batches."""
    examples = TrainingDataset([encode_validation_pairs(text_processor, pairs)], TrainingConfig())
    start_time = time.perf_counter()
    batches = examples.get_epoch_batches(0)
    for example_indices in batches:
        pack_batch(examples.collate_batch(example_indices))
    return examples.lengths[np.concatenate(batches), 1].sum() / (time.perf_counter() - start_time)


def main(model, data_directory, pair_count):
    configure_garbage_collector()
    pairs = list(islice(read_dataset(data_directory / "europarl/train", "en", "fr"), pair_count))
    engine = EchoEngine(TextProcessor.from_directory(Path(model)).vocabulary.target_size)
    for beam in (5, 1):
        with patch("nmtflow.decoding.model_loading.open_engine", return_value=engine):
            translator = Translator(model, beam=beam)
        translator.translate("This compiles the search.")
        speed, core_speed = measure_retranslation(translator, pairs)
        print(
            f"beam {beam}: {speed:,.0f} sentences/s on {count_available_cores()} cores, "
            f"{core_speed:,.0f} per CPU second"
        )
    print(f"packing: {measure_packing(translator.text_processor, pairs):,.0f} target tokens/s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a Transformer for Europarl en-fr; its weights are not used")
    parser.add_argument("--data", type=Path, required=True, help="contains europarl/")
    parser.add_argument("--count", type=int, default=100_000, help="sentence pairs")
    arguments = parser.parse_args()
    main(arguments.model, arguments.data, arguments.count)
