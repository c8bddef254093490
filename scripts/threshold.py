from nmtflow.pipeline.execution import run_cached

run_cached(snakemake, "nmtflow.pipeline.stages.threshold:apply_score_limits")
