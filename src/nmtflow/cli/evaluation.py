"""The `score` and `rank` commands, for automatic and human evaluation."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from nmtflow.cli.options import OutputDirectoryOption
from nmtflow.cli.streams import print_lines
from nmtflow.config.names import check_language_code
from nmtflow.utils.errors import UserError

app = typer.Typer()
rank_app = typer.Typer(help="Run a blind human ranking of translations.", no_args_is_help=True)
app.add_typer(rank_app, name="rank")


@app.command("score")
def score_translations(
    hypothesis: Annotated[Path, typer.Argument(help="The file of translations, one per line.")],
    references: Annotated[list[Path], typer.Argument(help="One or more reference files.")],
    lang: Annotated[str, typer.Option(help="The language code of the translations.")],
    baseline: Annotated[
        Path | None, typer.Option(help="Baseline translations for a significance test.")
    ] = None,
    source: Annotated[Path | None, typer.Option(help="The file of source sentences.")] = None,
    source_lang: Annotated[
        str | None, typer.Option(help="The language code of the source.")
    ] = None,
    terms: Annotated[
        Path | None, typer.Option(help="A terminology file, to measure term accuracy.")
    ] = None,
    comet: Annotated[
        str | None, typer.Option(help="The name of a COMET model to score with.")
    ] = None,
) -> None:
    """Print BLEU, chrF and TER with confidence intervals, and omission and repetition measures."""
    if terms and not (source and source_lang):
        raise UserError("--terms requires --source and --source-lang.")
    if comet and not source:
        raise UserError("--comet requires --source.")
    check_language_code(lang, "--lang")
    if source_lang:
        check_language_code(source_lang, "--source-lang")
    from nmtflow.corpus.formats.parallel_text import read_aligned_lines, read_parallel_files
    from nmtflow.corpus.terms import read_terms
    from nmtflow.corpus.text_file import TextFile
    from nmtflow.evaluation import metrics
    from nmtflow.evaluation.accuracy import compute_accuracy_metrics
    from nmtflow.evaluation.comet import compute_comet_score
    from nmtflow.utils.parallel import count_available_cores

    units = read_parallel_files(TextFile(hypothesis, [lang]), TextFile(references[0], [lang]))
    if not (hypothesis_lines := [unit.source for unit in units]):
        raise UserError(f"{hypothesis} is empty.")

    def read_lines(path: Path, language: str = lang) -> list[str]:
        return read_aligned_lines(path, len(hypothesis_lines), str(hypothesis), language)

    reference_lines = list(map(read_lines, references))
    sources = read_lines(source, source_lang or lang) if source else []
    glossary = read_terms(terms, source_lang, lang) if terms and source_lang else None
    baseline_lines = read_lines(baseline) if baseline else None
    scores = metrics.compute_scores(
        hypothesis_lines, reference_lines, lang, baseline_lines, cores=count_available_cores()
    )
    scores |= compute_accuracy_metrics(hypothesis_lines, reference_lines, sources, glossary)
    if comet:
        scores["comet"] = compute_comet_score(comet, sources, hypothesis_lines, reference_lines)
    _print_table(sorted(scores.items(), key=lambda item: item[0].endswith("signature")))
    if "tok:char" in str(scores["bleu_signature"]):
        print('BLEU counted characters. For words: pip install ".[mecab]"', file=sys.stderr)


@rank_app.command("export")
def export_sheets(
    source: Annotated[Path, typer.Argument(help="The file of source sentences, one per line.")],
    outputs: Annotated[
        list[str], typer.Argument(help="The translations of each system, as NAME=FILE.")
    ],
    out: OutputDirectoryOption,
    sentences: Annotated[
        int, typer.Option(min=1, max=100_000, help="The number of sentences to sample.")
    ] = 100,
    judges: Annotated[
        int, typer.Option(min=1, max=1000, help="The number of judges. Each gets one sheet.")
    ] = 3,
    seed: Annotated[int, typer.Option(help="The random seed for sampling the sentences.")] = 1,
) -> None:
    """Write ranking spreadsheets of shuffled translation triplets, and the key that
    unblinds them.
    """
    from nmtflow.corpus.formats.parallel_text import read_aligned_lines
    from nmtflow.corpus.text_file import TextFile
    from nmtflow.evaluation.ranking.sheet_writer import KEY_FILE_NAME, write_sheets

    paths_by_system = dict(map(_parse_system_argument, outputs))
    if len(paths_by_system) < max(2, len(outputs)):
        raise UserError("Pass two or more translation files as NAME=FILE, with distinct names.")
    sources = list(TextFile(source).iter_lines())
    while sources and not sources[-1].strip():
        sources.pop()
    lines_by_system = {
        name: read_aligned_lines(Path(path), len(sources), str(source), "")
        for name, path in paths_by_system.items()
    }
    sheets = write_sheets(sources, lines_by_system, out, sentences, judges, seed)
    print(
        f"Give each judge one of {', '.join(map(str, sheets))}. "
        f"Keep {out / KEY_FILE_NAME} from them."
    )


@rank_app.command("results")
def print_ranking_results(
    key: Annotated[Path, typer.Argument(help="The key.json that `rank export` wrote.")],
    sheets: Annotated[
        list[Path], typer.Argument(help="The completed sheets, as XLSX, XLS, ODS, CSV or TSV.")
    ],
) -> None:
    """Print the judges' preferences between systems, and the counts of the errors they marked."""
    from nmtflow.evaluation.ranking import tables
    from nmtflow.evaluation.ranking.sheet_reader import read_key, read_sheet

    ranking_key, triplets = read_key(key), []
    for path in dict.fromkeys(sheets):
        sheet_triplets, skipped_count = read_sheet(path, ranking_key)
        print(
            f"{path}: {len(sheet_triplets):,} sentences ranked, {skipped_count:,} skipped",
            file=sys.stderr,
        )
        triplets += sheet_triplets
    if not triplets:
        raise UserError("No sentence has been ranked. Fill in the Rank column.")
    _print_table(tables.iter_preference_rows(triplets, ranking_key.systems))
    if error_rows := list(tables.iter_error_count_rows(triplets, ranking_key.systems)):
        _print_table([[], *error_rows])


def _parse_system_argument(argument: str) -> tuple[str, str]:
    """Split NAME=FILE into (name, path). A plain path is used as its name."""
    name, _, path = argument.partition("=")
    return (name, path) if path and not Path(argument).is_file() else (argument, argument)


def _print_table(rows: Iterable[Iterable[object]]) -> None:
    print_lines("\t".join(map(str, row)) for row in rows)
