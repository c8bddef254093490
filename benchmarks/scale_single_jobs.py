"""CPU time and peak memory of the jobs that process a whole corpus at once, without the workflow.

Their inputs take seconds to generate: a sample of Europarl that repeats, with random hash keys of
which 5% are duplicates. The sizes are in millions of pairs.
"""

import argparse
import multiprocessing
import resource
import shutil
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pandas as pd

from nmtflow.config.model import TrainingConfig
from nmtflow.config.text import LanguageConfig
from nmtflow.corpus.filtered_corpus import KEYS_FILE_NAME
from nmtflow.corpus.line_file import CHUNK_SIZE, concatenate_chunks, write_raw_lines
from nmtflow.corpus.read import read_dataset
from nmtflow.corpus.stored_corpus import PAIRS_FILE_NAME, StoredCorpus, format_pair, write_pairs
from nmtflow.data.dataset import ExampleArrays
from nmtflow.data.tokenize import learn_languages, save_languages
from nmtflow.distillation import chunks as translation_chunks
from nmtflow.pipeline.context import StageContext
from nmtflow.pipeline.stages.dedup import deduplicate_pairs
from nmtflow.pipeline.stages.merge import merge_chunks
from nmtflow.pipeline.stages.mix import mix_corpora
from nmtflow.utils.files import write_lines

SAMPLE_SIZE = 20_000
"""Its text is larger than zstd's window, so the repetitions compress like new text."""
DUPLICATE_FRACTION = 0.05


def write_inputs(directory, data_directory, chunk_count, max_words):
    def write_repeated_lines(path, lines):
        encoded_lines = [f"{line}\n".encode() for line in lines]
        write_raw_lines(directory / "frame.zst", islice(cycle(encoded_lines), CHUNK_SIZE))
        concatenate_chunks([directory / "frame.zst"] * chunk_count, path)

    corpus, rng = StoredCorpus(directory / "corpus"), np.random.default_rng(1)
    sample = islice(read_dataset(data_directory / "europarl/train", "en", "fr"), SAMPLE_SIZE)
    pairs = [[" ".join(side.split(" ")[:max_words]) for side in pair] for pair in sample]
    write_pairs(directory / "test.tsv", read_dataset(data_directory / "europarl/test", "en", "fr"))
    corpus.save_pairs(pairs, np.ones(len(pairs)))
    languages = learn_languages(corpus, ("en", "fr"), (LanguageConfig(), LanguageConfig()))
    save_languages(languages, directory / "languages.json")
    tokens = [
        [language.tokenize_to_string(side) for language, side in zip(languages, pair, strict=True)]
        for pair in pairs
    ]
    lengths = np.array([[len(side.split()) for side in pair] for pair in tokens], np.int32)
    links = (" ".join(f"{index}-{index}" for index in range(count)) for count in lengths.min(1))
    write_repeated_lines(corpus.directory / PAIRS_FILE_NAME, map(format_pair, pairs))
    write_repeated_lines(directory / "tokens.zst", map(format_pair, tokens))
    write_repeated_lines(directory / "links.zst", links)
    repeats = np.ones(chunk_count * CHUNK_SIZE, np.int32)
    np.save(corpus.directory / "repeats.npy", repeats)
    table = np.column_stack([np.resize(lengths + 1, (len(repeats), 2)), repeats])
    np.save(directory / "examples.npy", table)
    keys = rng.integers(1 << 64, size=(len(repeats), 3), dtype=np.uint64)
    duplicates, originals = rng.integers(len(keys), size=(2, int(DUPLICATE_FRACTION * len(keys))))
    keys[duplicates] = keys[originals]
    keys.tofile(corpus.directory / KEYS_FILE_NAME)
    translation_path = directory / "translations.zst"
    write_lines(translation_path, (target for _, target in pairs[: translation_chunks.CHUNK_SIZE]))
    for index in range(len(repeats) // translation_chunks.CHUNK_SIZE):
        translation_chunks.get_chunk_path(directory, index).symlink_to(translation_path)


def create_context(directory, **settings):
    inputs = {"corpus": directory / "corpus", "held out 0": directory / "test.tsv"}
    return StageContext({"pair": "en-fr", **settings}, inputs, directory / "out", directory)


def run_dedup(directory):
    deduplicate_pairs(create_context(directory, duplicates="near", holdout={}))


def run_mix(directory):
    # A fractional weight also selects the pairs with an extra repeat.
    mix_corpora(create_context(directory, corpora={"corpus": {"weight": 1.5}}, mix={}))


def run_merge(directory):
    merge_chunks(create_context(directory))


def compute_report_statistics(directory):
    from nmtflow.report.corpus_statistics import CorpusStatistics

    names = {"corpus": "corpus", "tokens": "tokens.zst", "links": "links.zst"}
    names = {f"{corpus}/{role}": name for corpus in "RA" for role, name in names.items()}
    names |= {"mix.R/corpus": "corpus", "test/test": "test.tsv"}
    names["tokenize.R/languages.json"] = "languages.json"
    statistics = CorpusStatistics({role: directory / name for role, name in names.items()}, [], [])
    assert statistics.overlap_counts
    assert statistics.compute_size_statistics()
    assert statistics.compute_simplification()


def build_training_index(directory):
    """Index the examples and order one epoch, as each training process does."""
    from nmtflow.training.dataset import TrainingDataset

    table = np.asarray(np.load(directory / "examples.npy", mmap_mode="r"))
    source, target = (np.broadcast_to(0, (table[:, side].sum(), 1)) for side in (0, 1))
    TrainingDataset([ExampleArrays(source, target, table)], TrainingConfig()).get_epoch_batches(0)


JOBS = {
    "dedup": run_dedup,
    "mix": run_mix,
    "merge": run_merge,
    "report": compute_report_statistics,
    "index": build_training_index,
}


def measure_call(function, *arguments):
    function(*arguments)
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return {"CPU s": usage.ru_utime + usage.ru_stime, "memory MB": usage.ru_maxrss * 1024 / 1e6}


def measure_in_subprocess(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(measure_call, function, *arguments).result()


def measure_jobs(directory, chunk_count, arguments):
    measure_in_subprocess(write_inputs, directory, arguments.data, chunk_count, arguments.max_words)
    rows = {}
    for name in arguments.jobs:
        (directory / "out").mkdir()
        rows[name] = measure_in_subprocess(JOBS[name], directory)
        shutil.rmtree(directory / "out")
    return pd.DataFrame(rows).T


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--sizes", type=int, nargs="+", default=[2, 20])
    parser.add_argument("--extrapolate", type=int, default=200)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--max-words", type=int, help="Truncate sentences, for a faster run.")
    parser.add_argument("--work", type=Path, help="A directory with 800 bytes free per pair.")
    arguments, tables = parser.parse_args(), {}
    for size in arguments.sizes:
        with tempfile.TemporaryDirectory(dir=arguments.work) as directory:
            tables[size] = measure_jobs(Path(directory).resolve(), size, arguments)
        print(f"\n{size} million pairs\n{tables[size].round().astype(int)}", flush=True)
    if len(tables) > 1:
        (small_size, small), (large_size, large) = sorted(tables.items())[-2:]
        slope = ((large - small) / (large_size - small_size)).clip(lower=0)
        table = large + slope * (arguments.extrapolate - large_size)
        print(
            f"\nExtrapolated to {arguments.extrapolate} million pairs\n{table.round().astype(int)}"
        )


if __name__ == "__main__":
    main()
