"""Fit a request to the cluster's limits, or name the site.yaml key that the cluster rejects.

`sbatch --test-only` alone is not enough: it accepts a job that would pend for ever on a limit of
its partition or QOS, and rejects one whose nodes are only drained.
"""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

from nmtflow.config.site import ResourcesConfig, SiteConfig, StageName
from nmtflow.pipeline.slurm.cluster import Cluster, Limit, Node
from nmtflow.pipeline.slurm.commands import (
    STARTUP_ATTEMPT_COUNT,
    SlurmConnectionError,
    SlurmError,
    run_command,
)
from nmtflow.pipeline.slurm.request import SlurmRequest
from nmtflow.utils.errors import UserError

logger = logging.getLogger(__name__)

TEMPORARY_REJECTION_PATTERN = re.compile(r"(Max|Grp)Submit|partition not available|nodes are busy")
FIELD_PATTERNS = {
    "sbatch_args": r"option|arguments not|reservation|license|node name",
    "minutes": r"Wall|time limit (is|spec)|TimeLimit",
    "memory_mb": r"Mem(ory)?(Per|Limit)|[Mm]emory",
    "gpus": r"GRES",
    "threads": r"Cpu|CPU|processors",
    "nodes": r"Node(Per|Limit)|[Nn]ode count",
    "account": r"(?i)account(?!ing)",
    "qos": r"(?i)qos",
    "partition": r"[Pp]artition",
    "constraint": r"feature|Constraint",
    "gres": r"gres",
}
"""The field that a message or a pending reason of SLURM is about. The first match applies."""
UNITS = {
    "minutes": "minutes",
    "memory_mb": "MB",
    "threads": "CPUs",
    "gpus": "GPUs",
    "nodes": "nodes",
}


class RequestError(UserError):
    def __init__(self, site_key: str, cause: str, slurm_message: str) -> None:
        self.site_key = site_key
        message = f"site.yaml: change {site_key}" + f": {cause}" * bool(cause) + "."
        super().__init__(message + f" SLURM says: {slurm_message}." * bool(slurm_message))


class _LimitError(Exception):
    """The arguments are the field of SlurmRequest to change and the cause."""


