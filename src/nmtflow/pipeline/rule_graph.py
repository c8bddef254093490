"""Evaluate the rules' input and params functions for one language pair.

A job's output paths contain its fingerprint: a digest of its settings, of the content of the user's
files, and of its upstream jobs' fingerprints. `get_output` computes it from the producing rule, so
the rules stay the only description of the data flow.
"""

import os
import re
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Self

from nmtflow.config.site import SiteConfig
from nmtflow.corpus.text_file import wrap_read_errors
from nmtflow.pipeline.data_catalog import DataCatalog
from nmtflow.pipeline.job import RESULT_DIRECTORY_OUTPUT, Job, JobOutput, Publication, UserFile
from nmtflow.pipeline.model_catalog import ModelCatalog
from nmtflow.pipeline.sharding import SHARD_OUTPUT, create_shard_jobs
from nmtflow.pipeline.sizing import estimate_workload
from nmtflow.stage_cache.digests import hash_json
from nmtflow.stage_cache.store import Store

PATTERN_SYNTAX = re.compile(r"[{}]|<\w+>")
"""Snakemake reads these as wildcards and path variables, and has no way to escape them."""
PREDECESSOR_INPUT = "predecessor"
Source = JobOutput | UserFile


class RuleInput(list[str]):
    """An input function's result: the paths for Snakemake, and their sources by cache key role.

    The role "" stands for the name of the rule's input.
    """

    def __init__(self, paths: Iterable[str], sources: dict[str, Source], member: str = "") -> None:
        super().__init__(paths)
        self.sources, self.member = sources, member

    @classmethod
    def from_roles(cls, inputs: Mapping[str, Self]) -> Self:
        paths = (path for rule_input in inputs.values() for path in rule_input)
        return cls(paths, {role: rule_input.sources[""] for role, rule_input in inputs.items()})

    @classmethod
    def from_sequence(cls, role: str, inputs: Iterable[Self], start: int = 0) -> Self:
        return cls.from_roles({f"{role} {n}": item for n, item in enumerate(inputs, start)})


@dataclass
class PairJobs:
    """The evaluated rules of one pair. Cluster jobs read a pickled copy."""

    data: DataCatalog
    catalog: ModelCatalog
    site: SiteConfig = field(default_factory=SiteConfig)
    jobs: dict[str, Job] = field(default_factory=dict)
    """By name, in topological order."""
    publications: dict[str, Publication] = field(default_factory=dict)
    """By path."""
    files: dict[Path, UserFile] = field(default_factory=dict)
    jobs_by_fingerprint: dict[str, Job] = field(default_factory=dict)

    def add_job(self, job: Job, is_shardable: bool) -> Job:
        """Add `job` with its workload, after its shards if it needs any, and return it."""
        job = replace(job, labels=job.labels | {"workload": estimate_workload(job, self.jobs)})
        shard_jobs = create_shard_jobs(job, self.site) if is_shardable else []
        job = replace(job, shard_jobs=job.shard_jobs + [shard.name for shard in shard_jobs])
        for new_job in [*shard_jobs, job]:
            self.jobs[new_job.name] = self.jobs_by_fingerprint[new_job.directory.name] = new_job
        return job

    def list_publications(self, target: str) -> list[Publication]:
        """Return what the target `<pair>` or `<pair>/<model>` stands for.

        A model that is a command has no directory, so its target is its translations.
        """
        if not (name := target.partition("/")[2]):
            return list(self.publications.values())
        if not self.catalog.models[name].command:
            return [self.publications[f"models/{name}"]]
        prefix = f"translations/{name}/"
        return [item for path, item in self.publications.items() if path.startswith(prefix)]

    def list_ancestors(self, job_names: Iterable[str]) -> list[Job]:
        """Return the named jobs and all their upstream jobs, in topological order."""
        required_names = set(job_names)
        for job in reversed(self.jobs.values()):
            if job.name in required_names:
                required_names.update(job.upstream_jobs)
        return [job for job in self.jobs.values() if job.name in required_names]


