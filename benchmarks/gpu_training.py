"""The training jobs of gpu.py: the workflow's `train` job against Eole and OpenNMT-py."""

import re
import shutil
from functools import partial

import numpy as np
import peer_configs
from gpu_decoding import encode_sources
from gpu_workspace import PAIR, Row
from peers import get_peer_executable
from sacrebleu import corpus_bleu
from workloads import format_token_ids, read_vocabulary_sizes

from nmtflow.data.dataset import read_examples
from nmtflow.text.postprocessing import Hypothesis
from nmtflow.text.processor import TextProcessor
from nmtflow.utils.files import read_json, read_lines, write_lines

PROGRESS_PATTERN = re.compile(r"bsz: *\d+/ *(\d+)/.*/ *(\d+) tok/s")
"""A peer's progress line: target tokens per batch, and target tokens per second."""
ENCODE_JOBS = {"transformer": "encode.R.*-subwords-*", "lstm": "encode.R.*-words-*"}
EOLE_WORKER_COUNT = 2
EOLE_VARIANTS = {"bf16": {"use_amp": False}, "amp": {"use_amp": True}}
"""`bf16` has bf16 weights and optimi's fused Adam. With `amp`, Eole autocasts to fp16 on CUDA."""
UNLIMITED_STEPS = 1_000_000


def compare_transformer_training(workspace):
    history = workspace.train_model("teacher", workspace.repeat)
    yield from summarize_history(history, "epoch")
    yield from compare_with_eole(workspace, history, EOLE_VARIANTS, timeout=120)


def compare_compiled_eole(workspace):
    """Compare with Eole's `torch_compile`, which is too slow to start for the default jobs."""
    variants = {"bf16-compiled": EOLE_VARIANTS["bf16"] | {"torch_compile": True}}
    yield from compare_with_eole(workspace, workspace.train_model("teacher"), variants, timeout=400)


def compare_with_eole(workspace, history, variants, timeout):
    last = history["validations"][-1]
    batch_tokens = last["tokens"] / last["step"]

    def measure_variant(name):
        directory = workspace.directory / "eole"
        lengths = write_peer_corpus(workspace, workspace.settings.teacher, directory)
        command = configure_eole(workspace, directory, lengths, batch_tokens, variants[name])
        return time_peer(workspace, f"eole-{name}", command, 12, timeout)

    print(f"nmtflow: {batch_tokens:.0f} target tokens per batch")
    speed = compute_speed(history["validations"][0], last)
    peer = find_fastest_variant(workspace, "Eole", variants, measure_variant)
    yield Row("target tokens/s, later epochs", speed, *peer)


