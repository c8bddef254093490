"""Time, peak memory and disk of each stage on generated pairs, and their extrapolation.

Each pair is one of Europarl with two more words, whose frequencies follow Zipf's law without a
limit, so the vocabulary grows as in a web corpus. The models are tiny, and the references stand in
for the teacher's translations: all the stages but training and re-translation have their real size.
`estimate s` is what `nmtflow run -n` predicts for the slowest job of a step.
"""

import argparse
import contextlib
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import yaml

from nmtflow.cli.launcher import load_rules
from nmtflow.config.load import load_experiment
from nmtflow.corpus.read import read_dataset
from nmtflow.corpus.stored_corpus import StoredCorpus, write_pairs
from nmtflow.distillation.chunks import CHUNK_SIZE, get_chunk_path
from nmtflow.pipeline.default_resources import get_job_resources
from nmtflow.pipeline.disk import estimate_disk_use
from nmtflow.pipeline.estimates import estimate_seconds
from nmtflow.pipeline.job_states import JobState, resolve_jobs
from nmtflow.pipeline.sharding import PAIRS_PER_SHARD, STAGE_FUNCTIONS
from nmtflow.stage_cache.store import measure_size
from nmtflow.utils.files import write_lines
from nmtflow.utils.parallel import count_available_cores, iter_chunks

NMTFLOW = [sys.executable, "-m", "nmtflow.cli"]
SYLLABLES = [consonant + vowel for consonant in "bcdfglmnprstv" for vowel in "aeiou"]
ZIPF_EXPONENT = 1.15
MAX_WORD_RANK = len(SYLLABLES) ** 5
TINY_MODEL = {"preset": "smoke", "vocabulary_size": None, "max_steps": 20, "metric": "perplexity"}
SCALED_COLUMNS = ["estimate s", "job s", "CPU s", "memory MB", "disk MB"]


@dataclass
class JobUsage:
    name: str = ""
    seconds: float = 0
    cpu_seconds: float = 0
    peak_bytes: int = 0


def spell_word(rank):
    syllables = []
    while rank or len(syllables) < 2:
        rank, index = divmod(rank, len(SYLLABLES))
        syllables.append(SYLLABLES[index])
    return "".join(syllables)


def insert_word(sentence, word, relative_position):
    index = sentence.find(" ", int(relative_position * len(sentence)))
    return f"{word} {sentence}" if index < 0 else f"{sentence[:index]} {word}{sentence[index:]}"


def generate_pairs(data_directory):
    """Yield pairs endlessly. One new word is a name, and the other has a translation."""
    rng = np.random.default_rng(1)
    base_pairs = cycle(read_dataset(data_directory / "europarl/train", "en", "fr"))
    for pairs in iter_chunks(base_pairs, 10_000):
        ranks = (rng.zipf(ZIPF_EXPONENT, (len(pairs), 2)) % MAX_WORD_RANK).tolist()
        positions = rng.random((len(pairs), 2)).tolist()
        for pair, word_ranks, (first, second) in zip(pairs, ranks, positions, strict=True):
            name, word = spell_word(word_ranks[0]).capitalize(), spell_word(word_ranks[1])
            yield tuple(
                insert_word(insert_word(sentence, name, first), side_word, second)
                for sentence, side_word in zip(pair, (word, word[::-1]), strict=True)
            )


def write_project(directory, data_directory, pair_count):
    write_pairs(directory / "corpus.tsv", islice(generate_pairs(data_directory), pair_count))
    pair = {
        "corpora": {"all": "corpus.tsv"},
        "dev": f"{data_directory}/europarl/dev",
        "test": {"test": f"{data_directory}/multi30k/val"},
    }
    config = {"pairs": {"en-fr": pair}, "teacher": TINY_MODEL, "students": {"student": TINY_MODEL}}
    (directory / "config.yaml").write_text(yaml.safe_dump(config))
    # Every size has shards and frees data, so that the same kinds of jobs are compared.
    shard_count = max(2, round(pair_count / PAIRS_PER_SHARD))
    rules = {stage: {"shards": shard_count} for stage in STAGE_FUNCTIONS}
    site = {"device": "cpu", "rules": rules, "free_above_gb": 1e-6}
    (directory / "site.yaml").write_text(yaml.safe_dump(site))


