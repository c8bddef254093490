"""Write a pair's table of scores, summary and HTML report."""

from nmtflow.pipeline.context import StageContext
from nmtflow.pipeline.job import Job
from nmtflow.report.corpus_statistics import CorpusStatistics
from nmtflow.report.page import render_page
from nmtflow.report.provenance import Provenance
from nmtflow.report.recommendation import build_summary
from nmtflow.report.systems import SystemComparison
from nmtflow.stage_cache.store import Store, compute_cache_key
from nmtflow.utils.files import write_json


def write_report(context: StageContext) -> None:
    settings = context.settings
    labels = context.labels
    output_directory = context.output_directory
    comparison = SystemComparison.from_files(
        context.inputs, settings["systems"], labels["config_paths"]
    )
    statistics = CorpusStatistics(
        context.inputs, settings["corpora"], comparison.reversed_test_sets, context.threads
    )
    digests = {str(file.path): file.digest for job in labels["jobs"] for file in job.files.values()}
    seconds_by_job = {job.name: _read_run_seconds(job) for job in labels["jobs"]}
    provenance = Provenance(labels["settings"], digests, seconds_by_job)
    summary = build_summary(comparison)
    summary |= {key: settings[key] for key in ("pair", "note", "synthetic")}
    score_table = comparison.build_score_table(statistics.overlap_counts)
    score_table.to_csv(output_directory / "scores.tsv", sep="\t", index=False)
    statistics.write_dropped_pairs(output_directory / "dropped")
    write_json(output_directory / "summary.json", summary)
    page = render_page(
        summary, comparison, statistics, provenance, labels["pair_directory"], labels["huggingface"]
    )
    (output_directory / "report.html").write_text(page, "utf-8")


def _read_run_seconds(job: Job) -> float:
    """Return the run time of `job`, summed over all its attempts and shards."""
    store = Store(job.pair_directory)
    key_inputs = store.read_last_key_inputs(job.name)
    manifest = key_inputs and store.read_manifest(compute_cache_key(key_inputs))
    return float(manifest["seconds"]) if manifest else 0
