"""Decoding speed against CTranslate2 (same weights) and OpenNMT-py (same model size)."""

import json
import subprocess
import sys
from itertools import islice
from pathlib import Path

import peer_configs
from peers import Result, get_peer_executable
from timing import NMTFLOW, time_command
from workloads import WORKLOADS, build_environment, format_token_ids, run_quick_workflow

from nmtflow.corpus.read import read_dataset
from nmtflow.data import dataset
from nmtflow.models.factory import build_network
from nmtflow.models.model_directory import SavedModel, TranslationModel, get_vocabulary_sizes
from nmtflow.text.processor import TARGET, TextProcessor
from nmtflow.text.request import LineRequest, TranslationOptions
from nmtflow.training.shortlist import learn_shortlist
from nmtflow.utils.files import write_lines

UNIT = "sentences/s"
ROUND_COUNT = 2


def benchmark_beam5_transformer(data_directory, work_directory, cores):
    comparison = _prepare_trained_comparison(data_directory, work_directory, cores)
    return comparison.compare_with_ctranslate2(5, fp32=True)


def benchmark_greedy_transformer(data_directory, work_directory, cores):
    comparison = _prepare_trained_comparison(data_directory, work_directory, cores)
    return comparison.compare_with_ctranslate2(1, fp32=True)


def benchmark_beam5_transformer_europarl(data_directory, work_directory, cores):
    comparison = _prepare_untrained_comparison(
        "transformer-europarl", 300, data_directory, work_directory, cores
    )
    return comparison.compare_with_ctranslate2(5)


def benchmark_greedy_transformer_europarl(data_directory, work_directory, cores):
    comparison = _prepare_untrained_comparison(
        "transformer-europarl", 1000, data_directory, work_directory, cores
    )
    return comparison.compare_with_ctranslate2(1)


def benchmark_beam5_lstm(data_directory, work_directory, cores):
    comparison = _prepare_untrained_comparison("lstm", 500, data_directory, work_directory, cores)
    return comparison.compare_with_opennmt("lstm", 40)


def benchmark_beam5_lstm_paper(data_directory, work_directory, cores):
    comparison = _prepare_untrained_comparison(
        "lstm-paper", 64, data_directory, work_directory, cores
    )
    return comparison.compare_with_opennmt("lstm-paper", 2)


def _prepare_trained_comparison(data_directory, work_directory, cores):
    if not (work_directory / "quick/en-de/scores.tsv").exists():
        run_quick_workflow(data_directory, work_directory / "quick", cores)
    datasets = (
        read_dataset(data_directory / f"multi30k/{name}", "en", "de")
        for name in ("val", "test_2016_flickr")
    )
    lines = [source for pairs in datasets for source, _ in islice(pairs, 1000)]
    return DecoderComparison(
        work_directory / "quick/en-de/models/teacher", lines, None, work_directory / "quick", cores
    )


def _prepare_untrained_comparison(
    workload_name, lines_per_round, data_directory, work_directory, cores
):
    """Return a comparison on a model with random weights.

    Such a model never predicts EOS, so every decoder generates the mean reference length.
    """
    workload = WORKLOADS[workload_name]
    directory = workload.prepare_directory(data_directory, work_directory, cores)
    text_processor = TextProcessor.from_directory(directory / "text")
    pairs = workload.read_test_pairs(data_directory, ROUND_COUNT * lines_per_round)
    if not (directory / "model").exists():
        network = build_network(
            workload.settings.get_architecture_config(), get_vocabulary_sizes(text_processor)
        )
        shortlist = learn_shortlist(text_processor, [dataset.read_examples(directory / "examples")])
        TranslationModel(network, text_processor, workload.settings, {}, shortlist).save(
            directory / "model"
        )
    tokenizer = text_processor.languages[TARGET].tokenizer
    output_length = round(
        sum(len(text_processor.encode_words(TARGET, tokenizer(line)).ids) for _, line in pairs)
        / len(pairs)
    )
    return DecoderComparison(
        directory / "model", [source for source, _ in pairs], output_length, directory, cores
    )


