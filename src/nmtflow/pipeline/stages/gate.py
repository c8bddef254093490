"""Tune the score above which a post-editor's edits are applied."""

import logging
import shutil

from nmtflow.corpus.stored_corpus import read_pairs
from nmtflow.pipeline.context import StageContext
from nmtflow.post_editing.post_editor import EDITOR_METADATA_FILE, choose_threshold, generate_edits
from nmtflow.translator import Translator
from nmtflow.utils.files import read_lines, write_json

logger = logging.getLogger(__name__)


def tune_edit_threshold(context: StageContext) -> None:
    model_directory = context.inputs["model"]
    multi_source = context.settings["multi_source"]
    decode_options = context.settings["decode"]
    sources, references = zip(*read_pairs(context.inputs["pairs"]), strict=True)
    drafts = list(read_lines(context.inputs["drafts"]))
    translator = Translator(
        model_directory, device=context.device, threads=context.threads, **decode_options
    )
    edits = generate_edits(translator, sources, drafts, multi_source)
    tuning_result = choose_threshold(edits, drafts, references, context.languages[1])

    editor_directory = context.output_directory / "editor"
    shutil.copytree(model_directory, editor_directory / "model")
    metadata = {"format": 1, "multi_source": multi_source, "decode": decode_options}
    write_json(editor_directory / EDITOR_METADATA_FILE, metadata | tuning_result)

    dev_bleu = tuning_result["dev_bleu"]
    summary = f"dev BLEU {dev_bleu['drafts']} as drafted, {dev_bleu['every_edit']} with every edit"
    if tuning_result["threshold"] is None:
        logger.info(f"{summary}. No choice of edits is clearly better, so it will change nothing.")
    else:
        logger.info(f"{summary}, {dev_bleu['kept_edits']} with those that are kept")
