"""The workflow on a real SLURM. slurm-local.sh describes its nodes, partitions and limits."""

import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from project import JOB_PATTERN, NMTFLOW, Project, wait_until

from nmtflow.cli.scaffold import SNAKEFILE_TEMPLATE

pytestmark = pytest.mark.slurm

SCRIPT = Path(__file__).with_name("slurm-local.sh")
RUN_OPTIONS = ["--slurm", "--", "--seconds-between-status-checks", "1"]
SMALL = {"threads": 1, "memory_gb": 1, "minutes": 30}
RULES = dict.fromkeys(
    ["clean", "screen", "tokenize", "align", "encode", "train", "retranslate", "evaluate"], SMALL
)
ENDLESS_STUDENT = {"student": {"max_steps": None, "epochs": 9999, "patience": None}}
USER_RULE = """
rule count_lines:
    input: "results/en-de/scores.tsv"
    output: "line_count.txt"
    resources: mem_mb=600, runtime=30, slurm_partition="short"
    shell: 'echo "$GREETING" > {output}; wc -l < {input} >> {output}'
"""


class Cluster:
    def __init__(self, directory):
        self.directory, self.prefix = Path(directory), [SCRIPT, "exec", directory]
        self.launchers = []

    def __call__(self, *command, **options):
        return subprocess.run(
            [*self.prefix, *command], capture_output=True, text=True, check=True, **options
        ).stdout

    def start_daemons(self):
        subprocess.run([SCRIPT, "start", self.directory], check=True)

    def get_daemon(self, name):
        return psutil.Process(int((self.directory / f"{name}.pid").read_text()))

    def set_min_job_age(self, seconds):
        path = self.directory / "slurm.conf"
        path.write_text(re.sub(r"MinJobAge=\d+", f"MinJobAge={seconds}", path.read_text()))
        self("scontrol", "reconfigure")

    def list_jobs(self, project):
        """Return the jobs that the workflow submitted from `project`, the oldest first."""
        listing = self("scontrol", "--oneliner", "show", "job").splitlines()
        jobs = [dict(re.findall(r"([\w/]+)=(\S*)", line)) for line in listing]
        jobs = [job for job in jobs if job.get("WorkDir") == str(project.directory)]
        return sorted((job for job in jobs if "Comment" in job), key=lambda job: int(job["JobId"]))

    def submit_blocking_job(self, *options):
        """Occupy both nodes, and return the job ID."""
        options = ["--parsable", "--nodes=2", "--exclusive", "--output=/dev/null", *options]
        return self("sbatch", *options, "--wrap=sleep 600").strip()

    def start_workflow(self, project, *targets):
        self.launchers.append(project.start_workflow(*targets, *RUN_OPTIONS, prefix=self.prefix))
        return self.launchers[-1]

    def run_workflow(self, project, *targets, code=0):
        assert self.start_workflow(project, *targets).wait(600) == code, read_terminal(project)
        assert "Traceback" not in read_terminal(project)
        return self.list_jobs(project)


def read_terminal(project):
    return (project.directory / "terminal.log").read_text()


def write_site(project, train=(), **settings):
    settings = {"cpu_partition": "cpu", "gpu_partition": "gpu", "account": "lab"} | settings
    project.write_site(**settings, rules=RULES | {"train": SMALL | dict(train)})


def wait_for_training(project, attempt_count):
    """Wait until attempt number `attempt_count` of the student has saved a checkpoint."""

    def has_progressed():
        attempts = project.read_log("train.student").split(" started\n")[attempt_count:]
        return attempts and attempts[0].count("dev perplexity") > 1

    wait_until(has_progressed, 240)


def list_steps(project, pattern):
    return [
        int(step) for step in re.findall(rf"{pattern} (\d+)", project.read_log("train.student"))
    ]


def interrupt_workflow(cluster, launcher):
    launcher.send_signal(signal.SIGINT)
    launcher.wait(60)
    wait_until(lambda: not cluster("squeue", "--noheader"))


@pytest.fixture(scope="module")
def cluster():
    with tempfile.TemporaryDirectory() as directory:
        Path(directory).chmod(0o755)
        try:
            (cluster := Cluster(directory)).start_daemons()
            yield cluster
        finally:
            subprocess.run([SCRIPT, "stop", directory], check=True)


