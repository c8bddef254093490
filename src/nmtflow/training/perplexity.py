"""Compute a model's perplexity on reference translations."""

import math
from collections.abc import Iterable
from pathlib import Path

import torch

from nmtflow.config.model import TrainingConfig
from nmtflow.corpus.stored_corpus import SentencePair
from nmtflow.data.encode import encode_validation_pairs
from nmtflow.models.hardware import choose_device, choose_dtype
from nmtflow.models.model_directory import TranslationModel, list_ensemble_members
from nmtflow.models.seq2seq import Seq2SeqModel
from nmtflow.training.dataset import TrainingDataset
from nmtflow.training.loss import TranslationLoss


class PerplexityEvaluator:
    """Computes perplexity per subword on the pairs within the model's `max_length`."""

    def __init__(
        self, model: TranslationModel, pairs: Iterable[SentencePair], device: torch.device
    ) -> None:
        batch_size = 8192 if device.type == "cuda" else 2048
        batching_config = TrainingConfig(
            batch_size=batch_size, max_length=model.settings.max_length
        )
        self._dataset = TrainingDataset(
            [encode_validation_pairs(model.text_processor, pairs)], batching_config
        )

    @torch.no_grad()
    def __call__(self, network: Seq2SeqModel) -> float:
        device, loss_function = network.words.weight.device, TranslationLoss(network.eval(), 0.0)
        batches = [
            self._dataset.collate_batch(indices) for indices in self._dataset.get_epoch_batches(0)
        ]
        losses = [loss_function(batch.to(device), 0.0)[1] for batch in batches]
        loss = sum(torch.stack(losses).tolist())
        return math.exp(min(loss / sum(len(batch.non_padding_indices) for batch in batches), 50))


def compute_perplexity(
    model_directory: Path, pairs: Iterable[SentencePair], requested_device: str = "auto"
) -> float | None:
    """Return the perplexity of the model in `model_directory` on `pairs`.

    Return None for an ensemble, or if no pair is non-empty and within `max_length`.
    """
    if list_ensemble_members(model_directory) != [model_directory]:
        return None
    model, device = TranslationModel.load(model_directory), choose_device(requested_device)
    non_empty_pairs = [pair for pair in pairs if all(map(str.strip, pair))]
    lengths = encode_validation_pairs(model.text_processor, non_empty_pairs).examples[:, :2]
    if not (lengths.max(1) <= model.settings.max_length).any():
        return None
    return PerplexityEvaluator(model, non_empty_pairs, device)(
        model.network.move_to_device(device, choose_dtype(device))
    )
