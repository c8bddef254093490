"""Print a corpus as two-column TSV."""

import tempfile
from collections import Counter
from pathlib import Path

from nmtflow.cli.streams import print_lines
from nmtflow.config.data import CorpusConfig
from nmtflow.corpus.filtered_corpus import FilteredCorpus, format_drop_summary
from nmtflow.corpus.read import read_units
from nmtflow.pipeline.standalone import StageRunner
from nmtflow.utils.parallel import iter_chunks


def print_corpus(
    corpus: CorpusConfig, languages: tuple[str, str], clean: bool, threads: int
) -> str:
    """Print the sentence pairs, and return a summary of the dropped pairs by reason."""
    with tempfile.TemporaryDirectory() as work_directory:
        runner = StageRunner(Path(work_directory), languages, threads)
        files = runner.locate_files(corpus)
        if clean:
            filtered_directory, counts = runner.clean_corpus(corpus, files)
            for pairs in iter_chunks(FilteredCorpus(filtered_directory).iter_pairs(), 10_000):
                print_lines(map("\t".join, pairs))
            return format_drop_summary(counts)
        counts = Counter()
        for units in iter_chunks(read_units(files, *languages, corpus), 10_000):
            counts.update(unit.drop_reason or "kept" for unit in units)
            print_lines("\t".join(unit[:2]) for unit in units if not unit.drop_reason)
        return format_drop_summary(counts)
