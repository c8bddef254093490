"""Speed of alignment, cleaning and tokenization, each timed as a file-to-file command."""

import os
import re
import subprocess
from itertools import islice

import numpy as np
import yaml
from peers import get_peer_executable
from timing import NMTFLOW, time_command

from nmtflow.alignment.fast_align import FAST_ALIGN_SCRIPT
from nmtflow.alignment.links import format_links, parse_links
from nmtflow.alignment.symmetrize import grow_diag_final_and
from nmtflow.corpus.read import read_dataset
from nmtflow.utils.files import read_lines, write_lines

PAIR_COUNT = 100_000


def benchmark_align(data_directory, work_directory, cores, pair_count=PAIR_COUNT):
    """Align the Hansards gold pairs together with `pair_count` Europarl pairs, lowercased."""

    def tokenize_line(line):
        return " ".join(re.findall(r"\w+'?|[^\w\s|]", line.lower()))

    gold_alignments = list(read_lines(data_directory / "hansards/test.align.gz"))
    pairs = [
        (source.lower(), target.lower())
        for source, target in read_dataset(data_directory / "hansards/test", "en", "fr")
    ]
    pairs += [
        (tokenize_line(source), tokenize_line(target))
        for source, target in _read_europarl(data_directory)[:pair_count]
    ]
    paths = _write_parallel_files(work_directory, pairs)
    write_lines(work_directory / "both", map(" ||| ".join, pairs))
    command = (
        get_peer_executable("text", "python"),
        "-I",
        FAST_ALIGN_SCRIPT,
        work_directory / "both",
        work_directory,
        work_directory / "links",
        "learn",
    )
    peer_seconds = time_command(*command, env=os.environ | {"OMP_NUM_THREADS": str(cores)})[0]
    peer_error_rate = _compute_alignment_error_rate(work_directory / "links", gold_alignments)
    for aligner_type in ("hmm", "diagonal"):
        options = ["--tokenized", "--aligner", aligner_type, "--cores", str(cores)]
        _warm_up(
            *NMTFLOW,
            "align",
            data_directory / "hansards/test.en.gz",
            data_directory / "hansards/test.fr.gz",
            *options,
        )
        with (work_directory / "links").open("w") as output_file:
            seconds = time_command(*NMTFLOW, "align", *paths, *options, stdout=output_file)[0]
        error_rate = _compute_alignment_error_rate(work_directory / "links", gold_alignments)
        error_summary = f"AER {error_rate:.1f} against {peer_error_rate:.1f}"
        yield (
            "systran-align",
            peer_seconds / seconds,
            seconds,
            peer_seconds,
            f"seconds; {aligner_type}, {error_summary}",
        )


def benchmark_align_small(data_directory, work_directory, cores):
    """Run `benchmark_align` with 1,000 Europarl pairs, and print eflomal's AER on that data."""
    yield from benchmark_align(data_directory, work_directory, cores, 1000)
    input_options = ["-s", work_directory / "text.en", "-t", work_directory / "text.fr"]
    time_command(
        get_peer_executable("text", "eflomal-align"),
        *input_options,
        "-f",
        work_directory / "forward",
        "-r",
        work_directory / "reverse",
    )
    links = []
    for lines in zip(
        read_lines(work_directory / "forward"), read_lines(work_directory / "reverse"), strict=True
    ):
        forward, reverse = map(parse_links, lines)
        best_links = np.full((2, 1000), -1, np.int32)
        for source_index, target_index in reverse:
            best_links[0, source_index] = target_index
        for source_index, target_index in forward:
            best_links[1, target_index] = source_index
        source_length, target_length = (
            1 + max((link[side] for link in forward + reverse), default=0) for side in (0, 1)
        )
        links.append(
            format_links(
                np.argwhere(
                    grow_diag_final_and(
                        best_links[0, :source_length], best_links[1, :target_length]
                    )
                )
            )
        )
    write_lines(work_directory / "links", links)
    gold_alignments = read_lines(data_directory / "hansards/test.align.gz")
    error_rate = _compute_alignment_error_rate(work_directory / "links", gold_alignments)
    print(f"eflomal: AER {error_rate:.1f}")