def load_graph(directory):
    return load_rules(load_experiment([directory / "config.yaml"])).load_graph("en-fr")


def write_translations(graph):
    """Save the references of R as the chunks of its re-translation."""
    job, slot, *_ = resolve_jobs(graph.store, graph.pair_jobs.jobs.values())["merge.A"]
    corpus = StoredCorpus(job.inputs["corpus"].path)
    for index, pairs in enumerate(iter_chunks(corpus.iter_pairs(), CHUNK_SIZE)):
        write_lines(get_chunk_path(slot.checkpoint_directory, index), (pair[1] for pair in pairs))


def identify_job(processes):
    """Return the name of the lock that a job holds: its cache key and its shard."""
    paths = (Path(file.path) for process in processes for file in process.open_files())
    return next(
        (path.name for path in paths if path.parent.name == "locks" and "-" in path.name), ""
    )


def measure_run(directory, targets, cores, usages, result_sizes):
    """Add each job to `usages` and each result's size to `result_sizes`. Return the peak disk."""
    peak_bytes, results_directory = 0, directory / "results"
    with (directory / "run.log").open("a") as log:
        command = [*NMTFLOW, "run", *targets, "--", "--cores", str(cores)]
        run = psutil.Popen(command, cwd=directory, stdout=log, stderr=log)
        while run.poll() is None:
            with contextlib.suppress(psutil.Error):
                for child in run.children():
                    with contextlib.suppress(psutil.Error):
                        update_usage(usages[child], child)
            with contextlib.suppress(FileNotFoundError):
                for path in results_directory.glob("en-fr/.store/*-*"):
                    if path.suffix != ".partial":
                        result_sizes[path.name] = max(result_sizes[path.name], measure_size(path))
                peak_bytes = max(peak_bytes, measure_results(results_directory))
            time.sleep(1)
    if run.returncode:
        sys.exit((directory / "run.log").read_text()[-2000:])
    return peak_bytes


def update_usage(usage, process):
    processes = [process, *process.children(recursive=True)]
    usage.name = usage.name or identify_job(processes)
    usage.seconds = time.time() - process.create_time()
    cpu_seconds = sum(sum(member.cpu_times()[:4]) for member in processes)
    usage.cpu_seconds = max(usage.cpu_seconds, cpu_seconds)
    memory_bytes = sum(member.memory_full_info().pss for member in processes)
    usage.peak_bytes = max(usage.peak_bytes, memory_bytes)


def measure_results(results_directory):
    """Return the bytes of the store and of the published files, counting hard links once."""
    statuses = (path.lstat() for path in results_directory.rglob("*") if path.is_file())
    return sum({status.st_ino: status.st_size for status in statuses}.values())


def build_table(graph, cores, usages, result_sizes):
    """Return the slowest job, the total CPU time, the peak memory and the disk of each step."""
    usages_by_name, rows = {usage.name: usage for usage in usages.values()}, []
    for job, slot, *_ in resolve_jobs(graph.store, graph.pair_jobs.jobs.values()).values():
        usage = slot and usages_by_name.pop(slot.lock_path.name, None)
        if usage and job.stage != "retranslate":
            suffix = "" if not job.shard else " setup" if job.shard[0] < 0 else " shards"
            thread_count = min(cores, get_job_resources(graph.pair_jobs.site, job).threads)
            disk_bytes = 0 if job.shard else result_sizes[slot.key]
            values = (usage.seconds, usage.cpu_seconds, usage.peak_bytes / 1e6, disk_bytes / 1e6)
            step = ".".join(job.name.split(".")[:2]) + suffix
            rows.append((step, 1, estimate_seconds(job, thread_count, 0), *values))
    table = pd.DataFrame(rows, columns=["step", "jobs", *SCALED_COLUMNS])
    functions = ["sum", "max", "max", "sum", "max", "sum"]
    aggregations = dict(zip(table.columns[1:], functions, strict=True))
    return table.groupby("step", sort=False).agg(aggregations)