@pytest.fixture(scope="module")
def first_run(cluster, tmp_path_factory):
    """The launcher is itself a job, with a GPU and a CPU count that its jobs must not inherit."""
    project = Project(tmp_path_factory.mktemp("slurm")).create_files(distill={"shards": 2})
    project.update_config(pairs={"en-de": {"dev": "synthetic:dev"}})
    (project.directory / "site.yaml").write_text(
        "device: cpu\naccount: 0123456\ngpu_partition: short\ngpu_model: v100-32\n"
        'constraint: nvlink\nsetup:\n- export GREETING="it\'s set"\n'
        "rules:\n  evaluate: {threads: 1, memory_gb: 1, sbatch_args: [--qos=brief, --nice=7]}\n"
        "  screen: {shards: 2}\n"
        + "".join(
            f"  {stage}: {{threads: 1, memory_gb: 1}}\n"
            for stage in RULES.keys() - {"evaluate", "align", "screen"}
        )
    )
    snakefile = SNAKEFILE_TEMPLATE.format(pair="en-de") + USER_RULE
    (project.directory / "Snakefile").write_text(snakefile)
    command = shlex.join([*NMTFLOW, "run", "en-de", "line_count.txt", *RUN_OPTIONS])
    options = ["--nodelist=n1", "--gres=gpu:1", "--cpus-per-task=2", "--output=terminal.log"]
    cluster("sbatch", *options, f"--wrap={command}; echo status $?", cwd=project.directory)
    wait_until(lambda: not cluster("squeue", "--noheader"), 600)
    assert read_terminal(project).endswith("status 0\n"), read_terminal(project)
    return project, cluster.list_jobs(project)


@pytest.fixture
def project(cluster, first_run, tmp_path):
    project = Project(shutil.copytree(first_run[0].directory, tmp_path / "work", symlinks=True))
    (project.directory / "terminal.log").unlink()
    (project.results / "logs/train.student.log").unlink()
    write_site(project)
    yield project
    while cluster.launchers:
        cluster.launchers.pop().kill()
    cluster("scancel", "--me")


def test_site_settings_reach_sbatch_within_the_cluster_limits(first_run):
    project, jobs = first_run
    assert (project.results / "report.html").exists()
    stages = {
        match[1]: job for job in jobs if (match := re.match(r"en-de_(\w+)\.", job["JobName"]))
    }
    assert {"clean", "align", "train", "retranslate", "evaluate", "report"} <= stages.keys()
    assert "download" not in stages
    assert any(re.fullmatch(r"en-de_screen.*2-of-2", job["JobName"]) for job in jobs)
    for stage, job in stages.items():
        has_gpu = stage in ("train", "retranslate", "evaluate")
        expected = ("short", "gres:gpu:v100-32:1") if has_gpu else ("cpu", None)
        assert (job["Partition"], job.get("TresPerNode"), job["Account"]) == (*expected, "0123456")
    assert (stages["train"]["TimeLimit"], stages["train"]["NodeList"]) == ("00:20:00", "n2")
    assert (stages["evaluate"]["TimeLimit"], stages["evaluate"]["Nice"]) == ("00:15:00", "7")
    assert "rules.train.minutes is lowered to 20 minutes" in read_terminal(project)


def test_user_rule_gets_its_own_resources_and_the_setup(first_run):
    project, jobs = first_run
    # It is not checked in advance, so its time is halved once it pends on the partition's limit.
    assert [
        (job["JobState"], job["MinMemoryNode"], job["TimeLimit"])
        for job in jobs
        if job["JobName"] == "count_lines"
    ] == [("CANCELLED", "600M", "00:30:00"), ("COMPLETED", "600M", "00:15:00")]
    assert (project.directory / "line_count.txt").read_text() == "it's set\n3\n"


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"gpu_partition": "gpus"}, "gpu_partition: .* invalid partition specified: gpus"),
        ({"train": {"memory_gb": 128}}, "rules.train.memory_gb: .* configuration is not available"),
        ({"train": {"nodes": 2}, "qos": "brief"}, "rules.train.nodes: .* QOS brief is 1"),
        ({"train": {"sbatch_args": ["--exclusiv=1"]}}, "rules.train.sbatch_args. SLURM says"),
        ({"account": "lba"}, "account. SLURM says: .*Invalid account"),
        ({"qos": "urgent"}, "qos. SLURM says: .*Invalid qos"),
        ({"gres": "scratch:10"}, "gres. SLURM says: Invalid generic resource"),
    ],
)
def test_rejected_request_names_its_key_before_any_submission(cluster, project, settings, expected):
    project.update_config(teacher={"seed": 2}, text={"phrase_share": 0.06})
    write_site(project, **settings)
    assert cluster.run_workflow(project, code=1) == []
    (message,) = re.findall("site.yaml: change (.*)", read_terminal(project))
    assert re.match(expected, message)


