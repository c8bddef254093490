"""Options that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from nmtflow.translator import Translator

DeviceOption = Annotated[str, typer.Option(help="The compute device: auto, cpu or cuda.")]
ThreadsOption = Annotated[
    int | None, typer.Option(min=1, help="The number of CPU cores. By default all are used.")
]
OutputDirectoryOption = Annotated[
    Path, typer.Option(help="The output directory. It must be new or empty.")
]
PairOption = Annotated[
    str | None,
    typer.Option(help="The language pair, such as en-fr, of a model that does not state its own."),
]
PromptOption = Annotated[
    str | None,
    typer.Option(help="The prefix that a Hugging Face model gets before each sentence."),
]
CodesOption = Annotated[
    tuple[str, str] | None,
    typer.Option(help="A Hugging Face model's source and target codes, if they are not detected."),
]
CorpusOverridesOption = Annotated[
    list[str] | None,
    typer.Option("--set", help="A corpus setting as key=value, such as encoding=cp1252."),
]


@dataclass(frozen=True)
class TranslatorOptions:
    """The options of `translate` and `serve`. Each field is a keyword argument of Translator."""

    beam: Annotated[
        int | None,
        typer.Option(
            min=1,
            help="The beam size. 1 is greedy decoding, which is fastest. The default is the size "
            "that the model was scored with, or else 5.",
        ),
    ] = None
    length_penalty: Annotated[
        float | None,
        typer.Option(
            min=0,
            help="The length normalization exponent. Above 1 favors longer translations. The "
            "default is the one that the model was scored with, or else 1.",
        ),
    ] = None
    dictionary: Annotated[
        Path | None, typer.Option(help="A terminology file (CSV, TSV or TBX) of terms to apply.")
    ] = None
    device: DeviceOption = "auto"
    precision: Annotated[
        str, typer.Option(help="The numeric precision: auto, int8, bf16, fp16 or fp32.")
    ] = "auto"
    shortlist: Annotated[
        bool, typer.Option(help="Restrict the output vocabulary to likely words, which is faster.")
    ] = True
    threads: ThreadsOption = None
    pair: PairOption = None
    prompt: PromptOption = None
    codes: CodesOption = None

    def load_translator(self, *model_directories: Path) -> "Translator":
        """Load one model, or several as an ensemble, with these options."""
        from nmtflow.translator import Translator

        return Translator(*model_directories, **vars(self))


def resolve_corpus_argument(argument: str) -> str:
    """Return `argument`, a corpus path, prefix or URL, or the path of a copy if it is a pipe."""
    from nmtflow.corpus.pipes import is_pipe, spool_pipe

    return str(spool_pipe(Path(argument))) if is_pipe(Path(argument)) else argument


def add_translator_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the `translator_options` parameter of `command` with TranslatorOptions's fields.

    Typer has no option groups. It derives a command's options from the function's signature.
    """
    shared_parameters = inspect.signature(TranslatorOptions).parameters
    command_parameters = dict(inspect.signature(command).parameters)
    del command_parameters["translator_options"]

    @wraps(command)
    def run_command(**arguments: Any) -> None:
        values = {name: arguments.pop(name) for name in shared_parameters}
        command(translator_options=TranslatorOptions(**values), **arguments)

    signature = inspect.Signature([*command_parameters.values(), *shared_parameters.values()])
    run_command.__signature__ = signature  # type: ignore[attr-defined]
    return run_command
