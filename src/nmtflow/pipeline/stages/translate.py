"""Translate a dev or test set, or post-edit its drafts."""

from nmtflow.corpus.stored_corpus import read_pairs, replace_line_breaks
from nmtflow.distillation.retranslation import check_output_language, load_teacher
from nmtflow.pipeline.context import StageContext
from nmtflow.pipeline.measurement import translate_and_measure
from nmtflow.pipeline.stages.evaluate import MEASUREMENTS_FILE
from nmtflow.post_editing.post_editor import PostEditor
from nmtflow.utils.files import read_lines, write_json, write_lines


def translate_set(context: StageContext) -> None:
    model_directory = context.inputs["model"]
    sources = [source for source, _ in read_pairs(context.inputs["pairs"])]
    if drafts_path := context.inputs.get("drafts"):
        post_editor = PostEditor(model_directory, context.device, context.threads)
        translations = post_editor.edit(list(read_lines(drafts_path)), sources)
    else:
        translator = load_teacher(
            model_directory,
            context.settings.get("huggingface"),
            device=context.device,
            threads=context.threads,
            **context.settings["decode"],
        )
        if "huggingface" in context.settings:
            translations, measurements = translate_and_measure(context, translator, sources)
            check_output_language(translator, translations)
            write_json(context.output_directory / MEASUREMENTS_FILE, measurements)
        else:
            translations = translator.translate(sources)
    write_lines(
        context.output_directory / "translation.txt", map(replace_line_breaks, translations)
    )
