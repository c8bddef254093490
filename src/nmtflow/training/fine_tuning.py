"""Fine-tuning: derived hyperparameters, frozen weights and mixing with generic data."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nmtflow.config.derived_models import FineTuningConfig
from nmtflow.config.model import GuidedAlignmentConfig, ModelConfig, TrainingConfig
from nmtflow.data.dataset import ExampleArrays
from nmtflow.models.model_directory import SavedModel, TranslationModel
from nmtflow.text.vocabulary import BOS_ID
from nmtflow.training import schedule
from nmtflow.training.dataset import TrainingDataset
from nmtflow.training.embeddings import EMBEDDING_WEIGHT_NAME, list_vocabulary_weight_names

FrozenMasks = dict[str, Tensor]

LEARNING_RATE_FACTOR, MIXED_LEARNING_RATE_FACTOR = 0.5, 0.4
"""Multipliers of the base learning rate. The second applies with generic data, to limit forgetting.
"""
STEPS_PER_EPOCH = 40
MIN_BATCH_SIZE = {"tokens": 256, "sentences": 8}


class GenericDataMix(NamedTuple):
    arrays: ExampleArrays
    fraction: float
    """The fraction of each epoch's examples that is generic."""


def load_for_fine_tuning(
    saved_model: SavedModel,
    config: FineTuningConfig,
    datasets: Sequence[ExampleArrays],
    generic_mix: GenericDataMix | None,
) -> tuple[TranslationModel, FrozenMasks]:
    """Return the model to fine-tune, and masks of the weight entries that must not change."""
    settings = derive_fine_tuning_config(
        saved_model.settings, config, datasets, generic_mix.fraction if generic_mix else 0
    )
    provenance = {
        "further": config.model_dump(mode="json", include=set(FineTuningConfig.model_fields))
    }
    provenance |= {
        key: saved_model.provenance[key] for key in saved_model.provenance.keys() & {"pruned"}
    }
    model = TranslationModel.from_saved_model(
        replace(saved_model, settings=settings, provenance=provenance, shortlist=None)
    )
    weights = dict(model.network.named_parameters())
    frozen_masks = {
        name: weight == 0
        for name, weight in weights.items()
        if weight.ndim == 2 and "pruned" in provenance
    }
    # A token absent from the data only gets gradients that lower its probability, and Adam
    # normalizes those to full-size updates. Its rows are therefore frozen.
    absent_mask = _get_absent_token_mask(
        [*datasets, generic_mix.arrays] if generic_mix else datasets,
        len(weights[EMBEDDING_WEIGHT_NAME]),
    )
    freeze_embeddings = bool(settings.embeddings and settings.embeddings.frozen)
    for name in list_vocabulary_weight_names(settings):
        frozen_rows = absent_mask[: len(weights[name]), None] | (
            freeze_embeddings and name == EMBEDDING_WEIGHT_NAME
        )
        frozen_masks[name] = frozen_rows.expand_as(weights[name]) | frozen_masks.get(name, False)
    return model, frozen_masks


def derive_fine_tuning_config(
    base_config: ModelConfig,
    config: FineTuningConfig,
    datasets: Sequence[ExampleArrays],
    generic_fraction: float,
) -> ModelConfig:
    """Return `base_config` with the hyperparameters for fine-tuning on `datasets`."""
    data_size = sum(
        int(np.einsum("i,i", table[:, 1], table[:, 2], dtype=np.int64))
        if base_config.batch_unit == "tokens"
        else int(table[:, 2].sum())
        for table in (dataset.examples for dataset in datasets)
    )
    max_update_size = max(
        MIN_BATCH_SIZE[base_config.batch_unit],
        int(data_size / (1 - generic_fraction)) // STEPS_PER_EPOCH,
    )
    batch_size = config.batch_size or min(base_config.batch_size, max_update_size)
    accumulation_steps = (
        1 if config.batch_size else min(base_config.accumulate, max_update_size // batch_size)
    )
    # Gradient noise grows as the inverse square root of the batch size.
    batch_size_factor = min(
        1.0,
        math.sqrt(
            batch_size * accumulation_steps / (base_config.batch_size * base_config.accumulate)
        ),
    )
    learning_rate = (
        base_config.learning_rate
        * batch_size_factor
        * (MIXED_LEARNING_RATE_FACTOR if generic_fraction else LEARNING_RATE_FACTOR)
    )
    overrides = {
        "epochs": config.steps or config.epochs,
        "max_steps": config.steps,
        "patience": None if config.steps else base_config.patience,
        "learning_rate": config.learning_rate or learning_rate,
        "schedule": "linear",
        "batch_size": batch_size,
        "accumulate": accumulation_steps,
        "stages": 1,
        "dropout": base_config.dropout if config.dropout is None else config.dropout,
        "guided_alignment": GuidedAlignmentConfig(
            weight=schedule.get_alignment_loss_weight(base_config, base_config.epochs - 1)
        ),
        "checkpoints": None,
        "seed": config.seed,
    }
    return base_config.model_copy(update=overrides)


def _get_absent_token_mask(datasets: Sequence[ExampleArrays], vocabulary_size: int) -> Tensor:
    """Return a mask [vocabulary_size] of the token ids that do not occur in `datasets`."""
    absent_mask = np.ones(vocabulary_size, np.bool_)
    absent_mask[BOS_ID] = False
    for token_array in (side for dataset in datasets for side in (dataset.source, dataset.target)):
        for start in range(0, len(token_array), 1 << 22):
            absent_mask[token_array[start : start + (1 << 22), 0]] = False
    return torch.from_numpy(absent_mask)


class MixedFineTuningDataset(TrainingDataset):
    """All in-domain examples plus a fraction of generic examples, resampled in each epoch."""

    def __init__(
        self,
        datasets: Sequence[ExampleArrays],
        generic_mix: GenericDataMix,
        settings: TrainingConfig,
    ) -> None:
        generic_arrays, fraction = generic_mix
        super().__init__([*datasets, generic_arrays], settings)
        self._generic_sample_count = round(
            sum(dataset.examples[:, 2].sum() for dataset in datasets) * fraction / (1 - fraction)
        )

    def _get_repeats(self, epoch: int) -> list[NDArray[Any]]:
        *domain_repeats, weights = super()._get_repeats(epoch)
        rng = np.random.default_rng([self._settings.seed, epoch, 1])
        return [
            *domain_repeats,
            rng.multinomial(self._generic_sample_count, weights / weights.sum()),
        ]
