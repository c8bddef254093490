"""The size of a job's work. Each job's script unpickles it, so this module imports little."""

from typing import Any, NamedTuple

from nmtflow.pipeline.job import Job


class Workload(NamedTuple):
    """An estimate, which includes the pairs that cleaning will drop."""

    pair_count: float = 0
    byte_count: float = 0
    """Of both sides as plain text."""
    repeated_byte_count: float = 0
    """The same with the mix's repetitions: the size of an epoch."""
    is_known: bool = True
    """False if a corpus has yet to be downloaded or generated. It counts as empty."""
    model: dict[str, Any] | None = None
    """The settings of the model that the job trains or runs, if the workflow trains it."""


def get_workload(job: Job) -> Workload:
    workload: Workload = job.labels["workload"]
    return workload