def test_dry_run_makes_the_same_check(cluster, project):
    project.update_config(teacher={"seed": 2})
    write_site(project, gpu_partition="gpus")
    assert project.start_workflow("-n", "--slurm", prefix=cluster.prefix).wait(120) == 1
    assert "site.yaml: change gpu_partition" in read_terminal(project)


def test_stored_results_need_no_gpu(cluster, project):
    assert cluster.run_workflow(project) == []
    project.update_config(text={"phrase_share": 0.050000001})
    jobs = cluster.run_workflow(project, "en-de/teacher")
    assert [(job["JobName"][6:12], job["Partition"]) for job in jobs] == [
        ("encode", "cpu"),
        ("train.", "cpu"),
    ]
    assert project.read_log("train.teacher").count("started") == 1


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"device": "auto", "setup": "unset CUDA_VISIBLE_DEVICES"}, "cannot use the GPU"),
        ({"setup": ["true", "module load cuda"]}, "`module load cuda` failed.*command not found"),
    ],
)
def test_error_in_a_job_is_reported_and_not_retried(cluster, project, settings, expected):
    project.update_config(students={"student": {"seed": 2}})
    write_site(project, **settings)
    assert len(cluster.run_workflow(project, code=1)) == 1
    assert re.search(expected, read_terminal(project).splitlines()[-1])


def test_queued_job_shows_its_reason_and_waits_for_a_submit_limit(cluster, project):
    project.update_config(students={"student": {"seed": 2}})
    write_site(project, qos="single", train={"gpus": 2})
    first_id, second_id = cluster.submit_blocking_job(), cluster.submit_blocking_job("-q", "single")
    launcher = cluster.start_workflow(project, "en-de/student")
    wait_until(lambda: "QOSMaxSubmitJobPerUserLimit" in read_terminal(project))
    cluster("scancel", second_id)
    wait_until(lambda: "is pending (Resources)" in read_terminal(project))
    status = cluster(*NMTFLOW, "status", cwd=project.directory)
    assert re.search(r"queued +train.student +SLURM job \d+ is pending \(Resources\)", status)
    cluster("scancel", first_id)
    assert launcher.wait(300) == 0
    (job,) = cluster.list_jobs(project)
    assert (job["NumNodes"], job["TresPerNode"]) == ("1", "gres:gpu:2")


def test_training_on_two_nodes_resumes_after_pre_emption_by_cancelling(cluster, project):
    project.update_config(students=ENDLESS_STUDENT)
    write_site(project, train={"nodes": 2, "gpus": 1, "partition": "cancel"})
    launcher = cluster.start_workflow(project, "en-de/student")
    wait_for_training(project, 1)
    urgent_id = cluster.submit_blocking_job("--partition=urgent")
    wait_until(lambda: "was pre-empted" in read_terminal(project))
    cluster("scancel", urgent_id)
    wait_for_training(project, 2)
    assert "2 ranks on 2 nodes" in project.read_log("train.student")
    assert list_steps(project, "resuming at step") == list_steps(project, "checkpoint at step")
    jobs = cluster.list_jobs(project)
    assert [(job["JobState"], job["NodeList"]) for job in jobs] == [
        ("PREEMPTED", "n[1-2]"),
        ("RUNNING", "n[1-2]"),
    ]
    interrupt_workflow(cluster, launcher)


