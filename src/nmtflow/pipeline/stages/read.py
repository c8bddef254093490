"""Read a dev or test set, keeping every line."""

from nmtflow.corpus.download import REFERENCE_DIRECTORY
from nmtflow.corpus.formats.parallel_text import read_aligned_lines
from nmtflow.corpus.language_id import check_languages, identify_languages
from nmtflow.corpus.stored_corpus import write_pairs
from nmtflow.pipeline.context import StageContext
from nmtflow.pipeline.dataset_input import read_input_units
from nmtflow.utils.files import write_lines

LANGUAGE_SAMPLE_SIZE = 2000
"""The number of leading pairs on which the languages are checked."""


def read_evaluation_set(context: StageContext) -> None:
    pairs = [
        (unit.source, unit.target)
        for unit in read_input_units(context)
        if unit.drop_reason in ("", "broken bytes")
    ]
    if context.settings["check_language"]:
        lines_by_side = zip(*pairs[:LANGUAGE_SAMPLE_SIZE], strict=True)
        votes_by_side = [
            identify_languages(lines, language)[1]
            for lines, language in zip(lines_by_side, context.languages, strict=True)
        ]
        check_languages(context.labels["dataset"], context.languages, votes_by_side)
    write_pairs(context.output_directory / "pairs.tsv", pairs)
    reference_paths = context.list_inputs("reference")
    if download_directory := context.inputs.get("download"):
        reference_paths += sorted(download_directory.glob(f"{REFERENCE_DIRECTORY}/*"))
    if reference_paths:
        dataset_name = context.labels["dataset"]
        target_language = context.languages[1]
        columns = (
            read_aligned_lines(path, len(pairs), dataset_name, target_language)
            for path in reference_paths
        )
        rows = zip(*columns, strict=True)
        write_lines(context.output_directory / "references.tsv", map("\t".join, rows))
