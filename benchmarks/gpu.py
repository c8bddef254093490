"""Time training and re-translation on a GPU against the peers; write benchmarks/out/gpu.tsv.

Without job names, it also runs the CUDA tests.

Eole and OpenNMT-py are installed on first use (peers.py). To use existing installations, set
NMTFLOW_PEERS to a directory with eole/bin/eole, opennmt/bin/onmt_train, eole/ready and
opennmt/ready. CTranslate2 is imported from this environment and needs libcublas.so.12.
"""

import argparse
import resource
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import gpu_decoding
import gpu_training
import pandas as pd
from gpu_workspace import Workspace

from nmtflow.utils.files import read_json, write_json

DEFAULT_JOBS = {
    "train-transformer": gpu_training.compare_transformer_training,
    "retranslate-beam5": partial(gpu_decoding.compare_retranslation, beam=5),
    "retranslate-greedy": partial(gpu_decoding.compare_retranslation, beam=1),
    "train-lstm": gpu_training.compare_lstm_training,
}
OPTIONAL_JOBS = {
    "student": gpu_training.train_student,
    "eole-bleu": gpu_training.compare_eole_bleu,
    "eole-compile": gpu_training.compare_compiled_eole,
}
JOBS = DEFAULT_JOBS | OPTIONAL_JOBS
COLUMNS = ["job", "measure", "nmtflow", "peer", "peer_figure", "ratio", "card"]


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    jobs_help = f"by default {', '.join(DEFAULT_JOBS)}; on request {', '.join(OPTIONAL_JOBS)}"
    parser.add_argument("jobs", nargs="*", help=jobs_help)
    parser.add_argument("--data", type=Path, required=True, help="contains europarl/")
    parser.add_argument("--work", type=Path, required=True, help="results in it are reused")
    parser.add_argument(
        "--device", choices=["cuda", "cpu"], default="cuda", help="cpu tests the jobs at tiny sizes"
    )
    parser.add_argument(
        "--repeat", action="store_true", help="time nmtflow again; the peers' results are reused"
    )
    arguments = parser.parse_args()
    if unknown_jobs := set(arguments.jobs) - set(JOBS):
        parser.error(f"unknown job {min(unknown_jobs)}; the jobs are {', '.join(JOBS)}")
    if not (arguments.data / "europarl").is_dir():
        parser.error(f"--data {arguments.data} has no europarl directory")
    return arguments


def get_gpu_name(device):
    if device == "cpu":
        return "CPU"
    command = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    try:
        return subprocess.check_output(command, text=True).splitlines()[0]
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"--device cuda needs an NVIDIA GPU, but nvidia-smi failed: {error}")


def format_value(value):
    return "" if value is None else f"{value:.{0 if value >= 1000 else 2}f}"


def run_tests(workspace):
    tests_directory = Path(__file__).resolve().parents[1] / "tests"
    command = [sys.executable, "-m", "pytest", "-q", "-n", "4", "--tb=short"]
    command += [tests_directory / "backends/cuda", tests_directory / "training/test_checkpoints.py"]
    with workspace.record_failure("tests"):
        print("tests:", workspace.run_command("tests", command, timeout=300)[-1][1], end="")


def run_job(workspace, job, gpu_name):
    """Print each row as `job` yields it, and store the rows in the work directory."""
    rows, start_time = [], time.monotonic()
    with workspace.record_failure(job):
        for metric, value, peer, peer_value in JOBS[job](workspace):
            ratio = value / peer_value if value is not None and peer_value else None
            value, peer_value, ratio = map(format_value, (value, peer_value, ratio))
            comparison = f"; {peer} {peer_value}; ratio {ratio}" if peer else ""
            print(f"{job}: {metric}: nmtflow {value}{comparison}")
            rows.append([job, metric, value, peer, peer_value, ratio, gpu_name])
    write_json(workspace.directory / "rows" / f"{job}.json", rows)
    print(f"{job}: took {time.monotonic() - start_time:.0f} s")


def write_table(workspace):
    """Print and write the rows of every job that has run in the work directory."""
    paths = (workspace.directory / "rows" / f"{job}.json" for job in JOBS)
    rows = [row for path in paths if path.exists() for row in read_json(path)]
    table = pd.DataFrame(rows, columns=COLUMNS)
    output_path = Path(__file__).parent / "out" / "gpu.tsv"
    output_path.parent.mkdir(exist_ok=True)
    table.to_csv(output_path, sep="\t", index=False)
    print(f"\n{table.to_string(index=False)}")


def main():
    arguments = parse_arguments()
    sys.stdout.reconfigure(line_buffering=True)
    # SystemExit lets run_command kill the process group of a running command.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Received SIGTERM."))
    # Eole's data workers hold a file descriptor for each prefetched tensor.
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    gpu_name, jobs = get_gpu_name(arguments.device), arguments.jobs or DEFAULT_JOBS
    workspace = Workspace(arguments.data, arguments.work, arguments.device, arguments.repeat)
    with workspace.record_failure("preparation"):
        # The tests use the GPU while the data is prepared on the CPU.
        with gpu_decoding.precompile_ctranslate2(workspace), ThreadPoolExecutor() as pool:
            if not arguments.jobs:
                pool.submit(run_tests, workspace)
            workspace.prepare_data()
        for job in jobs:
            run_job(workspace, job, gpu_name)
        write_table(workspace)
    if workspace.failures:
        sys.exit(f"Failed: {', '.join(workspace.failures)}")


if __name__ == "__main__":
    main()
