"""Corpora and model sizes of the speed benchmarks. All tools get the same subword sequences."""

import os
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from timing import NMTFLOW, time_command

from nmtflow.alignment.aligner import Aligner
from nmtflow.alignment.links import format_links
from nmtflow.config.model import ModelConfig, load_presets
from nmtflow.config.text import LanguageConfig, TextConfig
from nmtflow.corpus.read import read_dataset
from nmtflow.corpus.stored_corpus import StoredCorpus
from nmtflow.data import dataset, encode, tokenize
from nmtflow.text.processor import TextProcessor
from nmtflow.utils.files import write_lines


@dataclass(frozen=True)
class Workload:
    train_prefix: str
    test_prefix: str
    languages: tuple[str, str]
    pair_count: int
    settings: ModelConfig

    def read_test_pairs(self, data_directory, count=1000):
        return list(islice(read_dataset(data_directory / self.test_prefix, *self.languages), count))

    def prepare_directory(self, data_directory, work_directory, cores):
        """Return the directory of the prepared data, creating it on first use.

        It contains the text processor, the encoded examples, and the same token ids as text for the
        peers.
        """
        vocabulary_config = self.settings.get_vocabulary_config()
        directory = work_directory / "-".join(
            map(str, [*self.languages, *dict(vocabulary_config).values()])
        )
        if not (directory / "vocab.tgt").exists():
            self._write_prepared_data(data_directory, directory, cores)
        return directory

    def _write_prepared_data(self, data_directory, directory, cores):
        pairs = list(
            islice(
                read_dataset(data_directory / self.train_prefix, *self.languages), self.pair_count
            )
        )
        corpus = StoredCorpus(directory / "corpus")
        corpus.save_pairs(pairs, np.ones(len(pairs)))
        aligned_corpus = encode.AlignedCorpus(
            corpus, directory / "tokens.tsv", directory / "links.txt"
        )
        languages = tokenize.learn_languages(
            corpus, self.languages, (LanguageConfig(), LanguageConfig())
        )
        tokenize.tokenize_corpus(corpus, languages, aligned_corpus.tokens_path, cores)
        links = Aligner(thread_count=cores).align_pairs(
            tokenize.read_token_pairs(aligned_corpus.tokens_path)
        )
        write_lines(aligned_corpus.links_path, map(format_links, links))
        text_processor = encode.learn_text_processor(
            aligned_corpus, languages, TextConfig(), self.settings.get_vocabulary_config(), {}
        )
        counts = encode.encode_corpus(
            aligned_corpus, text_processor, TextConfig(), directory, cores
        )
        encode.mark_learned_tokens(text_processor, counts).save_to_directory(directory / "text")
        arrays = dataset.read_examples(directory / "examples")
        vocabulary_sizes = read_vocabulary_sizes(directory)
        for side, extension in enumerate(("src", "tgt")):
            sentences = np.split(arrays[side][:, 0], np.cumsum(arrays.examples[:-1, side]))
            write_lines(
                directory / f"train.{extension}", (format_token_ids(ids[:-1]) for ids in sentences)
            )
            write_lines(
                directory / f"vocab.{extension}",
                (f"w{token_id}\t1" for token_id in range(vocabulary_sizes[side])),
            )


def read_vocabulary_sizes(directory):
    """Return the source and target vocabulary sizes of the text processor in `directory`."""
    vocabulary = TextProcessor.from_directory(directory / "text").vocabulary
    return len(vocabulary.pieces), vocabulary.target_size


def format_token_ids(token_ids):
    """Return `token_ids` as text for the peers: [5, 12] becomes "w5 w12"."""
    return " ".join(f"w{token_id}" for token_id in token_ids)


def _build_model_config(preset, **overrides):
    return ModelConfig(**load_presets()[preset] | {"batch_size": 1800, "dropout": 0.3} | overrides)


MULTI30K = "multi30k/train", "multi30k/test_2016_flickr", ("en", "de"), 29_000
EUROPARL = "europarl/train", "europarl/test", ("en", "fr"), 100_000
WORKLOADS = {
    "transformer": Workload(
        *MULTI30K, _build_model_config("transformer-small", vocabulary_size=8000)
    ),
    "lstm": Workload(
        *MULTI30K, _build_model_config("lstm-small", vocabulary_size=8000, tied_output=False)
    ),
    "transformer-europarl": Workload(
        *EUROPARL, _build_model_config("transformer-small", vocabulary_size=32_000)
    ),
    "lstm-paper": Workload(
        *EUROPARL, _build_model_config("lstm-paper", batch_unit="tokens", optimizer="adam")
    ),
}


def run_quick_workflow(data_directory, results_directory, cores):
    """Run the workflow on quick.yaml and return its seconds, peak memory in MB and log."""
    overrides = [
        "--set",
        f"data={data_directory}/multi30k",
        "--set",
        f"results={results_directory}",
    ]
    config_option = ["--configfile", Path(__file__).with_name("quick.yaml")]
    command = [*NMTFLOW, "run", *config_option, *overrides, "--", "--cores", str(cores)]
    results_directory.mkdir(exist_ok=True)
    return time_command(*command, cwd=results_directory)


def build_environment(cores):
    """Return the environment variables of a benchmarked process that uses `cores` threads."""
    return os.environ | {"OMP_NUM_THREADS": str(cores), "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"}