class RuleGraph:
    """`workflow` and `ancient` are the Snakefile's globals of those names."""

    def __init__(
        self, pair_jobs: PairJobs, store: Store, workflow: Any, ancient: Callable[[str], str]
    ) -> None:
        self.pair_jobs, self.store = pair_jobs, store
        self.data, self.catalog = pair_jobs.data, pair_jobs.catalog
        self._workflow, self._ancient = workflow, ancient
        self.stale_paths: set[str] = set()

    def get_output(
        self, rule_proxy: Any, output_name: str, wildcards: Mapping[str, str], member: str = ""
    ) -> RuleInput:
        """Return an output of the rule's job for the current config, or a `member` inside it."""
        pattern = str(getattr(rule_proxy.output, output_name))
        wildcards = {"pair": self.data.pair, **wildcards}
        parent, _, entry = pattern.format(fingerprint="", **wildcards).rpartition("//")
        stage, subject = parent.split("/")[-2:]
        job = self.pair_jobs.jobs.get(f"{stage}.{subject}")
        job = job or self._evaluate_job(rule_proxy.rule, wildcards, Path(parent))
        return self.declare_output(job, entry, member)

    def declare_output(self, job: Job, entry: str, member: str = "") -> RuleInput:
        path = job.directory / entry
        declared_path = str(path) if job.is_volatile else self._ignore_mtime(path)
        if entry == RESULT_DIRECTORY_OUTPUT:
            return RuleInput([declared_path], {"": JobOutput(job.name, member, path / member)})
        return RuleInput([declared_path], {"": JobOutput(job.name, entry, path)}, member)

    def declare_inputs(self, job: Job) -> list[str]:
        """Return the paths of `job`'s inputs, for a rule without input functions of its own."""
        paths = [path for file in job.files.values() for path in self.get_file(file.path)]
        for output in job.inputs.values():
            producer = self.pair_jobs.jobs[output.job_name]
            paths += self.declare_output(
                producer, output.path.relative_to(producer.directory).parts[0]
            )
        return paths

    def declare_shards(self, job: Job) -> list[str]:
        shard_jobs = map(self.pair_jobs.jobs.__getitem__, job.shard_jobs)
        return [path for shard in shard_jobs for path in self.declare_output(shard, SHARD_OUTPUT)]

    def get_file(self, path: Path) -> RuleInput:
        """Return a file or directory of the user's, which counts by its content."""
        path = path.absolute()
        declared_path = shorten_path(path)
        producers = self._find_producers(declared_path)
        is_generated = bool(producers) and not any(map(is_nmtflow_rule, producers))
        if path not in self.pair_jobs.files:
            with wrap_read_errors(path):
                is_pending = is_generated and not path.exists()
                digest = None if is_pending else self.store.digests.hash_path(path)
            self.pair_jobs.files[path] = UserFile(path, digest, is_generated)
        sources: dict[str, Source] = {"": self.pair_jobs.files[path]}
        if is_generated:
            return RuleInput([declared_path], sources)
        # Snakemake would rebuild a published file, and fails a job whose input has a future mtime.
        is_hidden = (
            producers
            or PATTERN_SYNTAX.search(declared_path)
            or not path.exists()
            or path.stat().st_mtime > time.time()
        )
        return RuleInput([] if is_hidden else [self._ancient(declared_path)], sources)

    def can_generate(self, path: Path) -> bool:
        """Return whether a rule of the user's has `path` as an output."""
        return any(not is_nmtflow_rule(rule) for rule in self._find_producers(shorten_path(path)))

    def add_publications(self, rule_proxy: Any, wildcards: Mapping[str, str]) -> list[str]:
        """Return a publish rule's outputs. Each is a copy of the input of the same name."""
        rule, paths = self._get_rule(rule_proxy.rule), []
        for name, pattern in rule_proxy.output.items():
            paths.append(str(pattern).format(**wildcards))
            path = os.path.relpath(paths[-1], self.store.pair_directory)
            rule_input = self._evaluate_input(rule, name, wildcards)
            source = rule_input.sources[""]
            assert isinstance(source, JobOutput)
            self.pair_jobs.publications[path] = Publication(path, source, rule_input.member)
        return paths

    def list_upstream_results(self, rule_input: RuleInput) -> list[str]:
        """Return the published paths of the jobs upstream of the one that writes `rule_input`."""
        source = rule_input.sources[""]
        assert isinstance(source, JobOutput)
        ancestors = self.pair_jobs.list_ancestors(
            self.pair_jobs.jobs[source.job_name].upstream_jobs
        )
        job_names = {job.name for job in ancestors}
        return [
            self._ignore_mtime(self.store.pair_directory / path)
            for path, publication in self.pair_jobs.publications.items()
            if publication.output.job_name in job_names
        ]

    def _evaluate_job(self, rule: Any, wildcards: Mapping[str, str], parent: Path) -> Job:
        rule, jobs = self._get_rule(rule), self.pair_jobs.jobs
        inputs, files, shard_jobs = {}, {}, []
        for input_name, _ in rule.input.items():
            for role, source in self._evaluate_input(rule, input_name, wildcards).sources.items():
                if isinstance(source, UserFile):
                    files[role or input_name] = source
                elif jobs[source.job_name].shard:
                    shard_jobs.append(source.job_name)
                else:
                    inputs[role or input_name] = source
        params = {name: rule.params.get(name, {}) for name in ("settings", "labels")}
        settings, labels = (
            value(SimpleNamespace(**wildcards)) if callable(value) else value
            for value in params.values()
        )
        name, settings = ".".join(parent.parts[-2:]), {"pair": self.data.pair} | settings
        fingerprint = hash_json(
            [
                name,
                settings,
                {role: output.path.parts[-4:] for role, output in inputs.items()},
                {role: file.is_generated or file.digest for role, file in files.items()},
            ]
        )[:12]
        is_volatile = any(file.is_generated for file in files.values()) or any(
            jobs[output.job_name].is_volatile for output in inputs.values()
        )
        outputs = {str(output).rpartition("/")[2]: output.is_directory for output in rule.output}
        job = Job(
            name,
            rule.name,
            parent / fingerprint,
            settings,
            inputs,
            files,
            outputs,
            labels,
            shard_jobs,
            is_volatile,
        )
        return self.pair_jobs.add_job(job, is_shardable=SHARD_OUTPUT in dict(rule.input.items()))

    def _evaluate_input(self, rule: Any, name: str, wildcards: Mapping[str, str]) -> RuleInput:
        value = [] if name in (PREDECESSOR_INPUT, SHARD_OUTPUT) else rule.input[name]
        if callable(value):
            value, _ = rule.apply_input_function(value, wildcards, raw_exceptions=True)
        if isinstance(value, str):
            return self.get_file(Path(str(value).format(**wildcards)))
        return value if isinstance(value, RuleInput) else RuleInput([], {})

    def _ignore_mtime(self, path: Path) -> str:
        """Digests decide what is stale. Only a stale path makes its consumers run."""
        return str(path) if str(path) in self.stale_paths else self._ancient(str(path))

    def _get_rule(self, rule: Any) -> Any:
        """`use rule … with` replaces a rule in the workflow, but not always in `rules`."""
        return self._workflow.get_rule(rule.name) if self._workflow.is_rule(rule.name) else rule

    def _find_producers(self, path: str) -> list[Any]:
        return [rule for rule in self._workflow.rules if rule.is_producer(path)]


def is_nmtflow_rule(rule: Any) -> bool:
    return "request" in rule.params.keys() and "RUN" in rule.module_globals  # noqa: SIM118


def shorten_path(path: Path) -> str:
    """Return an absolute path as a user's rule writes it: relative inside the work directory."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
