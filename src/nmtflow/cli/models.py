"""The commands that use a trained model: `translate`, `serve`, `export` and `quantize`."""

import json
import sys
from collections.abc import Iterable, Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from nmtflow.cli.options import (
    CodesOption,
    OutputDirectoryOption,
    PairOption,
    PromptOption,
    TranslatorOptions,
    add_translator_options,
)
from nmtflow.documents.file_types import InputFormat
from nmtflow.utils.errors import UserError

app = typer.Typer()


class PolitenessOption(StrEnum):
    FORMAL = "formal"
    INFORMAL = "informal"
    NEUTRAL = "neutral"


@app.command("translate")
@add_translator_options
def translate_input(
    models: Annotated[
        list[Path],
        typer.Argument(
            help="A model directory or a Hugging Face name. Several directories form an ensemble."
        ),
    ],
    translator_options: TranslatorOptions,
    input_path: Annotated[
        Path | None,
        typer.Option("--input", "-i", help="The input file. The default is standard input."),
    ] = None,
    output_path: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The output file. The default is standard output."),
    ] = None,
    requested_format: Annotated[
        InputFormat | None,
        typer.Option(
            "--format", help="The input format. By default it is inferred from the file name."
        ),
    ] = None,
    politeness: Annotated[
        PolitenessOption, typer.Option(help="The politeness of the translations.")
    ] = PolitenessOption.NEUTRAL,
    n_best: Annotated[
        int, typer.Option(min=1, help="The number of hypotheses per line. It requires --json.")
    ] = 1,
    as_json: Annotated[
        bool, typer.Option("--json", help="Write JSON, with scores and word alignments.")
    ] = False,
    features: Annotated[bool, typer.Option(help="Write the predicted word features.")] = False,
    fuzzy: Annotated[
        bool, typer.Option(help="Mark the new translations in a PO file as fuzzy, for review.")
    ] = True,
) -> None:
    """Translate plain text line by line, or a document such as HTML, Markdown or DOCX."""
    from nmtflow.cli import translation_io

    input_format = requested_format or translation_io.infer_input_format(input_path)
    if n_best > 1 and not as_json:
        raise UserError("--n-best requires --json, which writes one output line per input line.")
    if input_format != "text" and (as_json or features):
        raise UserError(f"--json and --features require plain text input, not {input_format}.")
    if file_argument := next((path for path in models if path.is_file()), None):
        raise UserError(
            f"{file_argument} is not a model directory. To translate it: --input {file_argument}"
        )
    translation_io.check_paths(input_path, output_path, input_format)
    translator = translator_options.load_translator(*models)
    languages = translator.source, translator.target
    show_progress = sys.stderr.isatty() and bool(output_path or not sys.stdout.isatty())
    show_progress &= bool(input_path or not sys.stdin.isatty())

    def translate_lines(lines: Iterable[str]) -> Iterator[str]:
        results = translator.hypotheses(
            lines, n_best, politeness=politeness.value, alignment=as_json, features=features
        )
        for hypotheses in results:
            yield (
                json.dumps([*map(vars, hypotheses)], ensure_ascii=False)
                if as_json
                else hypotheses[0].text
            )

    with translation_io.open_output(output_path) as write:
        if input_format == "text":
            translation_io.translate_text(
                translate_lines,
                input_path,
                translator.source,
                translator.window_size,
                write,
                show_progress,
            )
            return
        from nmtflow.documents.document import translate_document

        input_name = str(input_path or "Standard input")
        translate_segments = translation_io.wrap_with_progress(translate_lines, show_progress)
        with translation_io.open_input(input_path) as path:
            write(
                translate_document(
                    path, input_name, input_format, translate_segments, languages, fuzzy
                )
            )


@app.command("serve")
@add_translator_options
def serve_models(
    models: Annotated[
        list[Path], typer.Argument(help="One model directory or Hugging Face name for each pair.")
    ],
    translator_options: TranslatorOptions,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The TCP port. 0 selects a free port.")
    ] = 5000,
    host: Annotated[
        str,
        typer.Option(help="The address to listen on. 0.0.0.0 exposes the server to the network."),
    ] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None,
        typer.Option(help="An additional host name to accept, such as that of a reverse proxy."),
    ] = None,
    allow_origin: Annotated[
        list[str] | None, typer.Option(help="An origin whose web pages may call the server (CORS).")
    ] = None,
) -> None:
    """Serve a LibreTranslate-compatible HTTP API and a translation web page."""
    from nmtflow.server import listen
    from nmtflow.server.app import create_app

    listener = listen.bind_socket(host, port)
    translators = [translator_options.load_translator(model) for model in models]
    for translator in translators:
        # Forking is unsafe once the server's threads are running.
        translator.start_workers()
        translator.translate("Ready")
    application = create_app(translators)
    print(f"Serving at {listen.get_server_url(listener)}", flush=True)
    listen.run_server(application, listener, allow_host or [], allow_origin or [])


@app.command("export")
def export_to_ctranslate2(
    model: Annotated[
        Path,
        typer.Argument(help="The directory of a Transformer, or a Hugging Face model or name."),
    ],
    out: OutputDirectoryOption,
    int8: Annotated[
        bool,
        typer.Option(
            help="Use int8 weights, which take a quarter of the size and are faster on a CPU."
        ),
    ] = True,
    pair: PairOption = None,
    prompt: PromptOption = None,
    codes: CodesOption = None,
) -> None:
    """Export a model to CTranslate2, with a small runtime and an example script."""
    from nmtflow.export import convert

    convert.export_model(model, out, "int8" if int8 else "float32", pair, prompt, codes)
    print(f"Wrote {out}. Try: python {out / 'example.py'} < text")
    print(f"Where nmtflow is not installed, first run: pip install {out.absolute() / 'runtime'}")


@app.command("quantize")
def write_quantized_model(
    model: Annotated[Path, typer.Argument(help="The model directory.")],
    out: OutputDirectoryOption,
) -> None:
    """Write a copy of a model with int8 weights, which take a quarter of the size."""
    from nmtflow.models.decoding_settings import read_decoding_settings, write_decoding_settings
    from nmtflow.models.model_directory import SavedModel
    from nmtflow.utils.files import create_directory_atomically

    with create_directory_atomically(out) as staging_directory:
        SavedModel.load(model).save(staging_directory, int8=True)
        write_decoding_settings(staging_directory, read_decoding_settings(model))
    print(f"Wrote {out}.")
