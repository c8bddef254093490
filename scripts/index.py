from pathlib import Path

from nmtflow.report.index import write_index

write_index(Path(snakemake.output.page).parent)
