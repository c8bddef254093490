"""The decoding jobs of gpu.py: the workflow's `retranslate` job against CTranslate2.

As a script, it calls one of its functions in a new process: gpu_decoding.py NAME ARGUMENTS_AS_JSON.
"""

import json
import re
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from gpu_workspace import PAIR, Row
from sacrebleu import corpus_bleu
from timing import NMTFLOW

from nmtflow.corpus.stored_corpus import StoredCorpus
from nmtflow.text.processor import TextProcessor, get_max_output_length
from nmtflow.text.request import LineRequest, TranslationOptions
from nmtflow.utils.files import read_json, read_lines, write_json, write_lines

SCRIPT = Path(__file__).resolve()
SAMPLE_SIZE = 40_000
SWEEPS = {
    5: [(1, 32_768), (4, 4096), (4, 16_384), (8, 8192)],
    1: [(1, 65_536), (4, 8192), (4, 32_768), (8, 16_384)],
}
"""For each beam size, CTranslate2's `inter_threads` and source tokens per batch."""


def compare_retranslation(workspace, beam):
    workspace.train_model("teacher")
    measure = partial(time_retranslation, workspace, beam)
    overall_speed, steady_speed = workspace.get_measurement(
        f"retranslate-{beam}", measure, workspace.repeat
    )
    print(f"nmtflow, beam {beam}: {overall_speed:.0f} sentences/s over the whole job")
    peer, bleu, peer_bleu = ("", None), None, None
    # Only untimed work runs concurrently.
    with ThreadPoolExecutor() as pool:
        translation = pool.submit(translate_with_nmtflow, workspace, beam)
        with workspace.record_failure(f"CTranslate2 BLEU, beam {beam}"):
            model = export_teacher(workspace, pool)
            peer_bleu = score_test_set(workspace, translate_with_peer(workspace, model, beam))
        with workspace.record_failure(f"nmtflow BLEU, beam {beam}"):
            bleu = score_test_set(workspace, translation.result())
    if peer_bleu is not None:
        with workspace.record_failure(f"CTranslate2, beam {beam}"):
            measure = partial(find_fastest_configuration, workspace, model, beam)
            peer = workspace.get_measurement(f"ctranslate2-{beam}", measure)
    yield Row("sentences/s, whole job", overall_speed, *peer)
    yield Row("sentences/s, without start-up", steady_speed, *peer)
    yield Row("test BLEU", bleu, "" if peer_bleu is None else "CTranslate2", peer_bleu)


def get_reference_corpus(workspace):
    return StoredCorpus(workspace.find_result("mix.*") / "corpus")


def time_retranslation(workspace, beam):
    """Return sentences per second over the whole job, and without its start-up."""
    for path in workspace.results.glob(".store/merge-*/manifest.json"):
        if read_json(path)["recipe"]["settings"]["distill"]["beam"] == beam:
            shutil.rmtree(path.parent)
    output = workspace.run_workflow(
        f"retranslate-{beam}", [f"{PAIR}/student"], [f"distill.beam={beam}"], ["--until", "merge"]
    )
    messages = [(seconds, line) for seconds, line in output if f"[{PAIR} retranslate." in line]
    sentence_count = len(get_reference_corpus(workspace))
    chunk_times = [seconds for seconds, line in messages if re.search(r"chunk \d+/\d+", line)]
    progress = np.linspace(0, sentence_count, len(chunk_times) + 1)[1:]
    # A regression, because concurrent workers finish their chunks in bursts.
    steady_speed = np.polyfit(chunk_times, progress, 1)[0] if len(chunk_times) > 1 else None
    return sentence_count / (messages[-1][0] - messages[0][0]), steady_speed


def encode_sources(text_processor, lines, max_length, split):
    """Return a request for each line, and the ids of all segments that need a translation."""
    requests = [
        LineRequest(text_processor, line, TranslationOptions(split_sentences=split), max_length)
        for line in lines
    ]
    segments = [segment for request in requests for segment in request.segments]
    return requests, [segment.encoded.ids for segment in segments if segment.encoded]


def export_teacher(workspace, pool):
    """Return the exported teacher, and write the subwords of a sample of R to sample.json."""
    teacher = workspace.find_result("train.teacher")
    digest = read_json(teacher / "manifest.json")["entries"]["model"]
    model = workspace.directory / f"export-{digest[:12]}"
    command = [*NMTFLOW, "export", teacher / "model", "--out", model, "--no-int8"]
    export_future = (
        None if model.exists() else pool.submit(workspace.run_command, "export", command, 120)
    )
    if not (workspace.directory / "sample.json").exists():
        text_processor = TextProcessor.from_directory(teacher / "model")
        lines = [source for source, _ in get_reference_corpus(workspace).sample_pairs(SAMPLE_SIZE)]
        max_length, pieces = workspace.settings.teacher.max_length, text_processor.vocabulary.pieces
        _, source_ids = encode_sources(text_processor, lines, max_length, split=False)
        sources = [[pieces[index] for index in ids] for ids in source_ids]
        write_json(workspace.directory / "sample.json", sources)
    if export_future:
        export_future.result()
    return model


