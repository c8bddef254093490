"""Shards, requests and estimates that follow from a corpus's size. Nothing is run."""

import pytest
from project import TINY, Project

from nmtflow.cli.estimates import print_estimates
from nmtflow.cli.launcher import load_rules
from nmtflow.config.load import load_experiment
from nmtflow.corpus.size import CorpusSize
from nmtflow.pipeline import estimates, sizing
from nmtflow.pipeline.default_resources import get_job_resources
from nmtflow.pipeline.disk import estimate_disk_use
from nmtflow.pipeline.estimates import estimate_result_bytes, estimate_seconds
from nmtflow.pipeline.job_states import JobState
from nmtflow.pipeline.workload import get_workload

EUROPARL_BYTES_PER_PAIR = 328
ENCODE_R = "encode.R.inline-subwords-auto"


@pytest.fixture
def plan_jobs(tmp_path, monkeypatch):
    project = Project(tmp_path).create_files()

    def evaluate_rules(pair_count, weight=1, **site_settings):
        size = CorpusSize(pair_count, pair_count * EUROPARL_BYTES_PER_PAIR)
        monkeypatch.setattr(sizing, "estimate_corpus_size", lambda *_: size)
        corpora = {"all": {"path": "data/first", "weight": weight}}
        models = {"teacher": {"epochs": 3}, "students": {"student": {}}}
        project.write_config({"pairs": {"en-de": {"corpora": corpora}}, **models})
        project.write_site(device="auto", **site_settings)
        experiment = load_experiment([tmp_path / "config.yaml"])
        return experiment.site, load_rules(experiment).load_graph("en-de").pair_jobs.jobs

    return evaluate_rules


def test_small_corpus_gets_no_shards_and_one_thread(plan_jobs):
    site, jobs = plan_jobs(2000)
    assert {job.stage for job in jobs.values() if job.shard} == {"retranslate"}
    assert get_job_resources(site, jobs["clean.all"]).threads == 1


def test_large_corpus_is_sharded_within_the_limits_of_one_job(plan_jobs):
    site, jobs = plan_jobs(200e6, rules={"align": {"shards": 7, "minutes": 5}})
    assert len(jobs[ENCODE_R].shard_jobs) == 1 + 40
    assert len(jobs["merge.A"].shard_jobs) == 20
    assert jobs["align.R.7-of-7"].shard_jobs == ["align.R.0-of-7"]
    assert get_job_resources(site, jobs["align.R.7-of-7"]).minutes == 5
    assert 4 < get_job_resources(site, jobs["mix.R"]).memory_gb <= 16
    states = list(map(JobState, jobs.values()))
    corpus_bytes = 200e6 * EUROPARL_BYTES_PER_PAIR
    assert estimate_disk_use(site, states).final_bytes < 4 * corpus_bytes
    assert estimate_disk_use(site, states).peak_bytes < 4.7 * corpus_bytes
    site = site.model_copy(update={"free_above_gb": None})
    assert estimate_disk_use(site, states).final_bytes > 6 * corpus_bytes


def test_resumed_run_is_estimated_to_reach_the_same_disk_peak(plan_jobs):
    site, jobs = plan_jobs(200e6)
    states = list(map(JobState, jobs.values()))
    done_count = list(jobs).index("train.teacher")
    stored_bytes = estimate_disk_use(site, states[:done_count]).final_bytes
    stored_bytes += estimate_result_bytes(jobs[ENCODE_R])
    resumed_states = [
        state._replace(manifest={"freed": ["kept"] * (state.job.stage != "encode")})
        for state in states[:done_count]
    ] + states[done_count:]
    resumed_peak_bytes = stored_bytes + estimate_disk_use(site, resumed_states).peak_bytes
    assert resumed_peak_bytes == pytest.approx(estimate_disk_use(site, states).peak_bytes)


def test_weight_changes_the_epoch_and_not_the_distinct_pairs(plan_jobs):
    workload = get_workload(plan_jobs(1000, weight=3)[1]["train.teacher"])
    assert (workload.pair_count, workload.repeated_byte_count) == (1000, 3 * workload.byte_count)


def test_estimates_are_within_a_factor_of_two_of_a_run_on_europarl(plan_jobs):
    """The times are from a machine with 16 cores and an H200."""
    measured_seconds = {
        "clean.all": 10, "dedup.all": 3, "screen.corpora": 44, "mix.R": 4, "tokenize.R": 14,
        "align.R": 28, ENCODE_R: 54, "train.teacher": 60,
    }  # fmt: skip
    site, jobs = plan_jobs(300_000)
    for name, seconds in measured_seconds.items():
        resources = get_job_resources(site, jobs[name])
        assert 0.5 < estimate_seconds(jobs[name], resources.threads, resources.gpus) / seconds < 2


def test_setup_estimate_includes_learning_the_aligner(plan_jobs):
    """On one core, learning from a million pairs was measured at 230 s."""
    _, jobs = plan_jobs(2e6, rules={"align": {"shards": 2}})
    assert 0.5 < estimate_seconds(jobs["align.R.0-of-2"], 1, 0) / 230 < 2
    assert estimate_seconds(jobs["align.A.0-of-2"], 1, 0) < 20


def test_cpu_training_estimate_depends_on_bf16_support(plan_jobs, monkeypatch):
    job, seconds = plan_jobs(300_000)[1]["train.teacher"], {}
    for has_flag in (True, False):
        monkeypatch.setattr(estimates, "_has_cpu_flag", lambda _, value=has_flag: value)
        seconds[has_flag] = estimate_seconds(job, 8, 0), estimate_seconds(job, 8, 1)
    assert seconds[False][0] > 4 * seconds[True][0]
    assert seconds[False][1] == seconds[True][1]


def test_imported_model_gets_the_default_time_limit(tmp_path):
    project = Project(tmp_path).create_files()
    project.write_config(
        {
            "pairs": {"en-de": {"corpora": {"all": "data/first"}}},
            "teacher": {"huggingface": "Helsinki-NLP/opus-mt-en-de"},
            "adapted": {"fine-tuned": {}},
            "students": {"student": {}},
        }
    )
    experiment = load_experiment([tmp_path / "config.yaml"])
    jobs, site = load_rules(experiment).load_graph("en-de").pair_jobs.jobs, experiment.site
    for name in ("train.fine-tuned", "retranslate.1-of-2"):
        default_minutes = site.get_resources(jobs[name].stage).minutes
        assert get_job_resources(site, jobs[name]).minutes == default_minutes
    assert get_job_resources(site, jobs["train.student"]).minutes < default_minutes


def test_every_technique_has_an_estimate(tmp_path, capsys):
    project, text = Project(tmp_path).create_files(), {"text": "data/second.de"}
    project.update_config(
        adapted={"domain": {"corpora": {"memory": "data/second"}}},
        back_translate=text,
        distill={"drop_worst": 0.1},
        ensembles={"duo": ["teacher", "student"]},
        fused={"fluent": {"text": text}},
        post_editors={"editor": TINY | {"drafts_by": "student"}},
        pruned={"slim": {}},
        students={"lstm": {"preset": "lstm-paper", "data": "R+A"}},
    )
    experiment = load_experiment([tmp_path / "config.yaml"])
    jobs = load_rules(experiment).load_graph("en-de").pair_jobs.jobs
    print_estimates(experiment, list(map(JobState, jobs.values())), use_slurm=False)
    output = capsys.readouterr().out
    for name, job in jobs.items():
        assert f"en-de {name} " in output
        assert job.stage not in ("train", "retranslate") or get_workload(job).pair_count > 100