class RequestChecker:
    def __init__(self, site: SiteConfig, cluster: Cluster) -> None:
        self._site, self._cluster = site, cluster
        self._rejections: dict[SlurmRequest, str] = {}
        self._reported_limits: set[tuple[str, str]] = set()

    def check_requests(self, requests: Sequence[SlurmRequest]) -> None:
        """Raise UserError with a line for each site.yaml key to change, or log what is lowered."""
        messages: dict[str, str] = {}
        for request in requests:
            try:
                self._check_request(request)
            except RequestError as error:
                messages.setdefault(error.site_key, str(error))
        if messages:
            raise UserError("\n".join([*sorted(messages.values()), "No job was submitted."]))
        for request in requests:
            self.fit_request(request)

    def _check_request(self, request: SlurmRequest) -> None:
        """Raise RequestError unless the cluster accepts `request` once it is fitted."""
        request, nodes, _ = self._fit_to_best_partition(request)
        message = self._read_rejection(request)
        is_inconclusive = "node configuration" in message or "Required node" in message
        if is_inconclusive and not all(node.is_available for node in nodes):
            return
        if message and not TEMPORARY_REJECTION_PATTERN.search(message):
            raise self.create_error(request, message)

    def fit_request(self, request: SlurmRequest) -> SlurmRequest:
        """Lower the time, and the threads and memory that the user did not set, to the limits."""
        request, _, limits = self._fit_to_best_partition(request)
        for field, (value, source) in limits.items():
            if (request.stage, field) not in self._reported_limits:
                self._reported_limits.add((request.stage, field))
                key = self._get_site_key(request, field)
                logger.warning(
                    f"{key} is lowered to {value} {UNITS[field]}, the limit of {source}."
                )
        return request

    def create_error(self, request: SlurmRequest, message: str) -> RequestError:
        """`message` is an error of sbatch or a pending reason."""
        fields = (field for field, pattern in FIELD_PATTERNS.items() if re.search(pattern, message))
        field = next(fields, "sbatch_args" if request.sbatch_args else "")
        return RequestError(self._get_site_key(request, field), "", message)

    def _get_site_key(self, request: SlurmRequest, field: str) -> str:
        rule_key = f"rules.{request.stage}"
        if field == "sbatch_args" or field in request.overridden_fields:
            return f"{rule_key}." * bool(self._get_overrides(request).sbatch_args) + "sbatch_args"
        if field == "partition" and not self._get_overrides(request).partition:
            return "gpu_partition" if request.gpus else "cpu_partition"
        if field == "gpu_model" and not self._site.gpu_model:
            return "gres"
        if field in ("account", "qos", "constraint", "gres", "gpu_model"):
            return field
        return f"{rule_key}.{field.replace('_mb', '_gb')}".removesuffix(".")

    def _fit_to_best_partition(
        self, request: SlurmRequest
    ) -> tuple[SlurmRequest, list[Node], dict[str, Limit]]:
        """Return the fitted request, the nodes that can run it, and the limits that lowered it."""
        partitions = self._cluster.partitions
        default_names = [name for name, partition in partitions.items() if partition.is_default]
        results, errors = [], []
        for name in request.partition.split(",") if request.partition else default_names:
            try:
                results.append(self._fit_to_partition(request, name))
            except _LimitError as error:
                errors.append(error.args)
        if results:
            return min(results, key=lambda result: (len(result[2]), -result[0].minutes))
        if not errors:
            return request, [], {}
        (field, cause), message = errors[0], self._read_rejection(request)
        # A site's submit filter may move the job to a partition that has what it needs.
        if not message and field in ("partition", "gpu_model", "constraint"):
            return request, [], {}
        raise RequestError(self._get_site_key(request, field), cause, message)

    def _fit_to_partition(
        self, request: SlurmRequest, name: str
    ) -> tuple[SlurmRequest, list[Node], dict[str, Limit]]:
        if name not in self._cluster.partitions:
            names = ", ".join(self._cluster.partitions)
            raise _LimitError("partition", f"there is no partition {name}, only {names}")
        request, nodes = self._select_nodes(request, name)
        limits = self._cluster.get_limits(name, request.account, request.qos, request.nodes)
        applied_limits = {}
        for field in ("nodes", "gpus", "memory_mb", "threads", "minutes"):
            candidates = [limits[field]] if field in limits else []
            if field == "nodes":
                candidates.append(Limit(len(nodes), f"the suitable nodes in partition {name}"))
            elif field != "minutes":
                sizes = sorted((_get_size(node, request, field) for node in nodes), reverse=True)
                candidates.append(Limit(sizes[request.nodes - 1], f"the nodes in partition {name}"))
            if candidates and (getattr(request, field) or 0) > (limit := min(candidates)).value:
                self._check_lowering(request, field, limit)
                changes: dict[str, Any] = {field: limit.value}
                request, applied_limits[field] = replace(request, **changes), limit
            if field not in ("nodes", "minutes"):
                size = getattr(request, field) or 0
                nodes = [node for node in nodes if _get_size(node, request, field) >= size]
        return request, nodes, applied_limits

    def _select_nodes(self, request: SlurmRequest, name: str) -> tuple[SlurmRequest, list[Node]]:
        """The site's `constraint` and `gres` apply to a CPU job only if its partition has them."""
        nodes = self._cluster.partitions[name].nodes
        if request.gpus and not any(node.count_gpus(None) for node in nodes):
            raise _LimitError("partition", f"partition {name} has no GPUs")
        if request.gpus:
            models = {
                gres[1] or "untyped" for node in nodes for gres in node.gres if gres[0] == "gpu"
            }
            if not (nodes := [node for node in nodes if node.count_gpus(request.gpu_model)]):
                model_names = _format_names(models)
                cause = f"partition {name} has no {request.gpu_model} GPUs, only {model_names}"
                raise _LimitError("gpu_model", cause)
        if constraint := request.constraint:
            if matching_nodes := [node for node in nodes if node.satisfies_constraint(constraint)]:
                nodes = matching_nodes
            elif request.gpus or "constraint" in request.overridden_fields:
                features = _format_names({feature for node in nodes for feature in node.features})
                cause = f"no suitable node in partition {name} has {constraint}, only {features}"
                raise _LimitError("constraint", cause)
            else:
                request = replace(request, constraint=None)
        if not request.gpus and "gres" not in request.overridden_fields:
            names = {gres[0] for node in nodes for gres in node.gres}
            available_gres = (gres for gres in request.gres if gres.partition(":")[0] in names)
            request = replace(request, gres=tuple(available_gres))
        return request, nodes

    def _check_lowering(self, request: SlurmRequest, field: str, limit: Limit) -> None:
        """Raise _LimitError unless `field` may be lowered to `limit`."""
        overrides, value = self._get_overrides(request), getattr(request, field)
        if field == "memory_mb":
            # The value may be a multiple of the user's, after the job ran out of memory.
            value = round(1000 * overrides.memory_gb) * ("memory_gb" in overrides.model_fields_set)
        elif field == "minutes" or (field == "threads" and field not in overrides.model_fields_set):
            value = 0
        if value > limit.value or not limit.value:
            raise _LimitError(
                field,
                f"the job requests {value or getattr(request, field)} {UNITS[field]}, "
                f"but the limit of {limit.source} is {limit.value}",
            )

    def _get_overrides(self, request: SlurmRequest) -> ResourcesConfig:
        return self._site.rules.get(cast(StageName, request.stage), ResourcesConfig())

    def _read_rejection(self, request: SlurmRequest) -> str:
        """Return SLURM's message, or "" if it accepts `request`. Nothing is submitted."""
        if request not in self._rejections:
            options = ["--test-only", *request.format_options(), "--wrap=true"]
            try:
                run_command("sbatch", *options, attempt_count=STARTUP_ATTEMPT_COUNT)
                self._rejections[request] = ""
            except SlurmConnectionError:
                raise
            except SlurmError as error:
                self._rejections[request] = str(error)
        return self._rejections[request]


def _get_size(node: Node, request: SlurmRequest, field: str) -> int:
    return node.count_gpus(request.gpu_model) if field == "gpus" else int(getattr(node, field))


def _format_names(names: set[str]) -> str:
    return ", ".join(sorted(names)) or "none"
