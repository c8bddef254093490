from pathlib import Path

from nmtflow.models.decoding_settings import write_decoding_settings
from nmtflow.pipeline.execution import publish_outputs

publish_outputs(snakemake)
write_decoding_settings(Path(snakemake.output.model), snakemake.params.decode)
