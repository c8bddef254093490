from pathlib import Path

from nmtflow.pipeline.hub_models import download_model

download_model(snakemake.wildcards.model_type, snakemake.params.model, Path(snakemake.log[0]))
Path(snakemake.output.marker).touch()