def score_test_set(workspace, path):
    _, references = workspace.read_pairs("test")
    return corpus_bleu(list(read_lines(path)), [references]).score


def write_test_source(workspace, name):
    """Return the path of a new copy of the test set's source, and a path for its translation."""
    source_path = workspace.directory / "test" / f"{name}.src"
    write_lines(source_path, next(workspace.read_pairs("test")))
    return source_path, source_path.with_suffix(".out")


def translate_with_nmtflow(workspace, beam):
    source_path, output_path = write_test_source(workspace, f"nmtflow-{beam}")
    command = [*NMTFLOW, "translate", workspace.find_result("train.teacher") / "model"]
    command += ["-i", source_path, "-o", output_path, "--beam", beam, "--device", workspace.device]
    workspace.run_command(f"translate-{beam}", command, timeout=180)
    return output_path


def translate_with_peer(workspace, model, beam):
    paths = write_test_source(workspace, f"ctranslate2-{beam}")
    arguments = [model, beam, get_peer_options(workspace), *paths]
    run_in_process(workspace, f"ctranslate2-test-{beam}", translate_exported, arguments, 150)
    return paths[1]


def get_peer_options(workspace):
    return {"device": workspace.device, "compute_type": "float16" if workspace.on_gpu else "auto"}


def find_fastest_configuration(workspace, model, beam):
    """Return the description and the sentences per second of CTranslate2's best configuration."""
    sweep = SWEEPS[beam] if workspace.on_gpu else [(1, 512), (2, 1024)]
    arguments = [model, beam, get_peer_options(workspace), sweep, "sample.json"]
    output = run_in_process(workspace, f"ctranslate2-{beam}", time_ctranslate2, arguments, 150)
    speeds = dict(json.loads(line) for _, line in output if line.startswith('["CTranslate2'))
    for name, speed in speeds.items():
        print(f"{name}, beam {beam}: {speed:.0f} sentences/s")
    return max(speeds.items(), key=lambda item: item[1])


def run_in_process(workspace, name, function, arguments, timeout, environment=None):
    command = [sys.executable, SCRIPT, function.__name__, json.dumps(arguments, default=str)]
    return workspace.run_command(name, command, timeout, environment)


@contextmanager
def precompile_ctranslate2(workspace):
    """Fill the driver's cache during data preparation: CTranslate2 has only PTX for some GPUs.

    A failure is ignored here; the decoding jobs report it.
    """
    with ThreadPoolExecutor() as pool:
        if workspace.on_gpu and not (workspace.directory / "prepared").exists():
            environment = {"CUDA_MODULE_LOADING": "EAGER"}
            pool.submit(run_in_process, workspace, "precompile", load_kernels, [], 90, environment)
        yield


def load_kernels():
    import ctranslate2

    array = np.zeros(8, np.float32)
    storage = ctranslate2.StorageView.from_array(array).to_device(ctranslate2.Device.cuda)
    storage.to(ctranslate2.DataType.float16)


def translate_exported(model, beam, options, source_path, output_path):
    from nmtflow.export.runtime import ExportedTranslator

    translator = ExportedTranslator(model, beam, **options)
    write_lines(Path(output_path), translator.translate(list(read_lines(Path(source_path)))))


def translate_batches(translator, sources, beam, batch_tokens):
    """Translate `sources` in length-sorted batches, each with nmtflow's length limit."""
    sources, results, start = sorted(sources, key=len, reverse=True), [], 0
    while start < len(sources):
        max_source_length = len(sources[start])
        batch = sources[start : start + max(1, batch_tokens // max_source_length)]
        results += translator.translate_batch(
            batch,
            beam_size=beam,
            max_decoding_length=get_max_output_length(max_source_length),
            asynchronous=True,
        )
        start += len(batch)
    for result in results:
        result.result()


def time_ctranslate2(model, beam, options, sweep, sample_path):
    """Print the description and the sentences per second of each configuration, as JSON."""
    import ctranslate2

    sources = read_json(Path(sample_path))
    for worker_count, batch_tokens in sweep:
        translator = ctranslate2.Translator(
            model, inter_threads=worker_count, intra_threads=1, max_queued_batches=-1, **options
        )
        name = f"CTranslate2 {translator.compute_type} {worker_count}x{batch_tokens}"
        # Small batches, so that every worker initializes cuBLAS before the timer starts.
        translate_batches(translator, sorted(sources, key=len)[: 64 * worker_count], beam, 64)
        start = time.perf_counter()
        try:
            translate_batches(translator, sources, beam, batch_tokens)
            print(json.dumps([name, len(sources) / (time.perf_counter() - start)]), flush=True)
        except RuntimeError as error:
            if "out of memory" not in str(error):
                raise
            print(json.dumps([f"{name} (out of memory)", 0]), flush=True)
        del translator


if __name__ == "__main__":
    globals()[sys.argv[1]](*json.loads(sys.argv[2]))
