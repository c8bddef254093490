"""One training run, from input files to a trained model. Every rank executes the same run."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file

from nmtflow.config.derived_models import FineTuningConfig
from nmtflow.config.model import ModelConfig
from nmtflow.corpus.stored_corpus import read_pairs
from nmtflow.data.dataset import ExampleArrays, read_examples
from nmtflow.models.factory import build_network
from nmtflow.models.model_directory import SavedModel, TranslationModel, get_vocabulary_sizes
from nmtflow.models.pretrained import PretrainedModel
from nmtflow.text.processor import TextProcessor
from nmtflow.training.checkpoints import CheckpointManager
from nmtflow.training.dataset import TrainingDataset
from nmtflow.training.embeddings import EMBEDDING_WEIGHT_NAME
from nmtflow.training.fine_tuning import (
    FrozenMasks,
    GenericDataMix,
    MixedFineTuningDataset,
    load_for_fine_tuning,
)
from nmtflow.training.initialization import copy_initial_weights
from nmtflow.training.pretrained import PretrainedValidator, load_pretrained_for_fine_tuning
from nmtflow.training.schedule import iter_validation_steps
from nmtflow.training.shortlist import learn_shortlist
from nmtflow.training.trainer import (
    ModelValidator,
    TrainableModel,
    Trainer,
    TrainerContext,
    is_main_rank,
)
from nmtflow.training.validation import Validator
from nmtflow.utils.errors import UserError


@dataclass(frozen=True)
class TrainingRun:
    settings: ModelConfig | FineTuningConfig
    initial_directory: Path
    """The text processor's directory or, for fine-tuning, the base model's directory."""
    data_directories: list[Path]
    dev_path: Path | None
    checkpoint_directory: Path
    generic_directory: Path | None = None
    generic_fraction: float = 0
    initial_weights_directory: Path | None = None
    """A model from which a new one copies its initial weights."""
    embeddings_path: Path | None = None
    split_sentences: bool = True
    """Whether dev set lines may be split into sentences for translation."""
    excluded_generic_mask: NDArray[np.bool_] | None = None
    """True for each generic example that must not be sampled."""
    config_path: str = ""
    """The model's path in the config, for messages."""
    pretrained_model: PretrainedModel | None = None
    """The base model, if `initial_directory` holds a Hugging Face model."""
    lora_rank: int | None = None

    def train_model(self, context: TrainerContext) -> tuple[TrainableModel, dict[str, Any]]:
        """Train or fine-tune, and return the model and its history. Only rank 0's are complete."""
        datasets = list(map(read_examples, self.data_directories))
        generic_mix = None
        if self.generic_directory and self.generic_fraction:
            generic_arrays = self._drop_excluded_examples(read_examples(self.generic_directory))
            generic_mix = GenericDataMix(generic_arrays, self.generic_fraction)
        torch.manual_seed(self.settings.seed)
        if self.pretrained_model:
            return self._fine_tune_pretrained(self.pretrained_model, datasets, generic_mix, context)
        if isinstance(self.settings, ModelConfig):
            model, frozen_masks = self._initialize_model(self.settings)
            persistent_settings = self.settings
            shortlist = learn_shortlist(model.text_processor, datasets) if is_main_rank() else None
        else:
            saved_model = SavedModel.load(self.initial_directory)
            model, frozen_masks = load_for_fine_tuning(
                saved_model, self.settings, datasets, generic_mix
            )
            persistent_settings = saved_model.settings
            domain_shortlist = (
                learn_shortlist(model.text_processor, datasets) if is_main_rank() else None
            )
            shortlist = (
                saved_model.shortlist.merge_shortlists([domain_shortlist])
                if saved_model.shortlist and domain_shortlist
                else None
            )
        validator = None
        if self.dev_path:
            validator = Validator(
                model, list(read_pairs(self.dev_path)), context.device, self.split_sentences
            )
        history = self._run_trainer(model, datasets, generic_mix, validator, frozen_masks, context)
        history["settings"] = model.settings.model_dump(mode="json", exclude={"preset"})
        # Save the base model's settings. Otherwise repeated fine-tuning would compound the learning
        # rate reduction.
        return replace(model, settings=persistent_settings, shortlist=shortlist), history

    def iter_snapshots(self, model: TranslationModel, steps: list[int]) -> Iterator[SavedModel]:
        """Yield `model` with the weight snapshot of each of `steps`, which must be best steps."""
        saved_model = model.to_saved_model()
        for step in steps:
            weights = CheckpointManager(self.checkpoint_directory).average_snapshots([step])
            arrays = {name: weight.numpy() for name, weight in weights.items()}
            yield replace(saved_model, weights=arrays, provenance={"steps": [step]})

    def _fine_tune_pretrained(
        self,
        base_model: PretrainedModel,
        datasets: list[ExampleArrays],
        generic_mix: GenericDataMix | None,
        context: TrainerContext,
    ) -> tuple[TrainableModel, dict[str, Any]]:
        assert isinstance(self.settings, FineTuningConfig)
        generic_fraction = generic_mix.fraction if generic_mix else 0
        model = load_pretrained_for_fine_tuning(
            base_model, self.settings, self.lora_rank, datasets, generic_fraction, context.device
        )
        validator = None
        if self.dev_path:
            validator = PretrainedValidator(model, list(read_pairs(self.dev_path)), context.device)
        history = self._run_trainer(model, datasets, generic_mix, validator, {}, context)
        history["settings"] = model.settings.get_training_config().model_dump(mode="json")
        return model, history

    def _run_trainer(
        self,
        model: TrainableModel,
        datasets: list[ExampleArrays],
        generic_mix: GenericDataMix | None,
        validator: ModelValidator | None,
        frozen_masks: FrozenMasks,
        context: TrainerContext,
    ) -> dict[str, Any]:
        """Train `model` in place, and return its history."""
        settings = model.settings
        dataset = (
            MixedFineTuningDataset(datasets, generic_mix, settings)
            if generic_mix
            else TrainingDataset(datasets, settings)
        )
        self._check_checkpoint_count(dataset, settings)
        trainer = Trainer(
            model, dataset, validator, frozen_masks, self.checkpoint_directory, context
        )
        trainer.run_training()
        if generic_mix and self.generic_directory:
            datasets = [*datasets, read_examples(self.generic_directory)]
        statistics = {
            "parameters": sum(weight.numel() for weight in model.network.parameters()),
            "best_steps": trainer.get_best_steps(),
            "compile_seconds": trainer.compile_seconds,
            "examples": {
                "available": sum(int(arrays.examples[:, 2].sum()) for arrays in datasets),
                "over_max_length": dataset.over_length_count,
                "trained": dataset.trained_count,
            },
        }
        return asdict(trainer.state) | model.provenance | statistics

    def _check_checkpoint_count(self, dataset: TrainingDataset, settings: ModelConfig) -> None:
        """Refuse to start a training that cannot give `settings.checkpoints` snapshots."""
        if not settings.checkpoints or any(self.checkpoint_directory.glob("*.safetensors")):
            return
        steps = iter_validation_steps(settings, lambda epoch: len(dataset.get_epoch_batches(epoch)))
        if (count := len(list(islice(steps, settings.checkpoints)))) < settings.checkpoints:
            raise UserError(
                f"{self.config_path}.checkpoints is {settings.checkpoints}, but the validation "
                f"count of this training is {count}. Lower {self.config_path}.checkpoints or "
                f"{self.config_path}.validate_every."
            )

    def _drop_excluded_examples(self, arrays: ExampleArrays) -> ExampleArrays:
        if self.excluded_generic_mask is None:
            return arrays
        example_table = arrays.examples.copy()
        example_table[self.excluded_generic_mask, 2] = 0
        if not example_table[:, 2].any():
            raise UserError("Every generic pair is in the domain's dev or test sets.")
        return arrays._replace(examples=example_table)

    def _initialize_model(self, settings: ModelConfig) -> tuple[TranslationModel, FrozenMasks]:
        text_processor = TextProcessor.from_directory(self.initial_directory)
        network = build_network(
            settings.get_architecture_config(), get_vocabulary_sizes(text_processor)
        )
        if self.initial_weights_directory:
            copy_initial_weights(SavedModel.load(self.initial_weights_directory), network)
        frozen_masks = {}
        if self.embeddings_path:
            pretrained = load_file(self.embeddings_path)
            embedding_table = network.words.weight.detach()
            embedding_table[pretrained["ids"]] = pretrained["vectors"]
            if settings.embeddings and settings.embeddings.frozen:
                frozen_masks[EMBEDDING_WEIGHT_NAME] = torch.zeros_like(
                    embedding_table, dtype=torch.bool
                )
                frozen_masks[EMBEDDING_WEIGHT_NAME][pretrained["ids"]] = True
        return TranslationModel(network, text_processor, settings, {}), frozen_masks
