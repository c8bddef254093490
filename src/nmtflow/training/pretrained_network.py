"""A Hugging Face network and its loss, behind the interfaces that TrainStep uses."""

import math
from contextlib import AbstractContextManager
from typing import Any, Self

import torch
from torch import Tensor, nn

from nmtflow.models.hub import import_huggingface_module
from nmtflow.text.vocabulary import PAD_ID
from nmtflow.training.dataset import Batch
from nmtflow.training.loss import TrainingLoss
from nmtflow.training.pretrained_examples import ID_OFFSET

MAX_CPU_LOGITS = 1 << 27
"""In one micro-batch. A CPU has no out-of-memory error after which a batch could be split."""


class PretrainedNetwork(nn.Module):
    """The weights stay in fp32 and are autocast, so that the frozen ones are never rounded."""

    def __init__(self, model: Any, lora_rank: int | None, dropout: float | None) -> None:
        """Freeze the embeddings of `model`. With `lora_rank`, train only low-rank adapters."""
        super().__init__()
        self.vocabulary_size = len(model.get_output_embeddings().weight)
        self._pad_id = model.config.pad_token_id
        self._start_id = model.generation_config.decoder_start_token_id
        self._dtype = torch.float32
        # Most tokens are absent from a translation memory. Their only gradients would lower their
        # probability, and Adam normalizes those to full-size updates.
        for module in model.modules():
            if isinstance(module, nn.Embedding) or module is model.get_output_embeddings():
                module.requires_grad_(False)
        if dropout is not None:
            _set_dropout(model, dropout)
        self._has_adapters = bool(lora_rank)
        if lora_rank:
            peft = import_huggingface_module("peft")
            options = {"r": lora_rank, "lora_alpha": 2 * lora_rank, "target_modules": "all-linear"}
            model = peft.get_peft_model(model, peft.LoraConfig(**options))
        self.model = model

    def forward(self, batch: Batch) -> Tensor:
        """Return the fp32 logits [N, V] of the labels in `batch`."""
        decoder_input_ids = self._restore_ids(batch.decoder_input_ids)
        decoder_input_ids[:, 0] = self._start_id
        with self._enable_autocast(batch):
            logits: Tensor = self.model(
                **self._get_encoder_inputs(batch),
                decoder_input_ids=decoder_input_ids,
                use_cache=False,
            ).logits
        return logits.flatten(0, 1).index_select(0, batch.non_padding_indices).float()

    def decode_greedily(self, batch: Batch, forced_bos_id: int | None) -> Tensor:
        """Return the translations [B, T] of the sources in `batch`, as the model's own ids."""
        with self._enable_autocast(batch):
            output_ids: Tensor = self.model.generate(
                **self._get_encoder_inputs(batch),
                num_beams=1,
                do_sample=False,
                forced_bos_token_id=forced_bos_id,
                max_new_tokens=batch.decoder_input_ids.size(1) * 3 // 2 + 5,
            )
        return output_ids

    def move_to_device(self, device: torch.device, dtype: torch.dtype) -> Self:
        self._dtype = dtype
        return self.to(device)

    def merge_adapters(self) -> Any:
        """Return the transformers model with the adapters added to its weights. This is final."""
        return self.model.merge_and_unload() if self._has_adapters else self.model

    def _enable_autocast(self, batch: Batch) -> AbstractContextManager[Any]:
        is_enabled = self._dtype != torch.float32
        return torch.autocast(batch.source.device.type, self._dtype, is_enabled)

    def _get_encoder_inputs(self, batch: Batch) -> dict[str, Tensor]:
        attention_mask = (batch.source[..., 0] != PAD_ID).long()
        return {"input_ids": self._restore_ids(batch.source), "attention_mask": attention_mask}

    def _restore_ids(self, ids: Tensor) -> Tensor:
        """Convert the stored ids [B, T, 1] to the model's own ids [B, T]."""
        return (ids[..., 0] - ID_OFFSET).where(ids[..., 0] != PAD_ID, self._pad_id)


class PretrainedLoss(TrainingLoss):
    def __init__(self, network: PretrainedNetwork, label_smoothing: float) -> None:
        super().__init__()
        self.network, self.label_smoothing = network, label_smoothing
        is_cpu = next(network.parameters()).is_cpu
        self.max_batch_tokens = MAX_CPU_LOGITS / network.vocabulary_size if is_cpu else math.inf

    def seed_dropout(self, seed: int, device: torch.device) -> None:
        torch.manual_seed(abs(seed))

    def forward(self, batch: Batch, alignment_loss_weight: float = 0) -> tuple[Tensor, Tensor]:
        """Return the label-smoothed loss and the negative log-likelihood, summed over tokens."""
        log_probabilities = self.network(batch).log_softmax(1)
        labels = batch.labels[:, 0] - ID_OFFSET
        word_loss = nn.functional.nll_loss(log_probabilities, labels, reduction="sum")
        if not self.label_smoothing:
            return word_loss, word_loss.detach()
        uniform_loss = -log_probabilities.mean(1).sum()
        return word_loss.lerp(uniform_loss, self.label_smoothing), word_loss.detach()


def _set_dropout(model: nn.Module, probability: float) -> None:
    """T5 has dropout modules. Marian, M2M-100 and mBART keep the probability in an attribute."""
    for module in model.modules():
        if isinstance(module, nn.Dropout):
            module.p = probability
        elif isinstance(vars(module).get("dropout"), float):
            vars(module)["dropout"] = probability
