import os
import sys

# The conda environment holds only the program, so the stage runs in Snakemake's own Python.
if sys.executable != (python := snakemake.params.labels["python"]):
    os.execv(python, [python, *sys.argv])

from nmtflow.pipeline.execution import run_cached

run_cached(snakemake, "nmtflow.pipeline.stages.fast_align:align_with_fast_align")
