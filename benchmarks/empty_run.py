"""Time a run with nothing to do, for one pair and for the pairs of config/papers/production.yaml.

The store is filled with one-byte results under the real keys, since a finished run of that config
would take years of GPU time. Large results cost no more, because their digests are cached.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from nmtflow.cli.launcher import load_rules
from nmtflow.config.load import load_experiment
from nmtflow.pipeline.job_states import resolve_jobs
from nmtflow.stage_cache.publisher import Publisher

CONFIG_PATH = Path(__file__).resolve().parents[1] / "config/papers/production.yaml"
REPEAT_COUNT = 5


def fill_store(graph):
    """Commit a dummy result for each job of a pair, and publish it."""
    jobs, publications = graph.pair_jobs.jobs, graph.pair_jobs.publications.values()
    members = {name: set() for name in jobs}
    for job in jobs.values():
        members[job.name].update(name for name in job.outputs if name != "result")
        for output in job.inputs.values():
            members[output.job_name].add(output.entry)
    for publication in publications:
        members[publication.output.job_name].add(publication.get_source(""))
    for name, job in jobs.items():
        if not job.shard:
            slot = resolve_jobs(graph.store, graph.pair_jobs.list_ancestors([name]))[name].slot
            directory = slot.get_work_path("out")
            for member in sorted(members[name], reverse=True):
                path = directory / member
                if not path.exists():
                    path = path / "file" if job.outputs.get(member) else path
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_text("0")
            graph.store.commit_result(slot.key_inputs, directory, seconds=0)
    states = resolve_jobs(graph.store, jobs.values())
    for publication in publications:
        source = publication.get_source(states[publication.output.job_name].slot.key)
        Publisher(graph.store).publish_path(publication.path, source)
    return len(jobs)


def time_empty_run(targets):
    """Return the median seconds. The first run, which links the stored results, is not timed."""
    command = [sys.executable, "-m", "nmtflow.cli", "run", *targets]
    command += [f"--configfile={CONFIG_PATH}", "--set=results=results"]
    durations = []
    for _ in range(1 + REPEAT_COUNT):
        start_time = time.perf_counter()
        completed = subprocess.run(command, capture_output=True, text=True)
        durations.append(time.perf_counter() - start_time)
        assert "Nothing to be done" in completed.stderr, completed.stderr
    return statistics.median(durations[1:])


def main():
    with tempfile.TemporaryDirectory() as work_directory, chdir(work_directory):
        experiment = load_experiment([CONFIG_PATH], {"results": "results"})
        run = load_rules(experiment)
        job_counts = {pair: fill_store(run.load_graph(pair)) for pair in experiment.pairs}
        Path("results/index.html").touch()
        print(f"en-de, {job_counts['en-de']} jobs: {time_empty_run(['en-de']):.1f} s")
        print(
            f"{len(job_counts)} pairs, {sum(job_counts.values())} jobs: {time_empty_run([]):.1f} s"
        )


if __name__ == "__main__":
    main()
