"""A cluster's nodes, partitions and limits, as scontrol and sacctmgr report them."""

import getpass
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, Self

from nmtflow.pipeline.slurm.commands import STARTUP_ATTEMPT_COUNT, SlurmError, run_command

TRES_FIELDS = {"cpu": "threads", "mem": "memory_mb", "node": "nodes", "gres/gpu": "gpus"}
UNIT_FACTORS = {"": 1, "M": 1, "G": 1 << 10, "T": 1 << 20, "P": 1 << 30}
Limits = dict[str, int]
"""Maximum values by field of SlurmRequest."""


class Limit(NamedTuple):
    value: int
    source: str


class Node(NamedTuple):
    threads: int
    memory_mb: int
    gres: list[tuple[str, str, int]]
    """The name, the type and the count of each generic resource."""
    features: set[str]
    is_available: bool

    def count_gpus(self, model: str | None) -> int:
        return sum(
            count
            for name, gres_type, count in self.gres
            if name == "gpu" and (not model or gres_type.lower() == model.lower())
        )

    def satisfies_constraint(self, constraint: str) -> bool:
        """An expression with brackets, parentheses or counts is left to sbatch."""
        return bool(re.search(r"[\[(*]", constraint)) or any(
            self.features.issuperset(re.split("[&,]", term)) for term in constraint.split("|")
        )


class Partition(NamedTuple):
    nodes: list[Node]
    limits: Limits
    """Threads and memory are per node."""
    qos: str
    is_default: bool


class Qos(NamedTuple):
    limits: Limits
    """Threads, memory and GPUs are totals over a job's nodes, as in Association."""
    flags: list[str]


class Association(NamedTuple):
    account: str
    partition: str
    is_default: bool
    default_qos: str
    limits: Limits


@dataclass
class Cluster:
    partitions: dict[str, Partition]
    qos: dict[str, Qos]
    associations: list[Association]
    """This user's. Like `qos`, it is empty on a cluster without accounting."""

    @classmethod
    def from_slurm(cls) -> Self:
        nodes_by_partition: dict[str, list[Node]] = {}
        for record in _read_records("node"):
            node = _parse_node(record)
            for name in record.get("Partitions", "").split(","):
                nodes_by_partition.setdefault(name, []).append(node)
        partitions = {
            partition_name: _parse_partition(record, nodes_by_partition.get(partition_name, []))
            for record in _read_records("partition")
            if (partition_name := record.get("PartitionName"))
        }
        with suppress(SlurmError):
            return cls(partitions, _read_qos(), _read_associations())
        return cls(partitions, {}, [])

    def get_limits(
        self, partition_name: str, account: str | None, qos_name: str | None, node_count: int
    ) -> dict[str, Limit]:
        """Return the limits of one job, by field of SlurmRequest and per node."""
        partition = self.partitions[partition_name]
        associations = [
            association
            for association in self.associations
            if (association.account == account.lower() if account else association.is_default)
            and association.partition in ("", partition_name)
        ]
        association = max(associations, key=lambda item: item.partition, default=None)
        qos_name = (qos_name or (association.default_qos if association else "")).lower()
        flags = self.qos[qos_name].flags if qos_name in self.qos else []
        # In SLURM's order of precedence, the last that sets a limit applies.
        sources = [(f"account {association.account}", association.limits)] if association else []
        for name in [qos_name, partition.qos][:: -1 if "OverPartQOS" in flags else 1]:
            sources += [(f"QOS {name}", self.qos[name].limits)] if name in self.qos else []
        limits = {
            field: Limit(value if field in ("minutes", "nodes") else value // node_count, source)
            for source, source_limits in sources
            for field, value in source_limits.items()
        }
        overriding_flags = {"minutes": "PartitionTimeLimit", "nodes": "PartitionMaxNodes"}
        for field, value in partition.limits.items():
            if overriding_flags.get(field) not in flags:
                limit = Limit(value, f"partition {partition_name}")
                limits[field] = min(limit, limits.get(field, limit))
        return limits


def parse_minutes(duration: str) -> int | None:
    """Parse `[days-]hours:minutes:seconds`. Return None for no limit."""
    if match := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d+):\d+", duration):
        return (24 * int(match[1] or 0) + int(match[2])) * 60 + int(match[3])
    return None


