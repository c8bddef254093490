from nmtflow.pipeline.execution import run_cached
from nmtflow.pipeline.sharding import STAGE_FUNCTIONS

run_cached(snakemake, STAGE_FUNCTIONS[snakemake.wildcards.stage])
