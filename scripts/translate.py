from nmtflow.pipeline.execution import run_cached

module = "command" if "command" in snakemake.params.request.job.settings else "translate"
run_cached(snakemake, f"nmtflow.pipeline.stages.{module}:translate_set")
