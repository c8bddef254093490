from pathlib import Path

from nmtflow.pipeline.execution import await_predecessor

await_predecessor(snakemake.params.job, snakemake.params.lock_path, Path(snakemake.log[0]))
Path(snakemake.output.marker).touch()