def compare_lstm_training(workspace):
    history = workspace.train_model("lstm", workspace.repeat)
    yield from summarize_history(history, "interval")
    settings, directory = workspace.settings.students["lstm"], workspace.directory / "opennmt"

    def measure_variant(precision):
        write_peer_corpus(workspace, settings, directory)
        options = get_device_options(workspace) | {
            "model_dtype": precision,
            "batch_type": "sents",
            "normalization": "sents",
            "batch_size": settings.batch_size,
            "batch_size_multiple": 1,
            "optim": settings.optimizer,
            "learning_rate": settings.learning_rate,
            "max_grad_norm": settings.clip_norm,
            "report_every": 10,
            # A seed would restrict cuDNN to deterministic algorithms.
            "seed": -1,
        }
        command = peer_configs.build_opennmt_command(directory, settings, UNLIMITED_STEPS, options)
        environment = {"TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "1"}
        return time_peer(workspace, f"opennmt-{precision}", command, 8, 90, environment)

    speed = compute_speed(*history["validations"][-2:])
    peer = find_fastest_variant(workspace, "OpenNMT-py", ["fp16", "fp32"], measure_variant)
    yield Row("target tokens/s, last interval", speed, *peer)


def train_student(workspace):
    workspace.run_workflow("student", [PAIR], ["students.lstm=null"])
    print((workspace.results / "scores.tsv").read_text(), end="")
    history = workspace.train_model("student")
    yield from summarize_history(history, "epoch")
    validations = history["validations"]
    yield Row("target tokens/s, later epochs", compute_speed(validations[0], validations[-1]))


def compare_eole_bleu(workspace):
    """Compare dev BLEU without starting the workflow, so other jobs can run concurrently."""
    peer_bleu = workspace.get_measurement("eole-bleu", partial(measure_eole_bleu, workspace))
    teacher = workspace.find_result("train.teacher")
    bleu = read_json(teacher / "history.json")["validations"][-1]["bleu"] if teacher else None
    yield Row("greedy dev BLEU", bleu, "Eole bf16", peer_bleu)


def measure_eole_bleu(workspace):
    settings, directory = workspace.settings.teacher, workspace.directory / "eole-bleu"
    shutil.rmtree(directory, ignore_errors=True)
    lengths = write_peer_corpus(workspace, settings, directory)
    steps = int(settings.epochs * lengths[:, 1].sum() / settings.batch_size)
    training = EOLE_VARIANTS["bf16"] | {
        "train_steps": steps,
        "learning_rate": settings.learning_rate,
        "warmup_steps": min(settings.warmup, steps // 5),
        # Eole has no linear decay; cosine also ends at zero.
        "decay_method": "cosine",
    }
    command = configure_eole(workspace, directory, lengths, settings.batch_size, training)
    workspace.run_command("eole-bleu-train", command, timeout=480)

    text_processor = TextProcessor.from_directory(
        workspace.find_result(ENCODE_JOBS["transformer"]) / "text"
    )
    sources, references = workspace.read_pairs("dev")
    requests, source_ids = encode_sources(text_processor, sources, settings.max_length, split=True)
    write_lines(directory / "dev.src", (format_token_ids(ids[:-1]) for ids in source_ids))
    command = [get_peer_executable("eole", "eole"), "predict", "-model_path", directory / "eole"]
    command += ["-src", directory / "dev.src", "-output", directory / "dev.out"]
    command += ["-beam_size", 1, "-batch_size", 256, "-batch_type", "sents"]
    command += ["-max_length_ratio", 2.5, "-self_attn_backend", "pytorch"]
    command += ["-gpu_ranks", 0, "-compute_dtype", "bf16"] if workspace.on_gpu else []
    workspace.run_command("eole-bleu-predict", command, timeout=120)
    outputs = (
        Hypothesis([int(token_id) for token_id in re.findall(r"\bw(\d+)", line)], [], 0.0, None)
        for line in read_lines(directory / "dev.out")
    )
    hypotheses = [
        request.assemble_translation(
            [next(outputs) if segment.encoded else None for segment in request.segments]
        ).text
        for request in requests
    ]
    write_lines(directory / "dev.txt", hypotheses)
    return corpus_bleu(hypotheses, [references]).score


def compute_speed(earlier, later):
    """Return the target tokens per second of training steps between two validations."""
    seconds = later["training_seconds"] - earlier["training_seconds"]
    return (later["tokens"] - earlier["tokens"]) / seconds


def summarize_history(history, interval_name):
    first, last = history["validations"][0], history["validations"][-1]
    yield Row(
        f"target tokens/s, first {interval_name}", first["tokens"] / first["training_seconds"]
    )
    yield Row("compilation, s", history["compile_seconds"])
    yield Row("time outside steps, %", 100 * (1 - last["training_seconds"] / last["seconds"]))
    yield Row("greedy dev BLEU", last["bleu"])


def write_peer_corpus(workspace, settings, directory):
    """Write the examples that nmtflow trains on as text; return their lengths, [examples, 2]."""
    encoded_directory = workspace.find_result(ENCODE_JOBS[settings.architecture])
    arrays = read_examples(encoded_directory / "examples")
    lengths = arrays.examples[:, :2]
    repeats = arrays.examples[:, 2] * (lengths.max(1) <= settings.max_length)
    rows = np.random.default_rng(0).permutation(np.repeat(np.arange(len(lengths)), repeats))
    if not (directory / "vocab.tgt").exists():
        for side, size in enumerate(read_vocabulary_sizes(encoded_directory)):
            extension = ("src", "tgt")[side]
            sentences = np.split(arrays[side][:, 0], np.cumsum(lengths[:-1, side]))
            lines = (format_token_ids(sentences[row][:-1].tolist()) for row in rows)
            write_lines(directory / f"train.{extension}", lines)
            write_lines(directory / f"vocab.{extension}", (f"w{index}\t1" for index in range(size)))
    return lengths[rows]


def get_device_options(workspace):
    return {"world_size": 1, "gpu_ranks": [0] if workspace.on_gpu else []}


def configure_eole(workspace, directory, lengths, batch_tokens, training):
    """Return the command that trains the teacher's model at `batch_tokens` target tokens."""
    # Each worker reads one shard of the corpus and sorts it as one bucket.
    bucket_size = len(lengths) // EOLE_WORKER_COUNT
    defaults = get_device_options(workspace) | {
        "batch_size": calibrate_batch_size(lengths[:bucket_size], batch_tokens),
        "bucket_size": bucket_size,
        "num_workers": EOLE_WORKER_COUNT,
        "prefetch_factor": 200 if workspace.on_gpu else 2,
        "adam_beta2": 0.98,
        "self_attn_backend": "pytorch",
        "log_attention_entropy": False,
    }
    model = {"share_embeddings": True, "share_decoder_embeddings": True, "generator_bias": False}
    options = {"share_vocab": True, "vocab_size_multiple": 64, "report_every": 20}
    settings, training = workspace.settings.teacher, defaults | training
    precision = "bf16" if workspace.on_gpu else "fp32"
    return peer_configs.build_eole_command(
        directory, settings, UNLIMITED_STEPS, precision, training, model, options
    )


def calibrate_batch_size(lengths, batch_tokens):
    """Return the `batch_size` at which Eole's batches average `batch_tokens` target tokens.

    `batch_tokens` excludes padding. Eole sorts by source and target length, and counts the longer
    side with its padding.
    """
    widths = [max(source - 1, target + 1) for source, target in sorted(lengths.tolist())]
    batch_size = batch_tokens
    for _ in range(4):
        batch_count, row_count, batch_width = 1, 0, 0
        for width in widths:
            row_count, batch_width = row_count + 1, max(batch_width, width)
            if row_count * batch_width > batch_size:
                batch_count, row_count, batch_width = batch_count + 1, 1, width
        batch_size *= batch_tokens * batch_count / lengths[:, 1].sum()
    return round(batch_size)


def time_peer(workspace, name, command, duration, timeout, environment=None):
    """Train for `duration` seconds after warm-up; return target tokens per second and per batch."""
    warmup, duration = (3, duration) if workspace.on_gpu else (0, 1)

    def get_reports(output):
        matches = [
            (seconds, match) for seconds, line in output if (match := PROGRESS_PATTERN.search(line))
        ]
        return [(seconds - matches[0][0] - warmup, match) for seconds, match in matches]

    def should_stop(output):
        return any(seconds > duration for seconds, _ in get_reports(output))

    output = workspace.run_command(name, command, timeout, environment, should_stop)
    reports = [match.groups() for seconds, match in get_reports(output) if seconds > 0]
    batch_tokens, speeds = np.array(reports, float).T
    return batch_tokens.sum() / (batch_tokens / speeds).sum(), batch_tokens.mean()


def find_fastest_variant(workspace, peer, variants, measure_variant):
    """Return the name and the speed of the fastest of `variants` that does not fail."""
    speeds = {}
    for variant in variants:
        name = f"{peer} {variant}"
        with workspace.record_failure(name):
            measure = partial(measure_variant, variant)
            speeds[name], batch_tokens = workspace.get_measurement(f"{peer}-{variant}", measure)
            print(f"{name}: {speeds[name]:.0f} target tokens/s, {batch_tokens:.0f} per batch")
    return max(speeds.items(), key=lambda item: item[1], default=("", None))
