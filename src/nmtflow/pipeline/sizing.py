"""How much data each job processes, and with how large a model, before any job has run."""

from collections.abc import Iterable, Mapping

from nmtflow.config.model import ModelConfig
from nmtflow.corpus.locate import FORMATS_BY_SUFFIX, get_format_suffix
from nmtflow.corpus.size import estimate_corpus_size
from nmtflow.data.vocabulary_size import DEFAULT_WORD_COUNT, choose_subword_count
from nmtflow.pipeline.job import TRAINING_ROLES, Job
from nmtflow.pipeline.workload import Workload, get_workload

CORPUS_ROLES = ("corpus", "tokens", "R/corpus")
MODEL_ROLES = ("start", "teacher", "model", "member 0")


def estimate_workload(job: Job, jobs: Mapping[str, Job]) -> Workload:
    """`jobs` has the upstream jobs of `job`, with their workloads."""
    inputs = {role: get_workload(jobs[output.job_name]) for role, output in job.inputs.items()}
    if job.stage == "clean" or (job.stage == "drafts" and job.files):
        workload = _measure_files(job)
    elif job.stage in ("holdout", "screen"):
        workload = _sum_workloads(inputs.values())
    elif job.stage == "mix":
        workload = _estimate_mix(job, jobs)
    elif job.stage == "train":
        workload = _sum_workloads(inputs[role] for role in TRAINING_ROLES if role in inputs)
    else:
        workload = next((inputs[role] for role in CORPUS_ROLES if role in inputs), Workload())
    if job.stage == "train" and "model" in job.settings:
        return workload._replace(model=job.settings["model"])
    input_models = (inputs[role].model for role in MODEL_ROLES if role in inputs)
    return workload._replace(model=next(input_models, None))


def count_parameters(workload: Workload) -> float:
    """Return the number of weights that each target token is multiplied with, approximately."""
    model = ModelConfig(**workload.model or {})
    subword_count = choose_subword_count(workload.pair_count or 1e6)
    vocabulary_size = model.vocabulary_size or (
        DEFAULT_WORD_COUNT if model.vocabulary == "words" else subword_count
    )
    if model.architecture == "lstm":
        layer_size = 8 * model.width**2
        encoder_layer_size, decoder_layer_size = 0.75 * layer_size, layer_size
    else:
        encoder_layer_size = 4 * model.width**2 + 2 * model.width * model.feed_forward
        decoder_layer_size = encoder_layer_size + 4 * model.width**2
    return (
        model.encoder_layers * encoder_layer_size
        + model.decoder_layers * decoder_layer_size
        + model.width * vocabulary_size
    )


def _measure_files(job: Job) -> Workload:
    download = job.inputs.get("download")
    paths = sorted(download.path.glob("*-*")) if download else [f.path for f in job.files.values()]
    if not paths or not all(path.exists() for path in paths):
        return Workload(is_known=False)
    suffix_format = FORMATS_BY_SUFFIX.get(get_format_suffix(paths[0].name), "text")
    corpus_format = job.settings.get("reading", {}).get("format") or suffix_format
    size = estimate_corpus_size(paths, corpus_format)
    return Workload(size.pair_count, size.byte_count, size.byte_count)


def _sum_workloads(workloads: Iterable[Workload]) -> Workload:
    workloads = list(workloads)
    return Workload(
        sum(workload.pair_count for workload in workloads),
        sum(workload.byte_count for workload in workloads),
        sum(workload.repeated_byte_count for workload in workloads),
        all(workload.is_known for workload in workloads),
    )


def _estimate_mix(job: Job, jobs: Mapping[str, Job]) -> Workload:
    """A corpus with a `share` is counted by its weight."""
    group_suffix = "".join(job.name.partition("@")[1:])
    corpora = [
        (get_workload(jobs[f"clean.{name}{group_suffix}"]), settings["weight"])
        for name, settings in job.settings["corpora"].items()
    ]
    weighted_count = sum(weight * corpus.pair_count for corpus, weight in corpora)
    scale = (job.settings["mix"].get("size") or weighted_count) / (weighted_count or 1)
    return _sum_workloads(
        Workload(
            min(1, scale * weight) * corpus.pair_count,
            min(1, scale * weight) * corpus.byte_count,
            scale * weight * corpus.byte_count,
            corpus.is_known,
        )
        for corpus, weight in corpora
    )
