"""Measure the speed and quality effects of nmtflow's options on the models of a finished run."""

import argparse
import re
import subprocess
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import sacrebleu
from timing import NMTFLOW, time_call

from nmtflow import Translator
from nmtflow.config.model import ModelConfig, load_presets
from nmtflow.corpus.read import read_dataset
from nmtflow.distillation.oracle_selection import select_oracle_hypothesis
from nmtflow.models.model_directory import SavedModel, TranslationModel, get_vocabulary_sizes

MAX_RARE_WORD_COUNT = 5
"""A word is rare if it occurs at most this many times in the training data."""


def measure_speed(translator, lines):
    """Return the sentences per second on the second half of `lines`, and all translations.

    The first half is warm-up.
    """
    warmup_output = translator.translate(lines[: len(lines) // 2])
    seconds, timed_output = time_call(translator.translate, lines[len(warmup_output) :])
    return len(timed_output) / seconds, warmup_output + timed_output


def check_options(models_directory, sources, references, read_train_pairs):
    """Print speed, BLEU and rare word recall for each precision and shortlist setting."""
    word_counts = Counter(
        word for _, line in read_train_pairs() for word in re.findall(r"\w+", line.lower())
    )

    def count_rare_words(line):
        return Counter(
            word
            for word in re.findall(r"\w+", line.lower())
            if word_counts[word] <= MAX_RARE_WORD_COUNT
        )

    reference_counts = list(map(count_rare_words, references))
    for precision, shortlist in (("fp32", False), ("auto", False), ("auto", True)):
        translator = Translator(
            models_directory / "teacher", precision=precision, shortlist=shortlist
        )
        speed, hypotheses = measure_speed(translator, sources)
        match_count = sum(
            (count_rare_words(line) & expected).total()
            for line, expected in zip(hypotheses, reference_counts, strict=True)
        )
        batch_agreement = np.mean(
            [translator.translate(line) for line in sources[:200]] == np.array(hypotheses[:200])
        )
        print(
            f"{precision}, shortlist {shortlist}: {speed:.0f} sentences/s, BLEU "
            f"{sacrebleu.corpus_bleu(hypotheses, [references]).score:.2f}, {match_count} of "
            f"{sum(map(Counter.total, reference_counts))} rare words, "
            f"{batch_agreement:.1%} the same alone"
        )


def check_student(models_directory, sources, references, _):
    """Time the teacher's beam search, and the greedy search of every other model."""
    for model in sorted(models_directory.iterdir()):
        name, beam = model.name, 5 if model.name == "teacher" else 1
        speed, hypotheses = measure_speed(Translator(model, beam=beam), sources)
        bleu = sacrebleu.corpus_bleu(hypotheses, [references]).score
        print(f"{name}, beam {beam}: {speed:.0f} sentences/s, BLEU {bleu:.2f}")


def check_default_student(models_directory, sources, references, _):
    """Time the default architectures with random weights and output length = source length."""
    from nmtflow.decoding import search
    from nmtflow.models.factory import build_network

    search.get_max_output_length = lambda length: length
    saved_model = SavedModel.load(models_directory / "teacher")
    for preset, beam, line_count in (
        ("transformer-base", 5, 256),
        ("transformer-student", 1, None),
    ):
        settings = ModelConfig(**load_presets()[preset])
        network = build_network(
            settings.get_architecture_config(), get_vocabulary_sizes(saved_model.text_processor)
        )
        model = replace(
            TranslationModel.from_saved_model(saved_model), network=network, settings=settings
        )
        stride = len(sources) // (line_count or len(sources))
        speed, _ = measure_speed(Translator(model, beam=beam), sources[::stride])
        print(f"{preset}, beam {beam}: {speed:.0f} sentences/s")


def check_selection(models_directory, sources, references, _):
    """Print the fraction of time that oracle selection from 35-best lists takes."""
    translator = Translator(models_directory / "teacher", threads=1)
    select_oracle_hypothesis(
        [hypothesis.text for hypothesis in next(translator.hypotheses(sources[:1], 35))],
        references[0],
    )
    search_seconds, n_best_lists = time_call(list, translator.hypotheses(sources[:500], 35))
    texts = [[hypothesis.text for hypothesis in n_best] for n_best in n_best_lists]
    selection_seconds, _ = time_call(list, map(select_oracle_hypothesis, texts, references))
    selection_fraction = selection_seconds / (search_seconds + selection_seconds)
    print(f"{500 / search_seconds:.0f} sentences/s, selection {selection_fraction:.1%}")


def check_start_time(models_directory, sources, *_):
    """Print the fastest of three runs of each command, started in the config's directory."""
    commands = {
        "--help": ["--help"],
        "run, with nothing to do": ["run"],
        "translate": ["translate", models_directory / "teacher"],
    }
    run_options = {
        "input": sources[0].encode(),
        "cwd": models_directory.parents[2],
        "capture_output": True,
    }
    for name, arguments in commands.items():
        runs = [
            time_call(subprocess.run, [*NMTFLOW, *arguments], check=True, **run_options)
            for _ in "123"
        ]
        print(f"{name}: {min(seconds for seconds, _ in runs):.2f} s")


def check_sparse_matmul(*_):
    """Time a feed-forward matmul on one core: nmtflow's dense kernels and torch's CSR."""
    import torch

    from nmtflow.backends.cpu.packed_weights import Linear
    from nmtflow.utils.vector_type import HAS_INT8

    torch.set_num_threads(1)
    for row_count, sparsity in ((160, 0.6), (160, 0.9), (5, 0.6), (5, 0.9)):
        inputs = torch.randn(row_count, 256)
        weight = torch.randn(1024, 256) * (torch.rand(1024, 256) > sparsity)
        implementations = {
            "sparse": (weight.to_sparse_csr().matmul, inputs.T.contiguous()),
            "dense fp32": (Linear(weight.numpy(), None, False), inputs.numpy()),
            "dense": (Linear(weight.numpy(), None, HAS_INT8), inputs.numpy()),
        }
        durations = {
            name: min(time_call(*call)[0] for _ in range(50))
            for name, call in implementations.items()
        }
        print(
            f"{row_count} rows, {sparsity:.0%} pruned:",
            *(f"{name} {seconds * 1e6:.0f} µs;" for name, seconds in durations.items()),
        )


if __name__ == "__main__":
    checks = {
        "options": check_options,
        "student": check_student,
        "default_student": check_default_student,
        "selection": check_selection,
        "start": check_start_time,
        "sparse": check_sparse_matmul,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="+", choices=checks)
    parser.add_argument(
        "--run", type=Path, required=True, help="a pair's results, e.g. results/en-de"
    )
    parser.add_argument("--test", type=Path, required=True, help="the prefix of a test set")
    parser.add_argument("--train", type=Path, help="the training set's prefix, for `options`")
    arguments = parser.parse_args()
    languages = arguments.run.name.split("-")
    sides = map(list, zip(*read_dataset(arguments.test, *languages), strict=True))
    inputs = (
        arguments.run.resolve() / "models",
        *sides,
        lambda: read_dataset(arguments.train, *languages),
    )
    for check in arguments.checks:
        checks[check](*inputs)
