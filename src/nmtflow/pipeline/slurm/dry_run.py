"""Check the jobs of a dry run against the cluster, without Snakemake's scheduler."""

import logging
from collections.abc import Iterable

from nmtflow.config.site import SiteConfig
from nmtflow.pipeline.attempts import RetryState
from nmtflow.pipeline.job import Job
from nmtflow.pipeline.resources import get_resource_values, select_resources
from nmtflow.pipeline.slurm.cluster import Cluster
from nmtflow.pipeline.slurm.commands import SlurmError
from nmtflow.pipeline.slurm.request import SlurmRequest
from nmtflow.pipeline.slurm.request_check import RequestChecker

logger = logging.getLogger(__name__)


def check_planned_jobs(site: SiteConfig, jobs: Iterable[Job]) -> None:
    """Raise UserError if the cluster would reject one of `jobs`."""
    try:
        cluster = Cluster.from_slurm()
    except SlurmError as error:
        logger.warning("The requests were not checked against a cluster: %s", error.slurm_message)
        return
    requests = []
    for job in jobs:
        values = get_resource_values(site, select_resources(site, job, False), RetryState())
        requests.append(SlurmRequest.from_resources(job.stage, values["threads"], values))
    RequestChecker(site, cluster).check_requests(requests)
