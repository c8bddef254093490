"""Benchmark nmtflow against its peers and write benchmarks/out/ratios.tsv."""

import argparse
import importlib
import tempfile
from pathlib import Path

import pandas as pd
from peers import Result

from nmtflow.utils.parallel import count_available_cores

# Job name -> module. The job "train-lstm" runs training.benchmark_train_lstm.
JOBS = {
    **dict.fromkeys(["train-transformer", "train-lstm"], "training"),
    **dict.fromkeys(["beam5-transformer", "greedy-transformer", "beam5-lstm"], "decoding"),
    **dict.fromkeys(["align", "align-small", "clean", "tokenize"], "text"),
}
LONG_JOBS = {
    **dict.fromkeys(["time-to-bleu", "train-transformer-europarl", "train-lstm-paper"], "training"),
    **dict.fromkeys(
        ["beam5-transformer-europarl", "greedy-transformer-europarl", "beam5-lstm-paper"],
        "decoding",
    ),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    jobs_help = f"by default {', '.join(JOBS)}; on request {', '.join(LONG_JOBS)}"
    parser.add_argument("jobs", nargs="*", help=jobs_help)
    parser.add_argument("--data", type=Path, required=True, help="see docs/performance.md")
    parser.add_argument("--cores", type=int, default=count_available_cores())
    parser.add_argument("--work", type=Path, help="keep prepared data and models in this directory")
    arguments = parser.parse_args()
    output_path = Path(__file__).parent / "out" / "ratios.tsv"
    output_path.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary_directory:
        work_directory, tables = Path(arguments.work or temporary_directory).resolve(), []
        for job in arguments.jobs or JOBS:
            module_name = (JOBS | LONG_JOBS)[job]
            function_name = "benchmark_" + job.replace("-", "_")
            run_benchmark = getattr(importlib.import_module(module_name), function_name)
            job_directory = work_directory / job if module_name == "text" else work_directory
            job_directory.mkdir(parents=True, exist_ok=True)
            rows = run_benchmark(arguments.data.resolve(), job_directory, arguments.cores)
            table = pd.DataFrame([Result(*row) for row in rows]).round(2)
            table.insert(0, "job", (f"{job}-" + table.pop("variant")).str.rstrip("-"))
            tables.append(table)
            pd.concat(tables).to_csv(output_path, sep="\t", index=False)
            print(table.to_string(index=False), flush=True)


if __name__ == "__main__":
    main()
