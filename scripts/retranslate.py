from nmtflow.pipeline.execution import run_cached

module = "command" if "command" in snakemake.params.request.job.settings else "retranslate"
run_cached(snakemake, f"nmtflow.pipeline.stages.{module}:retranslate_shard")
