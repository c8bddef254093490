"""Requests against a described cluster. tests/workflow/test_slurm.py uses a real one."""

from types import SimpleNamespace

import pytest

from nmtflow.config.site import SiteConfig
from nmtflow.pipeline.attempts import RetryState
from nmtflow.pipeline.resources import get_resource_values
from nmtflow.pipeline.slurm import cluster, request_check
from nmtflow.pipeline.slurm.commands import SlurmError
from nmtflow.pipeline.slurm.request import SlurmRequest
from nmtflow.utils.errors import UserError

OUTPUTS = {
    "show node": """\
NodeName=c1 CPUTot=4 RealMemory=17000 MemSpecLimit=1000 Gres=(null) AvailableFeatures=(null) State=IDLE Partitions=cpu
NodeName=g1 CPUEfctv=62 CPUTot=64 RealMemory=500000 Gres=gpu:a100:4(S:0,1),lscratch:800G AvailableFeatures=a100,ib State=MIXED Partitions=gpu,long
NodeName=g2 CPUEfctv=62 CPUTot=64 RealMemory=500000 Gres=gpu:a100:4(S:0-1),lscratch:800G AvailableFeatures=a100,ib State=IDLE+DRAIN Partitions=gpu Reason=set RealMemory=1
NodeName=g3 CPUTot=16 RealMemory=24000 Gres=gpu:v100-32:2 AvailableFeatures=v100 State=IDLE Partitions=gpu
""",
    "show partition": """\
PartitionName=cpu Default=YES QoS=N/A MaxNodes=1 MaxTime=02:00:00
PartitionName=gpu Default=NO QoS=shared MaxNodes=UNLIMITED MaxTime=1-00:00:00
PartitionName=long Default=NO QoS=N/A MaxNodes=UNLIMITED MaxTime=UNLIMITED
""",
    "show config": "ClusterName             = main\n",
    "show qos": "normal||||\nshared|||gres/gpu=8,mem=1.50T|gres/gpu=6\nbrief||00:30:00||\nweek|PartitionTimeLimit|7-00:00:00||\n",
    "show user": "main|lab||lab||normal,brief|10-00:00:00|\nmain|class||lab|brief|brief||\nother|lab||lab|||00:01:00|\n",
}


@pytest.fixture(autouse=True)
def sbatch(monkeypatch):
    sbatch = SimpleNamespace(rejection="")

    def run_command(*command, **_):
        if command[0] != "sbatch":
            return next(output for key, output in OUTPUTS.items() if key in " ".join(command))
        if sbatch.rejection:
            raise SlurmError(sbatch.rejection)
        return ""

    for module in (cluster, request_check):
        monkeypatch.setattr(module, "run_command", run_command)
    return sbatch


def build_request(rule=None, stage="train", memory_factor=1, **settings):
    site = SiteConfig(**{"gpu_partition": "gpu", "rules": {stage: rule or {}}} | settings)
    retry_state = RetryState(memory_factor=memory_factor)
    values = get_resource_values(site, site.get_resources(stage), retry_state)
    checker = request_check.RequestChecker(site, cluster.Cluster.from_slurm())
    return checker, SlurmRequest.from_resources(stage, values["threads"], values)


def get_options(*arguments, **settings):
    checker, request = build_request(*arguments, **settings)
    checker.check_requests([request])
    return checker.fit_request(request).format_options()


def test_every_setting_reaches_sbatch():
    rule = {"nodes": 2, "gpus": 3, "minutes": 60, "sbatch_args": ["--mail-user=a b; $(c)"]}
    settings = {"account": "lab", "qos": "normal", "constraint": "a100&ib"}
    assert get_options(rule, gres="gpu:a100,lscratch:100", **settings) == [
        "--account=lab", "--partition=gpu", "--qos=normal", "--constraint=a100&ib", "--nodes=2",
        "--ntasks-per-node=1", "--cpus-per-task=8", "--mem=32000", "--time=60",
        "--gres=gpu:a100:3,lscratch:100", "--signal=TERM@180", "--mail-user=a b; $(c)",
    ]  # fmt: skip


