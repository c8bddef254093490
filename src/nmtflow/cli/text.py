"""The standalone text commands: `corpus`, `tokenize`, `detokenize` and `align`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nmtflow.cli.options import (
    CorpusOverridesOption,
    ThreadsOption,
    resolve_corpus_argument,
)
from nmtflow.cli.streams import iter_stdin_chunks, iter_stdin_line_batches, print_bytes, print_lines
from nmtflow.utils.errors import UserError

if TYPE_CHECKING:
    from nmtflow.text.tokenizer import Tokenizer

LanguageOption = Annotated[str, typer.Option(help="The language code of the text, such as de.")]


def print_corpus_as_tsv(
    path: Annotated[
        str,
        typer.Argument(
            help="The corpus: a prefix, a file with both sides, a URL or a dataset name."
        ),
    ],
    pair: Annotated[str, typer.Option(help="The language pair, such as en-de.")],
    clean: Annotated[
        bool, typer.Option("--clean", help="Print only the pairs that pass cleaning.")
    ] = False,
    overrides: CorpusOverridesOption = None,
    cores: ThreadsOption = None,
) -> None:
    """Print a corpus in any supported format as two-column TSV."""
    from nmtflow.cli.corpus import print_corpus
    from nmtflow.config.data import CorpusConfig
    from nmtflow.config.merge import parse_overrides
    from nmtflow.config.names import split_language_pair
    from nmtflow.config.validation import validate_config

    settings = validate_config(
        CorpusConfig,
        parse_overrides(overrides or []) | {"path": resolve_corpus_argument(path)},
        "--set",
    )
    print(
        print_corpus(settings, split_language_pair(pair), clean, _resolve_core_count(cores)),
        file=sys.stderr,
    )


def tokenize_input(
    lang: LanguageOption,
    scheme: Annotated[
        str, typer.Option(help="The scheme: auto, generic, moses, chinese, arabic or subwords.")
    ] = "auto",
    case: Annotated[
        bool, typer.Option("--case", help="Lowercase the tokens and add inline case markers.")
    ] = False,
    model: Annotated[
        Path | None,
        typer.Option(help="Use this model's tokenizer, including its compound splitting."),
    ] = None,
    cores: ThreadsOption = None,
) -> None:
    """Tokenize standard input reversibly."""
    from nmtflow.text.case import insert_case_marks
    from nmtflow.text.schemes import SPLITTER_BY_SCHEME
    from nmtflow.text.tokenizer import Tokenizer
    from nmtflow.utils.parallel import map_in_parallel

    if scheme not in ("auto", "moses", *SPLITTER_BY_SCHEME):
        raise UserError(
            f"{scheme} is not a scheme. "
            f"Valid schemes: auto, moses, {', '.join(SPLITTER_BY_SCHEME)}."
        )
    tokenizer = _load_tokenizer(model, lang) if model else Tokenizer(lang, scheme)
    tokenize_chunk = tokenizer.build_batch_tokenizer(insert_case_marks if case else str)
    worker_count = 1 if sys.stdin.isatty() else _resolve_core_count(cores)
    for text in map_in_parallel(tokenize_chunk, iter_stdin_chunks(1 << 20), worker_count):
        print_bytes(text + b"\n")


def detokenize_input(
    lang: Annotated[
        str, typer.Option(help="Ignored: detokenization is the same for all languages.")
    ] = "",
) -> None:
    """Restore the original text from the tokens on standard input."""
    from nmtflow.text.case import apply_case_marks
    from nmtflow.text.tokenizer import detokenize

    for lines in iter_stdin_line_batches():
        print_lines(detokenize(apply_case_marks(line.split())) for line in lines)


def print_alignments(
    source: Annotated[Path, typer.Argument(help="The file of source sentences.")],
    target: Annotated[Path, typer.Argument(help="The file of target sentences.")],
    tokenized: Annotated[
        bool,
        typer.Option("--tokenized", help="The input is already tokenized; split it at spaces."),
    ] = False,
    pair: Annotated[
        str | None, typer.Option(help="The language pair, which selects the tokenizers.")
    ] = None,
    aligner: Annotated[
        str, typer.Option(help="The alignment model: hmm, or diagonal for fast_align's model.")
    ] = "hmm",
    save: Annotated[
        Path | None, typer.Option(help="Save the trained aligner in this directory.")
    ] = None,
    load: Annotated[
        Path | None,
        typer.Option(help="Load a saved aligner from this directory instead of training."),
    ] = None,
    cores: ThreadsOption = None,
) -> None:
    """Print the word alignment of each sentence pair as a line of 0-based i-j links."""
    from nmtflow.alignment.aligner import EM_SCHEDULES, Aligner
    from nmtflow.alignment.links import format_links
    from nmtflow.config.names import split_language_pair
    from nmtflow.corpus.formats.parallel_text import read_parallel_files
    from nmtflow.corpus.text_file import TextFile
    from nmtflow.text.special_tokens import JOINER
    from nmtflow.text.tokenizer import Tokenizer
    from nmtflow.utils.parallel import iter_chunks

    if aligner not in EM_SCHEDULES:
        raise UserError(
            f"{aligner} is not an aligner. Valid aligners: {' and '.join(EM_SCHEDULES)}."
        )
    language_codes = split_language_pair(pair) if pair else ("und", "und")

    def make_tokenizer(code: str) -> Callable[[str], list[str]]:
        tokenize_line = Tokenizer(code).tokenize_to_string
        if tokenized:
            return lambda line: list(filter(None, line.replace("\t", " ").split(" ")))
        return lambda line: tokenize_line(line).replace(JOINER, "").split()

    tokenize_source, tokenize_target = map(make_tokenizer, language_codes)
    units = read_parallel_files(
        TextFile(source, language_codes[:1]), TextFile(target, language_codes[1:])
    )
    model = (
        Aligner.load_from_directory(load, _resolve_core_count(cores))
        if load
        else Aligner(aligner, _resolve_core_count(cores))
    )
    links = model.align_pairs(
        ((tokenize_source(unit.source), tokenize_target(unit.target)) for unit in units),
        learn=not load,
    )
    for lines in iter_chunks(map(format_links, links), 10_000):
        print_lines(lines)
    if save:
        model.save_to_directory(save)


def _resolve_core_count(requested_count: int | None) -> int:
    from nmtflow.utils.parallel import count_available_cores

    return requested_count or count_available_cores()


def _load_tokenizer(model_directory: Path, language: str) -> "Tokenizer":
    from nmtflow.text.processor import TextProcessor

    if not (model_directory / "text.json").is_file():
        raise UserError(f"{model_directory} is not a model directory: it has no text.json.")
    tokenizers = {
        side.code: side.tokenizer
        for side in TextProcessor.from_directory(model_directory).languages
    }
    if language not in tokenizers:
        raise UserError(f"{model_directory} is for {' and '.join(tokenizers)}, not {language}.")
    return tokenizers[language]
