"""The command-line interface. Commands import their dependencies lazily to keep --help fast."""

import os
import sys
from typing import Annotated

import typer

from nmtflow.cli import customization, evaluation, models, text, workflow
from nmtflow.utils.errors import Interrupted, UserError
from nmtflow.utils.startup import configure_garbage_collector
from nmtflow.version import __version__

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("init")(workflow.init_project)
app.command("run", cls=workflow.PassThroughCommand)(workflow.run_workflow)
app.command("status")(workflow.show_status)
app.command("compare")(workflow.compare_results)
app.command("verify")(workflow.verify_results)
app.command("gc")(workflow.collect_garbage)
app.add_typer(models.app)
app.add_typer(evaluation.app)
app.command("adapt")(customization.run_adaptation)
app.command("post-edit")(customization.post_edit_drafts)
app.command("corpus")(text.print_corpus_as_tsv)
app.command("tokenize")(text.tokenize_input)
app.command("detokenize")(text.detokenize_input)
app.command("align")(text.print_alignments)


def print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"nmtflow {__version__}")
        raise typer.Exit


@app.callback()
def parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=print_version, help="Print the version.")
    ] = False,
) -> None:
    """From parallel corpora to translation models, one command per language pair."""


def main() -> None:
    configure_garbage_collector()
    try:
        app()
    except UserError as error:
        sys.exit(str(error))
    except Interrupted as interruption:
        sys.exit(f"Stopped: {interruption}. Run the same command to resume.")
    except BrokenPipeError:
        # As in `nmtflow corpus … | head`. Otherwise the flush at exit would raise again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        sys.exit(f"{error.filename or 'Output'}: {error.strerror or error}.")