def test_training_survives_requeueing_a_dead_node_and_a_dead_controller(cluster, project):
    project.update_config(students=ENDLESS_STUDENT)
    write_site(project, train={"partition": "requeue"}, checkpoint_minutes=0.01)
    launcher = cluster.start_workflow(project, "en-de/student")
    wait_for_training(project, 1)
    urgent_id = cluster.submit_blocking_job("--partition=urgent")
    wait_until(lambda: "was requeued" in read_terminal(project))
    cluster("scancel", urgent_id)
    wait_for_training(project, 2)
    assert list_steps(project, "resuming at step") == list_steps(project, "checkpoint at step")

    node = cluster.list_jobs(project)[0]["NodeList"]
    (script,) = project.find_processes(JOB_PATTERN)
    step = next(process for process in script.parents() if process.name() == "slurmstepd")
    for process in [cluster.get_daemon(node), step, *step.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    # The controller would do this after SlurmdTimeout.
    cluster("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=test")
    wait_for_training(project, 3)
    assert cluster.list_jobs(project)[0]["NodeList"] != node
    first_step, second_step = list_steps(project, "resuming at step")
    assert second_step > first_step

    cluster.get_daemon("slurmctld").terminate()
    wait_until(lambda: "SLURM does not answer" in read_terminal(project))
    cluster.start_daemons()
    wait_until(lambda: "SLURM answers again" in read_terminal(project))
    assert read_terminal(project).count("SLURM does not answer") == 1
    (job,) = cluster.list_jobs(project)
    assert (job["JobState"], job["Restarts"], job["MinMemoryNode"]) == ("RUNNING", "2", "1000M")
    interrupt_workflow(cluster, launcher)


def test_training_survives_scancel_a_kill_and_a_lost_login(cluster, project):
    project.update_config(students={"student": ENDLESS_STUDENT["student"] | {"max_steps": 400}})
    launcher = cluster.start_workflow(project, "en-de/student")
    wait_for_training(project, 1)
    # An edit, even a broken one, must not reach the live run.
    config = project.read_config()
    (project.directory / "config.yaml").write_text("pairs: [")
    cluster("scancel", "--me")
    wait_for_training(project, 2)
    project.find_processes(JOB_PATTERN)[0].kill()
    wait_until(lambda: project.read_log("train.student").count("resuming") == 2, 300)
    (script,) = project.find_processes(JOB_PATTERN)
    script.suspend()
    launcher.kill()
    launcher.wait()
    project.write_config(config)
    launcher = cluster.start_workflow(project, "en-de/student")
    wait_until(lambda: "waiting for SLURM job" in project.read_log("train.student"))
    script.resume()
    assert launcher.wait(600) == 0
    wait_until(lambda: not cluster("squeue", "--noheader"))
    # The last job only links the result of the one that outlived its launcher.
    assert [
        (job["JobState"], job["MinMemoryNode"], job["Partition"])
        for job in cluster.list_jobs(project)
    ] == [
        ("CANCELLED", "1000M", "gpu"),
        ("FAILED", "1000M", "gpu"),
        ("COMPLETED", "2000M", "gpu"),
        ("COMPLETED", "1000M", "cpu"),
    ]
    assert "saved a checkpoint" in project.read_log("train.student")


def test_training_resumes_after_its_time_limit_and_after_a_purge(cluster, project):
    project.update_config(students=ENDLESS_STUDENT)
    launcher = cluster.start_workflow(project)
    wait_for_training(project, 1)
    # This brings the signal, which is due three minutes before the limit, forward.
    (job,) = cluster.list_jobs(project)
    cluster("scontrol", "update", f"JobId={job['JobId']}", "TimeLimit=3")
    wait_for_training(project, 2)
    assert list_steps(project, "resuming at step") == list_steps(project, "checkpoint at step")

    launcher.send_signal(signal.SIGSTOP)
    cluster.set_min_job_age(2)
    cluster("scancel", "--me")
    wait_until(lambda: not cluster.list_jobs(project))
    cluster.set_min_job_age(3600)
    launcher.send_signal(signal.SIGCONT)
    wait_for_training(project, 3)
    assert "SLURM no longer lists it" in read_terminal(project)
    interrupt_workflow(cluster, launcher)
    assert read_terminal(project).splitlines()[-1].startswith("Cancelled the SLURM jobs")
