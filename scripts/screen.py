from nmtflow.pipeline.execution import run_cached

run_cached(snakemake, "nmtflow.pipeline.stages.screen:filter_by_alignment_score")