class DecoderComparison:
    """Runs decoders on the same input. A measurement is (sentences per second, memory in MB).

    A nonzero `single_line_count` translates that many lines per round, one per call.
    """

    def __init__(self, model_directory, lines, output_length, directory, cores):
        self.model_directory = model_directory
        self.output_length = output_length
        self.directory = directory
        self.cores = cores
        self.text_processor = SavedModel.load(model_directory).text_processor
        # Skip lines of several sentences: only nmtflow would decode each sentence separately.
        segmented_lines = [
            (line, LineRequest(self.text_processor, line, TranslationOptions(), 200).segments)
            for line in lines
        ]
        self.inputs = [
            (line, segments[0].encoded.ids)
            for line, segments in segmented_lines
            if len(segments) == 1 and segments[0].encoded
        ]

    def compare_with_ctranslate2(self, beam, fp32=False):
        yield Result.from_measurements(
            "CTranslate2 int8", self.measure_nmtflow(beam), self.measure_ctranslate2(beam), UNIT
        )
        single_line_results = (
            self.measure_nmtflow(beam, single_line_count=50),
            self.measure_ctranslate2(beam, single_line_count=50),
        )
        yield Result.from_measurements("CTranslate2 int8", *single_line_results, UNIT, "singly")
        if fp32:
            fp32_results = (
                self.measure_nmtflow(beam, "fp32"),
                self.measure_ctranslate2(beam, "--no-int8"),
            )
            yield Result.from_measurements("CTranslate2 fp32", *fp32_results, UNIT, "fp32")

    def compare_with_opennmt(self, workload_name, single_line_count):
        checkpoint_path = self.directory / "opennmt_step_1.pt"
        if not checkpoint_path.exists():
            time_command(
                *peer_configs.build_opennmt_command(
                    self.directory, WORKLOADS[workload_name].settings, 1
                )
            )
        python = get_peer_executable("opennmt", "python")
        options = {"model": str(checkpoint_path), "batch_size": 64}
        lines = [format_token_ids(ids) for _, ids in self.inputs]
        batched_result = self._run_decoder(python, "opennmt", lines, 5, 0, options)
        yield Result.from_measurements("OpenNMT-py", self.measure_nmtflow(5), batched_result, UNIT)
        yield Result.from_measurements(
            "OpenNMT-py", self.measure_nmtflow(5, "fp32"), batched_result, UNIT, "fp32"
        )
        single_line_result = self._run_decoder(
            python, "opennmt", lines, 5, single_line_count, options
        )
        yield Result.from_measurements(
            "OpenNMT-py",
            self.measure_nmtflow(5, single_line_count=single_line_count),
            single_line_result,
            UNIT,
            "singly",
        )

    def measure_nmtflow(self, beam, precision="auto", single_line_count=0):
        options = {
            "model": str(self.model_directory),
            "precision": precision,
            "threads": self.cores,
        }
        lines = [line for line, _ in self.inputs]
        return self._run_decoder(sys.executable, "nmtflow", lines, beam, single_line_count, options)

    def measure_ctranslate2(self, beam, quantization_flag="--int8", single_line_count=0):
        """Return the measurement of CTranslate2's fastest thread configuration and batch size."""
        export_directory = self.directory / f"ctranslate2{quantization_flag}"
        pieces = self.text_processor.vocabulary.pieces
        if not export_directory.exists():
            time_command(
                *NMTFLOW,
                "export",
                self.model_directory,
                "--out",
                export_directory,
                quantization_flag,
                stdout=subprocess.DEVNULL,
            )
        lines = [" ".join(pieces[token_id] for token_id in ids) for _, ids in self.inputs]
        batch_sizes = (16, 32, 64) if beam > 1 else (32, 64, 128)
        configurations = [
            *((self.cores, 1, batch_size) for batch_size in batch_sizes),
            (1, self.cores, 64),
        ]
        results = []
        for workers, threads, batch_size in (
            [(1, 1, 1), (1, self.cores, 1)] if single_line_count else configurations
        ):
            options = {
                "model": str(export_directory),
                "workers": workers,
                "threads": threads,
                "batch_size": batch_size,
            }
            results.append(
                self._run_decoder(
                    sys.executable, "ctranslate2", lines, beam, single_line_count, options
                )
            )
        return max(results)

    def _run_decoder(self, python, decoder_name, lines, beam, single_line_count, options):
        source_path = self.directory / "source.txt"
        write_lines(source_path, lines[: ROUND_COUNT * single_line_count or None])
        options |= {
            "source_path": str(source_path),
            "single_line_count": single_line_count,
            "round_count": ROUND_COUNT,
        }
        options_json = json.dumps(options | {"beam": beam, "output_length": self.output_length})
        script_path = Path(__file__).with_name("decoder.py")
        log = time_command(
            python, "-P", script_path, decoder_name, options_json, env=build_environment(self.cores)
        )[2]
        return tuple(map(float, log.split()[-2:]))
