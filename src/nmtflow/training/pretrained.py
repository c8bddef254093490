"""Fine-tuning of a Hugging Face model: its hyperparameters, its validation and its result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from nmtflow.config.derived_models import FineTuningConfig
from nmtflow.config.model import GuidedAlignmentConfig, ModelConfig, TrainingConfig
from nmtflow.corpus.annotations import strip_annotations
from nmtflow.corpus.stored_corpus import SentencePair
from nmtflow.data.dataset import ExampleArrays
from nmtflow.evaluation.metrics import create_bleu_metric
from nmtflow.models.hardware import choose_dtype
from nmtflow.models.huggingface import PretrainedTokenizer, load_network, save_pretrained_model
from nmtflow.models.pretrained import PretrainedModel
from nmtflow.training.dataset import TrainingDataset
from nmtflow.training.fine_tuning import derive_fine_tuning_config
from nmtflow.training.pretrained_examples import encode_pretrained_pairs
from nmtflow.training.pretrained_network import PretrainedLoss, PretrainedNetwork
from nmtflow.training.validation import sample_validation_pairs

T5_MODEL_TYPES = ("t5", "mt5", "umt5")
LORA_LEARNING_RATE_FACTOR = 4
MAX_VALIDATION_PAIRS = 500


@dataclass
class FineTunedModel:
    base_model: PretrainedModel
    network: PretrainedNetwork
    tokenizer: PretrainedTokenizer
    settings: ModelConfig
    """Only the fields of TrainingConfig apply."""
    provenance: dict[str, Any]

    def save(self, output_directory: Path) -> None:
        network = self.network.merge_adapters()
        save_pretrained_model(
            self.base_model, network, self.tokenizer, output_directory, self.provenance
        )


def load_pretrained_for_fine_tuning(
    base_model: PretrainedModel,
    config: FineTuningConfig,
    lora_rank: int | None,
    datasets: Sequence[ExampleArrays],
    generic_fraction: float,
    device: torch.device,
) -> FineTunedModel:
    network = load_network(base_model)
    # T5 has much larger weights than the other architectures. It was trained without label
    # smoothing, and its activations overflow in fp16.
    is_t5 = network.config.model_type in T5_MODEL_TYPES
    base_config = ModelConfig(
        learning_rate=(1.5e-3 if is_t5 else 1e-4) * (LORA_LEARNING_RATE_FACTOR if lora_rank else 1),
        label_smoothing=0 if is_t5 else 0.1,
        precision="fp32" if is_t5 and choose_dtype(device) == torch.float16 else "auto",
        batch_size=2048,
        warmup=100,
        validate_every=500,
        average=2,
        guided_alignment=GuidedAlignmentConfig(weight=0),
    )
    further = config.model_dump(mode="json", include=set(FineTuningConfig.model_fields))
    return FineTunedModel(
        base_model,
        PretrainedNetwork(network, lora_rank, config.dropout),
        PretrainedTokenizer(base_model),
        derive_fine_tuning_config(base_config, config, datasets, generic_fraction),
        {"further": further | {"lora_rank": lora_rank}},
    )


class PretrainedValidator:
    """Scores the dev pairs that are within the model's `max_length`."""

    def __init__(
        self, model: FineTunedModel, dev_pairs: Sequence[SentencePair], device: torch.device
    ) -> None:
        self._model = model
        pairs = sample_validation_pairs(dev_pairs, MAX_VALIDATION_PAIRS)
        dataset = TrainingDataset(
            [encode_pretrained_pairs(model.tokenizer, ((pair, 1) for pair in pairs))],
            TrainingConfig(batch_size=1024, max_length=model.settings.max_length),
        )
        batch_indices = dataset.get_epoch_batches(0)
        self._batches = [dataset.collate_batch(indices).to(device) for indices in batch_indices]
        references = [
            strip_annotations(pairs[index][1]) for indices in batch_indices for index in indices
        ]
        self._bleu_metric = create_bleu_metric(model.base_model.languages[1], [references])

    def warm_up(self) -> None:
        """There are no kernels to compile."""

    @torch.no_grad()
    def __call__(self) -> tuple[float, float]:
        """Return the network's perplexity per subword and its BLEU with greedy decoding."""
        network, tokenizer = self._model.network.eval(), self._model.tokenizer
        loss_function = PretrainedLoss(network, 0)
        loss = sum(float(loss_function(batch)[1]) for batch in self._batches)
        token_count = sum(len(batch.labels) for batch in self._batches)
        texts = [
            text
            for batch in self._batches
            for text in tokenizer.tokenizer.batch_decode(
                network.decode_greedily(batch, tokenizer.forced_bos_id), skip_special_tokens=True
            )
        ]
        perplexity = math.exp(min(loss / token_count, 50))
        return perplexity, self._bleu_metric.corpus_score(texts, None).score