def test_cpu_job_omits_the_features_and_gres_that_its_partition_lacks():
    assert get_options(stage="mix", constraint="a100", gres="lscratch:100") == [
        "--nodes=1", "--ntasks-per-node=1", "--cpus-per-task=1", "--mem=4000", "--time=120",
    ]  # fmt: skip


def test_sbatch_args_replace_the_memory_and_the_qos():
    options = get_options(
        {"sbatch_args": ["-q", "brief"]}, qos="normal", sbatch_args="--mem-per-cpu=2G"
    )
    assert [option for option in options if option.startswith(("--mem", "--qos", "--time"))] == [
        "--qos=brief", "--time=30", "--mem-per-cpu=2G",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("rule", "settings", "expected"),
    [
        ({"minutes": 9999}, {}, "--time=1440"),
        ({"minutes": 9999}, {"qos": "week"}, "--time=9999"),
        ({"minutes": 99999, "partition": "long"}, {}, "--time=14400"),
        ({"minutes": 9999, "partition": "gpu,long"}, {}, "--time=9999"),
        ({}, {"account": "class"}, "--time=30"),
        ({}, {"gpu_model": "v100-32"}, "--mem=24000"),
        ({}, {"constraint": "v100|none"}, "--mem=24000"),
        ({"memory_gb": 300}, {"memory_factor": 2}, "--mem=500000"),
        ({"gpus": 0}, {}, "--cpus-per-task=4"),
        ({"gpus": 0}, {}, "--mem=16000"),
    ],
)
def test_request_is_lowered_to_the_limit_that_applies(rule, settings, expected):
    assert expected in get_options(rule, **settings)


@pytest.mark.parametrize(
    ("rule", "settings", "expected"),
    [
        ({"partition": "lnog"}, {}, "rules.train.partition: there is no partition lnog"),
        ({}, {"gpu_partition": None}, "gpu_partition: partition cpu has no GPUs"),
        ({}, {"gres": "gpu:h100"}, "gres: partition gpu has no h100 GPUs, only a100, v100-32"),
        ({}, {"constraint": "a100&v100"}, "constraint: no suitable node"),
        ({"sbatch_args": ["-C", "x"]}, {}, "rules.train.sbatch_args: no suitable node"),
        ({"gpus": 5}, {}, "rules.train.gpus: the job requests 5 GPUs"),
        ({"gpus": 4, "nodes": 2}, {}, "rules.train.gpus: .* QOS shared is 3"),
        ({"nodes": 4}, {}, "rules.train.nodes"),
        ({"threads": 64}, {}, "rules.train.threads: .* is 62"),
        ({"memory_gb": 600}, {}, "rules.train.memory_gb"),
    ],
)
def test_impossible_request_names_its_key(sbatch, rule, settings, expected):
    sbatch.rejection = "Requested node configuration is not available"
    checker, request = build_request(rule, **settings)
    with pytest.raises(UserError, match=f"^site.yaml: change {expected}.*\nNo job was submitted"):
        checker.check_requests([request, request])


def test_job_that_a_submit_filter_moves_to_a_gpu_partition_is_accepted():
    assert "--gres=gpu:1" in get_options(gpu_partition=None)


def test_drained_nodes_and_a_full_queue_are_not_errors(sbatch):
    sbatch.rejection = "allocation failure: Requested node configuration is not available"
    assert "--nodes=2" in get_options({"nodes": 2}, gpu_model="a100")
    checker, request = build_request(gpu_model="v100-32")
    with pytest.raises(UserError, match=sbatch.rejection):
        checker.check_requests([request])
    sbatch.rejection = "QOSMaxSubmitJobPerUserLimit; Job violates accounting/QOS policy"
    assert "--nodes=1" in get_options()
