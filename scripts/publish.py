from nmtflow.pipeline.execution import publish_outputs

publish_outputs(snakemake)
