"""The `adapt` and `post-edit` commands, which customize translations for a domain."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nmtflow.cli.options import (
    CodesOption,
    CorpusOverridesOption,
    DeviceOption,
    OutputDirectoryOption,
    PairOption,
    PromptOption,
    ThreadsOption,
    resolve_corpus_argument,
)
from nmtflow.cli.streams import iter_stdin_line_batches, print_lines
from nmtflow.utils.errors import UserError

if TYPE_CHECKING:
    from nmtflow.models.pretrained import PretrainedModel

VectorFileOption = Annotated[
    Path | None, typer.Option(help="Word vectors for adding the corpus's words to the vocabulary.")
]


def run_adaptation(
    model: Annotated[
        str, typer.Argument(help="The base model: a directory, or a name on Hugging Face.")
    ],
    corpus: Annotated[
        str,
        typer.Argument(help="The in-domain corpus: a prefix, a file with both sides, or a URL."),
    ],
    out: OutputDirectoryOption,
    pair: PairOption = None,
    prompt: PromptOption = None,
    codes: CodesOption = None,
    lora_rank: Annotated[
        int | None,
        typer.Option(help="Train low-rank adapters of this rank, for a Hugging Face model."),
    ] = None,
    generic: Annotated[
        str | None,
        typer.Option(help="A generic corpus to mix in, which limits catastrophic forgetting."),
    ] = None,
    generic_share: Annotated[
        float | None,
        typer.Option(help="The fraction of generic data in each epoch. The default is 0.8."),
    ] = None,
    dev: Annotated[
        str | None,
        typer.Option(help="The validation set. Without one, the last weights are saved."),
    ] = None,
    epochs: Annotated[
        int | None, typer.Option(help="The number of passes: 6, or 2 for a Hugging Face model.")
    ] = None,
    steps: Annotated[int | None, typer.Option(help="Train for exactly this many steps.")] = None,
    learning_rate: Annotated[
        float | None,
        typer.Option(
            help="The peak learning rate. By default it is derived from the base model's."
        ),
    ] = None,
    source_vectors: VectorFileOption = None,
    target_vectors: VectorFileOption = None,
    overrides: CorpusOverridesOption = None,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
) -> None:
    """Fine-tune a model on an in-domain corpus, such as a batch of post-edits."""
    from nmtflow.config.data import CorpusConfig
    from nmtflow.config.derived_models import AdaptationConfig
    from nmtflow.config.merge import parse_overrides
    from nmtflow.config.validation import validate_config
    from nmtflow.utils.parallel import count_available_cores

    if generic_share and not generic:
        raise UserError("--generic-share requires --generic.")
    options = {"epochs": epochs, "steps": steps, "learning_rate": learning_rate}
    options |= {"generic": generic_share, "lora_rank": lora_rank}
    explicit_options = {name: value for name, value in options.items() if value is not None}
    settings = validate_config(AdaptationConfig, explicit_options, "nmtflow adapt")
    corpus_overrides = parse_overrides(overrides or []) | {"path": resolve_corpus_argument(corpus)}
    corpora = {"domain": validate_config(CorpusConfig, corpus_overrides, "--set")}
    for name, path in (("generic", generic), ("dev", dev)):
        if path:
            corpora[name] = CorpusConfig(
                path=resolve_corpus_argument(path), clean=corpora["domain"].clean
            )
    vector_files = {"source": source_vectors, "target": target_vectors}
    vectors = {side: path for side, path in vector_files.items() if path}

    base_model = _locate_base_model(model, pair, prompt, codes)
    if isinstance(base_model, Path) and lora_rank:
        raise UserError(f"--lora-rank requires a Hugging Face model, which {model} is not.")
    if not isinstance(base_model, Path) and vectors:
        raise UserError(f"{model} is a Hugging Face model, which takes no word vectors.")

    from nmtflow.pipeline.adaptation import adapt_model

    threads = threads or count_available_cores()
    adapt_model(base_model, corpora, vectors, settings, out, device, threads)
    print(f"Wrote {out}.")


def _locate_base_model(
    model: str, pair: str | None, prompt: str | None, codes: tuple[str, str] | None
) -> "Path | PretrainedModel":
    from nmtflow.config.names import split_language_pair
    from nmtflow.models.model_directory import SavedModel
    from nmtflow.models.pretrained import (
        PretrainedModel,
        check_native_direction,
        is_pretrained_model,
    )

    if is_pretrained_model(model):
        languages = split_language_pair(pair) if pair else None
        return PretrainedModel.from_name_or_path(
            model, languages, prompt, codes, allow_new_pair=True
        )
    text_processor = SavedModel.load(Path(model)).text_processor
    model_languages = [language.code for language in text_processor.languages]
    check_native_direction(model, model_languages, pair, prompt, codes)
    return Path(model)


def post_edit_drafts(
    model: Annotated[Path, typer.Argument(help="The directory of a post-editor.")],
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
) -> None:
    """Post-edit the drafts on standard input.

    For a multi-source post-editor, each line holds the source, a tab and the draft.
    """
    from nmtflow.post_editing.post_editor import PostEditor

    editor, line_count = PostEditor(model, device, threads), 0
    if editor.threshold is None:
        print(f"{model} did not improve its dev set, so it changes nothing.", file=sys.stderr)
    for lines in iter_stdin_line_batches():
        rows = [line.split("\t") if editor.multi_source and line else [line] * 2 for line in lines]
        for line_number, row in enumerate(rows, line_count + 1):
            if len(row) != 2:
                raise UserError(
                    f"Standard input, line {line_number}: expected a source, one tab and a draft, "
                    "as produced by `paste sources drafts`."
                )
        sources, drafts = zip(*rows, strict=True)
        print_lines(editor.edit(drafts, sources))
        line_count += len(lines)
