"""Train a model, or fine-tune the model of the input `start`."""

import logging
import math
import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nmtflow.config.derived_models import FineTuningConfig
from nmtflow.config.model import ModelConfig
from nmtflow.corpus.dedup import Mask, find_overlap, read_held_out_keys
from nmtflow.corpus.filtered_corpus import KEYS_FILE_NAME
from nmtflow.corpus.stored_corpus import StoredCorpus
from nmtflow.data.dataset import read_examples
from nmtflow.models.hardware import choose_device, configure_torch_process
from nmtflow.models.huggingface import PretrainedTokenizer
from nmtflow.models.model_directory import TranslationModel, save_ensemble
from nmtflow.models.pretrained import PretrainedModel
from nmtflow.pipeline.context import StageContext
from nmtflow.pipeline.job import TRAINING_ROLES
from nmtflow.training.distributed import RankLayout, Supervisor
from nmtflow.training.divergence import describe_divergence
from nmtflow.training.pretrained_examples import write_pretrained_examples
from nmtflow.training.run import TrainingRun
from nmtflow.training.tensorboard import TensorBoardLogger
from nmtflow.training.trainer import TrainerContext, is_main_rank
from nmtflow.utils.errors import UserError
from nmtflow.utils.files import write_json

logger = logging.getLogger(__name__)


def train_model(context: StageContext) -> None:
    if "pretrained" not in context.settings:
        return _run_training(context, _build_training_run(context))
    model = PretrainedModel.from_name_or_path(
        context.inputs["start"], **context.settings["pretrained"]
    )
    # Every rank can read the output directory.
    with tempfile.TemporaryDirectory(dir=context.output_directory) as directory_name:
        examples = _encode_for_pretrained_model(context, model, Path(directory_name))
        training_run = _build_training_run(replace(context, inputs=context.inputs | examples))
        return _run_training(context, replace(training_run, pretrained_model=model))


def _encode_for_pretrained_model(
    context: StageContext, model: PretrainedModel, examples_directory: Path
) -> dict[str, Path]:
    """Encode the input corpora, and return the inputs that `encode` jobs give to other models."""
    tokenizer = PretrainedTokenizer(model)
    directories = {
        role: examples_directory / role for role in context.inputs.keys() & {"domain", "generic"}
    }
    for role, directory in directories.items():
        write_pretrained_examples(tokenizer, StoredCorpus(context.inputs[role]), directory)
    if "generic" in directories:
        return directories | {"excluded by keys": directories["generic"] / KEYS_FILE_NAME}
    return directories


def _run_training(context: StageContext, training_run: TrainingRun) -> None:
    job = TrainingJob(
        training_run,
        context.output_directory,
        context.input_digests,
        context.checkpoint_seconds,
        context.tensorboard_directory,
    )
    layout = RankLayout(context.node_count, context.process_count, context.threads, context.device)
    with context.defer_stop_signals() as is_stop_requested:
        if layout.rank_count > 1:
            callbacks = is_stop_requested, context.record_stop_request, context.record_progress
            return Supervisor(job.run_rank, layout, *callbacks).run_ranks()
        device = choose_device(context.device)
        configure_torch_process(context.threads)
        trainer_context = TrainerContext(
            device,
            log_message=logger.info,
            on_checkpoint_saved=context.record_progress,
            is_stop_requested=is_stop_requested,
        )
        return job.run_rank(trainer_context)


@dataclass(frozen=True)
class TrainingJob:
    """The part of a StageContext that is pickled for each rank."""

    training_run: TrainingRun
    output_directory: Path
    input_digests: dict[str, str]
    checkpoint_seconds: float
    tensorboard_directory: Path | None

    def run_rank(self, context: TrainerContext) -> None:
        """Train, and on rank 0 write the result to `output_directory`."""
        training_run, output_directory = self.training_run, self.output_directory
        if not is_main_rank():
            training_run.train_model(replace(context, checkpoint_seconds=math.inf))
            return
        context = replace(context, checkpoint_seconds=self.checkpoint_seconds)
        if self.tensorboard_directory:
            context = replace(context, on_validation=TensorBoardLogger(self.tensorboard_directory))
        model, history = training_run.train_model(context)
        vocabulary_size = (
            len(model.text_processor.vocabulary.pieces)
            if isinstance(model, TranslationModel)
            else model.network.vocabulary_size
        )
        examples = read_examples(training_run.data_directories[0])
        if evidence := describe_divergence(history, examples, vocabulary_size):
            raise UserError(
                f"Training diverged: {evidence}. {_format_divergence_hint(training_run)}"
            )
        model.provenance["inputs"] = dict(sorted(self.input_digests.items()))
        model.save(output_directory / "model")
        write_json(output_directory / "history.json", history)
        is_new_model = isinstance(training_run.settings, ModelConfig)
        if isinstance(model, TranslationModel) and is_new_model and model.settings.checkpoints:
            _save_checkpoint_ensemble(training_run, model, history["best_steps"], output_directory)


def _build_training_run(context: StageContext) -> TrainingRun:
    inputs, settings = context.inputs, context.settings
    is_fine_tuning = "start" in inputs
    return TrainingRun(
        settings=FineTuningConfig(**settings["further"])
        if is_fine_tuning
        else ModelConfig(**settings["model"]),
        initial_directory=inputs["start" if is_fine_tuning else "text"],
        data_directories=[inputs[role] for role in TRAINING_ROLES if role in inputs],
        dev_path=inputs.get("dev"),
        checkpoint_directory=context.checkpoint_directory,
        generic_directory=inputs.get("generic"),
        generic_fraction=settings.get("generic", 0),
        initial_weights_directory=inputs.get("initial"),
        embeddings_path=inputs.get("vectors"),
        split_sentences=settings.get("split", True),
        excluded_generic_mask=_find_excluded_examples(context),
        config_path=context.labels.get("config_path", ""),
        lora_rank=settings.get("lora_rank"),
    )


def _save_checkpoint_ensemble(
    training_run: TrainingRun, model: TranslationModel, steps: list[int], output_directory: Path
) -> None:
    """Save the snapshots of the first `steps` as the ensemble `output_directory`/checkpoints."""
    checkpoint_count = model.settings.checkpoints or 0
    steps = steps[:checkpoint_count]
    if len(steps) < checkpoint_count:
        logger.warning(
            f"{training_run.config_path}.checkpoints is {checkpoint_count}, but training stopped "
            f"after {len(steps)} validations. Raise patience for a larger ensemble."
        )
    staging_directory = output_directory / "members"
    member_directories = [staging_directory / str(step) for step in steps]
    snapshots = training_run.iter_snapshots(model, steps)
    for member_directory, snapshot in zip(member_directories, snapshots, strict=True):
        snapshot.save(member_directory)
    save_ensemble(member_directories, output_directory / "checkpoints")
    shutil.rmtree(staging_directory)


def _format_divergence_hint(training_run: TrainingRun) -> str:
    if not (config_path := training_run.config_path):
        return "Lower --learning-rate."
    if not isinstance(training_run.settings, ModelConfig):
        return f"Lower {config_path}.learning_rate."
    return f"Lower {config_path}.learning_rate, or raise its warmup or batch_size."


def _find_excluded_examples(context: StageContext) -> Mask | None:
    """Return which generic examples come from a pair in the domain's dev or test sets."""
    if not (keys_path := context.inputs.get("excluded by keys")):
        return None
    example_keys = np.memmap(keys_path, np.uint64, "r").reshape(-1, 3)
    return find_overlap(example_keys, read_held_out_keys(context.list_inputs("excluded")))