def measure_workflow(directory, data_directory, pair_count, cores, is_teacher_only):
    write_project(directory, data_directory, pair_count)
    graph, usages, result_sizes = load_graph(directory), defaultdict(JobUsage), defaultdict(int)
    jobs = graph.pair_jobs.list_ancestors(["train.teacher" if is_teacher_only else "report.html"])
    disk_estimate = estimate_disk_use(graph.pair_jobs.site, map(JobState, jobs))
    peak_bytes = measure_run(directory, ["en-fr/teacher"], cores, usages, result_sizes)
    if not is_teacher_only:
        write_translations(graph)
        peak_bytes = max(peak_bytes, measure_run(directory, [], cores, usages, result_sizes))
    table = build_table(graph, cores, usages, result_sizes)
    corpus_bytes = measure_size(directory / "corpus.tsv")
    print(f"\n{pair_count:,} pairs, {corpus_bytes / 1e6:,.0f} MB, on {cores} cores")
    print(table.round().astype(int).to_string())
    disk_use = peak_bytes, measure_results(directory / "results")
    for label, byte_counts in {"Disk": disk_use, "Estimated disk": disk_estimate}.items():
        peak, final = (byte_count / corpus_bytes for byte_count in byte_counts)
        print(
            f"{label}: {peak:.2f} times the corpus at the peak, {final:.2f} at the end", flush=True
        )
    return table


def extrapolate_table(tables, pair_count):
    """Extend the line through the last two sizes. A shard has PAIRS_PER_SHARD pairs at any size."""
    (small_count, small), (large_count, large) = sorted(tables.items())[-2:]
    slope = ((large - small) / (large_count - small_count)).clip(lower=0).fillna(0)
    table = (large + slope * (pair_count - large_count)).reindex(large.index)
    table["jobs"] = large["jobs"]
    is_shard, shard_count = table.index.str.endswith("shards"), round(pair_count / PAIRS_PER_SHARD)
    measured_shard_count = max(2, round(large_count / PAIRS_PER_SHARD))
    shard_growth = PAIRS_PER_SHARD * measured_shard_count / large_count
    table.loc[is_shard, "jobs"] = large["jobs"] // measured_shard_count * shard_count
    for column in ("estimate s", "job s"):
        table.loc[is_shard, column] = large[column] * shard_growth
    table.loc[is_shard, "memory MB"] = large["memory MB"]
    return table


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=lambda path: Path(path).resolve(), required=True)
    parser.add_argument("--sizes", type=int, nargs="+", default=[2_000_000, 20_000_000])
    parser.add_argument("--extrapolate", type=int, default=200_000_000)
    parser.add_argument("--cores", type=int, default=count_available_cores())
    parser.add_argument("--work", type=Path, help="A directory with 3 kB free per pair.")
    parser.add_argument("--teacher-only", action="store_true", help="Omit the stages of A.")
    arguments, tables = parser.parse_args(), {}
    for pair_count in arguments.sizes:
        with (
            tempfile.TemporaryDirectory(dir=arguments.work) as directory,
            contextlib.chdir(directory),
        ):
            tables[pair_count] = measure_workflow(
                Path.cwd(), arguments.data, pair_count, arguments.cores, arguments.teacher_only
            )
    if len(tables) > 1:
        print(f"\nExtrapolated to {arguments.extrapolate:,} pairs")
        print(extrapolate_table(tables, arguments.extrapolate).round().astype(int).to_string())


if __name__ == "__main__":
    main()