def _read_records(entity: str) -> list[dict[str, str]]:
    command = ["scontrol", "--oneliner", "--all", "show", entity]
    lines = run_command(*command, attempt_count=STARTUP_ATTEMPT_COUNT).splitlines()
    return [dict(reversed(re.findall(r"(\w+)=(\S*)", line))) for line in lines]


def _parse_node(record: Mapping[str, str]) -> Node:
    gres_list = re.sub(r"\(.*?\)|:no_consume", "", record.get("Gres", ""))
    gres_matches = re.finditer(r"([^:,]+)(?::([^:,]+))?:(\d+)[KMGTP]?(?:,|$)", gres_list)
    return Node(
        int(record.get("CPUEfctv") or record.get("CPUTot", "0")),
        int(record.get("RealMemory", 0)) - int(record.get("MemSpecLimit", 0)),
        [(match[1], match[2] or "", int(match[3])) for match in gres_matches],
        set(record.get("AvailableFeatures", "").split(",")) - {"(null)"},
        not re.search(r"DOWN|DRAIN|FAIL|NOT_RESP|MAINT|RESERVED|\*", record.get("State", "")),
    )


def _parse_partition(record: Mapping[str, str], nodes: list[Node]) -> Partition:
    keys = {"nodes": "MaxNodes", "threads": "MaxCPUsPerNode", "memory_mb": "MaxMemPerNode"}
    limits = {
        field: int(record[key]) for field, key in keys.items() if record.get(key, "").isdigit()
    }
    limits |= _parse_limits(record.get("MaxTime", ""))
    return Partition(nodes, limits, record.get("QoS", ""), record.get("Default") == "YES")


def _parse_limits(max_wall: str, *tres_lists: str) -> Limits:
    """One job can exceed neither a limit per job nor one per user, so the lower applies."""
    limits: Limits = {}
    for entry in ",".join(tres_lists).split(","):
        match = re.fullmatch(r"(.+)=([\d.]+)([MGTP]?)", entry)
        if match and (field := TRES_FIELDS.get(match[1])):
            value = int(float(match[2]) * UNIT_FACTORS[match[3]])
            limits[field] = min(value, limits.get(field, value))
    return limits | ({"minutes": minutes} if (minutes := parse_minutes(max_wall)) else {})


def _read_table(*arguments: str) -> list[list[str]]:
    listing = run_command("sacctmgr", "--noheader", "--parsable2", "show", *arguments)
    return [line.split("|") for line in listing.splitlines() if "|" in line]


def _read_qos() -> dict[str, Qos]:
    rows = _read_table("qos", "format=name,flags,maxwall,maxtres,maxtresperuser")
    return {name: Qos(_parse_limits(*limits), flags.split(",")) for name, flags, *limits in rows}


def _read_associations() -> list[Association]:
    config = run_command("scontrol", "show", "config", attempt_count=STARTUP_ATTEMPT_COUNT)
    clusters = re.findall(r"^ClusterName\s*= (\S+)", config, re.MULTILINE)
    columns = "format=cluster,account,partition,defaultaccount,defaultqos,qos,maxwall,maxtres"
    rows = _read_table("user", f"name={getpass.getuser()}", "withassoc", columns)
    return [
        Association(
            account,
            partition,
            account == default_account,
            default_qos or ("normal" if "," in qos_names else qos_names),
            _parse_limits(*limits),
        )
        for cluster, account, partition, default_account, default_qos, qos_names, *limits in rows
        if cluster in clusters
    ]
