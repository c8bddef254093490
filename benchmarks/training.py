"""Training speed and the time to reach 30 BLEU, against Eole and OpenNMT-py."""

import re
import shutil
import statistics
import sys
import time
from pathlib import Path

import pandas as pd
import peer_configs
import sacrebleu
import sentencepiece
import yaml
from peers import Result, get_peer_executable
from timing import time_command
from workloads import WORKLOADS, build_environment, run_quick_workflow

from nmtflow.config.model import ModelConfig, load_presets
from nmtflow.corpus.read import read_dataset
from nmtflow.utils.files import read_lines, write_lines

UNIT = "target tokens/s"
TARGET_BLEU = 30


def benchmark_train_transformer(data_directory, work_directory, cores):
    comparison = TrainingComparison("transformer", 90, data_directory, work_directory, cores)
    nmtflow_result = comparison.measure_nmtflow("auto")
    opennmt_result = comparison.measure_peer(peer_configs.build_opennmt_command)
    yield Result.from_measurements(
        "Eole bf16", nmtflow_result, comparison.measure_peer(peer_configs.build_eole_command), UNIT
    )
    yield Result.from_measurements("OpenNMT-py", nmtflow_result, opennmt_result, UNIT)
    nmtflow_result = comparison.measure_nmtflow("fp32")
    yield Result.from_measurements(
        "Eole fp32",
        nmtflow_result,
        comparison.measure_peer(peer_configs.build_eole_command, "fp32"),
        UNIT,
        "fp32",
    )
    yield Result.from_measurements("OpenNMT-py", nmtflow_result, opennmt_result, UNIT, "fp32")


def benchmark_train_lstm(data_directory, work_directory, cores):
    comparison = TrainingComparison("lstm", 45, data_directory, work_directory, cores)
    opennmt_result = comparison.measure_peer(peer_configs.build_opennmt_command)
    yield Result.from_measurements(
        "OpenNMT-py", comparison.measure_nmtflow("auto"), opennmt_result, UNIT
    )
    yield Result.from_measurements(
        "OpenNMT-py", comparison.measure_nmtflow("fp32"), opennmt_result, UNIT, "fp32"
    )


def benchmark_train_transformer_europarl(data_directory, work_directory, cores):
    comparison = TrainingComparison(
        "transformer-europarl", 45, data_directory, work_directory, cores
    )
    yield Result.from_measurements(
        "Eole bf16",
        comparison.measure_nmtflow("auto"),
        comparison.measure_peer(peer_configs.build_eole_command),
        UNIT,
    )


def benchmark_train_lstm_paper(data_directory, work_directory, cores):
    comparison = TrainingComparison("lstm-paper", 9, data_directory, work_directory, cores)
    yield Result.from_measurements(
        "OpenNMT-py",
        comparison.measure_nmtflow("auto"),
        comparison.measure_peer(peer_configs.build_opennmt_command),
        UNIT,
    )


class TrainingComparison:
    """Measures (target tokens per second, peak memory in MB) of training on one workload.

    The first third of the steps is warm-up and is not timed.
    """

    def __init__(self, workload_name, step_count, data_directory, work_directory, cores):
        self.workload_name = workload_name
        self.step_count = step_count
        self.environment = build_environment(cores)
        self.directory = WORKLOADS[workload_name].prepare_directory(
            data_directory, work_directory, cores
        )

    def measure_nmtflow(self, precision):
        arguments = self.workload_name, self.directory, str(self.step_count), precision
        _, memory_mb, log = time_command(sys.executable, __file__, *arguments, env=self.environment)
        return float(log.split()[-1]), memory_mb

    def measure_peer(self, build_command, *options):
        command = build_command(
            self.directory, WORKLOADS[self.workload_name].settings, self.step_count, *options
        )
        _, memory_mb, log = time_command(*command, env=self.environment)
        return statistics.mean(map(float, re.findall(r"/ *(\d+) tok/s", log)[1:])), memory_mb