def benchmark_clean(data_directory, work_directory, cores):
    """Filter by length, ratio, long words, tags, numerals, script and language; deduplicate."""
    _write_parallel_files(work_directory, _read_europarl(data_directory))
    filters = [
        {"LengthFilter": {"unit": "word", "min_length": 1, "max_length": 150}},
        {"LengthRatioFilter": {"unit": "word", "threshold": 2.5}},
        {"LongWordFilter": {"threshold": 60}},
        {"HtmlTagFilter": {}},
        {"NonZeroNumeralsFilter": {"threshold": 0.5}},
        {"CharacterScoreFilter": {"scripts": ["Latin", "Latin"], "thresholds": [0.25, 0.25]}},
        {"LangidFilter": {"languages": ["en", "fr"], "thresholds": [0, 0]}},
    ]
    file_names = {name: [f"{name}.en", f"{name}.fr"] for name in ("text", "filtered", "distinct")}
    filter_parameters = {
        "inputs": file_names["text"],
        "outputs": file_names["filtered"],
        "filters": filters,
        "n_jobs": cores,
    }
    steps = [
        {"type": "filter", "parameters": filter_parameters},
        {
            "type": "remove_duplicates",
            "parameters": {"inputs": file_names["filtered"], "outputs": file_names["distinct"]},
        },
    ]
    (work_directory / "peer.yaml").write_text(
        yaml.safe_dump({"common": {"output_directory": str(work_directory)}, "steps": steps})
    )
    peer_seconds = time_command(
        get_peer_executable("text", "opusfilter"), work_directory / "peer.yaml"
    )[0]
    # Disable the alignment score filter, since OpusFilter's config has none.
    options = [
        "--pair",
        "en-fr",
        "--clean",
        "--set",
        "clean.min_alignment_score=null",
        "--cores",
        str(cores),
    ]
    _warm_up(*NMTFLOW, "corpus", data_directory / "europarl/dev", *options)
    seconds = time_command(
        *NMTFLOW, "corpus", work_directory / "text", *options, stdout=subprocess.DEVNULL
    )[0]
    yield "OpusFilter", peer_seconds / seconds, seconds, peer_seconds, "seconds"


PYONMTTOK_SCRIPT = """
import sys, pyonmttok
tokenizer = pyonmttok.Tokenizer("aggressive", joiner_annotate=True, case_markup=True)
tokenizer.tokenize_file(sys.argv[1], sys.argv[2], num_threads=1)
"""


def benchmark_tokenize(data_directory, work_directory, cores):
    """Tokenize the French side of Europarl on one core, with joiners and case markup."""
    lines = [target for _, target in read_dataset(data_directory / "europarl/train", "en", "fr")]
    write_lines(work_directory / "text", lines)
    peer_seconds = time_command(
        get_peer_executable("text", "python"),
        "-c",
        PYONMTTOK_SCRIPT,
        work_directory / "text",
        work_directory / "out",
    )[0]
    with (
        (work_directory / "text").open() as input_file,
        (work_directory / "out").open("w") as output_file,
    ):
        seconds = time_command(
            *NMTFLOW,
            "tokenize",
            "--lang",
            "fr",
            "--case",
            "--cores",
            "1",
            stdin=input_file,
            stdout=output_file,
        )[0]
    yield (
        "pyonmttok",
        peer_seconds / seconds,
        len(lines) / seconds,
        len(lines) / peer_seconds,
        "lines/s",
    )


def _read_europarl(data_directory):
    return list(islice(read_dataset(data_directory / "europarl/train", "en", "fr"), PAIR_COUNT))


def _write_parallel_files(work_directory, pairs):
    paths = [work_directory / "text.en", work_directory / "text.fr"]
    for side, path in enumerate(paths):
        write_lines(path, (pair[side] for pair in pairs))
    return paths


def _warm_up(*command):
    """Run `command` once, so that Numba's first compilation is excluded from the timing."""
    time_command(*command, stdout=subprocess.DEVNULL)


def _compute_alignment_error_rate(path, gold_alignments):
    """Return the alignment error rate (AER) in percent. Gold link indices are 1-based."""
    predicted_count = sure_count = match_count = 0
    for line, gold_line in zip(read_lines(path), gold_alignments, strict=False):
        links = {
            (source_index + 1, target_index + 1) for source_index, target_index in parse_links(line)
        }
        sure_links = set(parse_links(" ".join(link for link in gold_line.split() if "-" in link)))
        possible_links = set(parse_links(gold_line.replace("p", "-")))
        predicted_count, sure_count = predicted_count + len(links), sure_count + len(sure_links)
        match_count += len(links & sure_links) + len(links & possible_links)
    return 100 * (1 - match_count / (predicted_count + sure_count))
