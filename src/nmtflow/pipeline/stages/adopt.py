"""Validate an existing nmtflow or Hugging Face model, and copy it to the output directory."""

import shutil
from pathlib import Path

from nmtflow.models.huggingface import PretrainedTokenizer, load_network, save_pretrained_model
from nmtflow.models.model_directory import SavedModel, list_ensemble_members
from nmtflow.models.pretrained import PretrainedModel
from nmtflow.pipeline.context import StageContext
from nmtflow.stage_cache.digests import UNSTORED_FILES
from nmtflow.utils.errors import UserError


def adopt_model(context: StageContext) -> None:
    model_directory = context.output_directory / "model"
    source_directory = context.inputs.get("folder")
    if huggingface_config := context.settings["huggingface"]:
        model_location = source_directory or context.settings["name"]
        model = PretrainedModel.from_name_or_path(model_location, **huggingface_config)
        tokenizer = PretrainedTokenizer(model)
        save_pretrained_model(model, load_network(model), tokenizer, model_directory)
        return
    assert source_directory
    check_language_pair(source_directory, "-".join(context.languages))
    ignore = shutil.ignore_patterns(*UNSTORED_FILES)
    shutil.copytree(source_directory, model_directory, ignore=ignore, copy_function=shutil.copyfile)
    # copytree has copied the directories' modes too, and a read-only result could not be deleted.
    for path in [model_directory, *model_directory.rglob("*/")]:
        path.chmod(path.stat().st_mode | 0o700)


def check_language_pair(model_directory: Path, expected_pair: str) -> None:
    for member_directory in list_ensemble_members(model_directory):
        languages = SavedModel.load(member_directory).text_processor.languages
        actual_pair = "-".join(language.code for language in languages)
        if actual_pair != expected_pair:
            raise UserError(f"{model_directory} translates {actual_pair}, not {expected_pair}.")