def measure_training_speed(workload_name, directory, step_count, precision):
    """Train for `step_count` steps in this process and return target tokens per second."""
    import torch

    from nmtflow.data import dataset
    from nmtflow.models.factory import build_network
    from nmtflow.models.hardware import choose_dtype, configure_torch_process
    from nmtflow.models.model_directory import get_vocabulary_sizes
    from nmtflow.text.processor import TextProcessor
    from nmtflow.training.dataset import TrainingDataset
    from nmtflow.training.train_step import TrainStep

    configure_torch_process()
    settings, device = WORKLOADS[workload_name].settings, torch.device("cpu")
    network = build_network(
        settings.get_architecture_config(),
        get_vocabulary_sizes(TextProcessor.from_directory(directory / "text")),
    )
    train_step = TrainStep(network, settings, device, choose_dtype(device, precision))
    examples = TrainingDataset([dataset.read_examples(directory / "examples")], settings)
    batches = examples.get_epoch_batches(0)[:step_count]
    for step, example_indices in enumerate(batches):
        if step == step_count // 3:
            start_time = time.perf_counter()
        train_step.run_step(
            examples, [example_indices], step, 3e-4, settings.guided_alignment.weight
        )
    token_count = sum(
        examples.lengths[example_indices, 1].sum() for example_indices in batches[step_count // 3 :]
    )
    return token_count / (time.perf_counter() - start_time)


def benchmark_time_to_bleu(data_directory, work_directory, cores):
    """Compare the time from raw files to `TARGET_BLEU`.

    Eole uses the same hyperparameters, with one more epoch in each attempt. Only the time of its
    last attempt counts.
    """
    shutil.rmtree(work_directory / "quick", ignore_errors=True)
    nmtflow_seconds, memory_mb, _ = run_quick_workflow(
        data_directory, work_directory / "quick", cores
    )
    bleu = pd.read_csv(work_directory / "quick/en-de/scores.tsv", sep="\t").bleu[0]
    print(f"nmtflow: BLEU {bleu} after {nmtflow_seconds:.0f} s", flush=True)
    if bleu < TARGET_BLEU:
        sys.exit(f"quick.yaml no longer reaches {TARGET_BLEU} BLEU.")
    for epochs in range(4, 9):
        peer_seconds, peer_memory_mb, bleu = _run_eole_from_raw_files(
            data_directory, work_directory / f"eole-{epochs}", epochs, cores
        )
        print(f"Eole, {epochs} epochs: BLEU {bleu:.1f} after {peer_seconds:.0f} s", flush=True)
        if bleu >= TARGET_BLEU:
            break
    yield Result(
        "Eole bf16",
        peer_seconds / nmtflow_seconds,
        nmtflow_seconds,
        peer_seconds,
        "s",
        "",
        memory_mb,
        peer_memory_mb,
    )


def _run_eole_from_raw_files(data_directory, directory, epochs, cores):
    """Return the seconds of subword learning and training, peak memory in MB and val BLEU."""
    start_time, extensions = time.perf_counter(), ("src", "tgt")
    teacher_config = yaml.safe_load(Path(__file__).with_name("quick.yaml").read_text())["teacher"]
    settings = ModelConfig(**load_presets()[teacher_config["preset"]] | teacher_config)
    texts = list(zip(*read_dataset(data_directory / "multi30k/train", "en", "de"), strict=True))
    directory.mkdir(exist_ok=True)
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts[0] + texts[1]),
        model_prefix=directory / "bpe",
        model_type="bpe",
        vocab_size=6000,
        minloglevel=2,
    )
    subword_model = sentencepiece.SentencePieceProcessor(f"{directory}/bpe.model")
    for extension, lines in zip(extensions, texts, strict=True):
        encoded_lines = subword_model.encode(list(lines), out_type=str)
        write_lines(directory / f"train.{extension}", map(" ".join, encoded_lines))
        write_lines(
            directory / f"vocab.{extension}",
            (f"{subword_model.id_to_piece(token_id)}\t1" for token_id in range(3, 6000)),
        )
    step_count = epochs * sum(len(line) + 1 for line in encoded_lines) // settings.batch_size
    training_overrides = {
        "decay_method": "cosine",
        "warmup_steps": settings.warmup,
        "adam_beta2": 0.98,
    }
    training_overrides |= {
        "learning_rate": settings.learning_rate,
        "save_checkpoint_steps": step_count,
    }
    command = peer_configs.build_eole_command(
        directory, settings, step_count, "bf16", training_overrides
    )
    memory_mb = time_command(*command, env=build_environment(cores))[1]
    seconds = time.perf_counter() - start_time
    sources, references = zip(
        *read_dataset(data_directory / "multi30k/val", "en", "de"), strict=True
    )
    write_lines(
        directory / "val.src", map(" ".join, subword_model.encode(list(sources), out_type=str))
    )
    file_options = (
        "-model_path",
        directory / "eole",
        "-src",
        directory / "val.src",
        "-output",
        directory / "val.out",
    )
    search_options = "-beam_size", "5", "-batch_size", "64", "-max_length", "80"
    time_command(
        get_peer_executable("eole", "eole"),
        "predict",
        *file_options,
        *search_options,
        env=build_environment(cores),
    )
    hypotheses = [subword_model.decode(line.split()) for line in read_lines(directory / "val.out")]
    return seconds, memory_mb, sacrebleu.corpus_bleu(hypotheses, [references]).score


if __name__ == "__main__":
    workload_name, directory, step_count, precision = sys.argv[1:]
    print(
        measure_training_speed(workload_name, Path(directory), int(step_count), precision),
        file=sys.stderr,
    )
