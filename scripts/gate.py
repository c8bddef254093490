from nmtflow.pipeline.execution import run_cached

run_cached(snakemake, "nmtflow.pipeline.stages.gate:tune_edit_threshold")
