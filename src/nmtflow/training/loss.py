"""The training loss: cross-entropy of tokens and factors, plus guided alignment."""

import math

import torch
from torch import Tensor, nn

from nmtflow.models.dropout import seed_dropout
from nmtflow.models.seq2seq import DecoderOutput, Seq2SeqModel
from nmtflow.training.cross_entropy import EPSILON, FusedLinearCrossEntropy
from nmtflow.training.dataset import Batch
from nmtflow.training.packing import IGNORED_ID, PackedBatch


def compute_alignment_loss(attention: Tensor, alignment_spans: Tensor) -> Tensor:
    """Return the guided alignment loss L_ga (Crego et al., 2016, section 4.4).

    It is the squared distance between `attention` [N, S] and a uniform distribution over each of
    `alignment_spans` [N, 2], summed over the aligned target tokens.
    """
    positions = torch.arange(attention.size(1), device=attention.device)
    start, end = alignment_spans[:, :1], alignment_spans[:, 1:]
    reference_attention = ((start <= positions) & (positions < end)) / (end - start).clamp_min(1)
    return ((attention.float() - reference_attention).square() * (end > start)).sum()


class TrainingLoss(nn.Module):
    """A network's loss. A call returns the training loss and the negative log-likelihood."""

    forward_pass_count = 1
    is_shardable = False
    """Whether CPU threads should each compute a part of a batch."""
    max_batch_tokens = math.inf
    """The padded target token limit of one call."""

    def seed_dropout(self, seed: int, device: torch.device) -> None:
        seed_dropout(seed, device)


def list_trainable_parameters(module: nn.Module) -> dict[str, nn.Parameter]:
    return {name: weight for name, weight in module.named_parameters() if weight.requires_grad}


class TranslationLoss(TrainingLoss):
    def __init__(
        self, network: Seq2SeqModel, label_smoothing: float, rdrop_weight: float = 0
    ) -> None:
        super().__init__()
        self.network = network
        self.label_smoothing = label_smoothing
        self.rdrop_weight = rdrop_weight
        self.forward_pass_count = 2 if rdrop_weight else 1
        # An LSTM's matmuls have few rows, so splitting the weights is faster.
        self.is_shardable = network.config.architecture != "lstm"

    def forward(self, batch: Batch, alignment_loss_weight: float) -> tuple[Tensor, Tensor]:
        """Run the eager network on `batch` and return the result of `compute_loss`."""
        batch = batch.duplicate_for_rdrop() if self.forward_pass_count == 2 else batch
        alignment_weight = alignment_loss_weight or None
        needs_attention = self.needs_attention(alignment_weight)
        decoder_output = self.network(batch.source, batch.decoder_input_ids, needs_attention)
        return self.compute_loss(batch, decoder_output, alignment_weight)

    def needs_attention(self, alignment_weight: Tensor | float | None) -> bool:
        return alignment_weight is not None or self.network.copy_gate is not None

    def compute_loss(
        self,
        batch: Batch | PackedBatch,
        decoder_output: DecoderOutput,
        alignment_weight: Tensor | float | None,
        is_fused: bool = False,
    ) -> tuple[Tensor, Tensor]:
        """Return the training loss and the words' negative log-likelihood, summed over tokens."""
        hidden, attention = (
            None
            if tensor is None
            else tensor.flatten(0, -2).index_select(0, batch.non_padding_indices)
            for tensor in decoder_output
        )
        assert hidden is not None
        loss, word_loss = self._compute_word_loss(batch, hidden, attention, is_fused)
        for column, output_layer in enumerate(self.network.factor_outputs, 1):
            logits, factor_labels = output_layer(hidden).float(), batch.labels[:, column]
            loss = loss + nn.functional.cross_entropy(
                logits, factor_labels, reduction="sum", ignore_index=IGNORED_ID
            )
        if alignment_weight is not None:
            assert attention is not None
            guided_loss = compute_alignment_loss(attention, batch.alignment_spans)
            loss = (1 - alignment_weight) * loss + alignment_weight * guided_loss
        return loss / self.forward_pass_count, word_loss.detach() / self.forward_pass_count

    def _compute_word_loss(
        self, batch: Batch | PackedBatch, hidden: Tensor, attention: Tensor | None, is_fused: bool
    ) -> tuple[Tensor, Tensor]:
        """Return the token loss to differentiate and the negative log-likelihood.

        With a copy gate, a token's probability is a mixture of generating and copying it (Crego et
        al., 2016, section 8.3; See et al., 2017).
        """
        network, labels = self.network, batch.labels[:, 0]
        arguments = (
            hidden,
            network.get_output_weight(),
            labels,
            self.label_smoothing,
            self.rdrop_weight,
        )
        if network.copy_gate is None or attention is None:
            loss, _ = FusedLinearCrossEntropy.apply(*arguments, None, is_fused)
            return loss, loss
        matches_label = (
            network.get_copy_target_ids(batch.get_source_ids(attention.size(1))) == labels[:, None]
        )
        gate_logit = network.copy_gate(hidden)[:, 0].float().clamp(-20, 20)
        copy_probability = gate_logit.exp() * (attention.float() * matches_label).sum(1)
        generation_loss, label_probability = FusedLinearCrossEntropy.apply(
            *arguments, copy_probability.detach(), is_fused
        )
        token_losses = (
            nn.functional.softplus(gate_logit)
            - (label_probability + copy_probability + EPSILON).log()
        )
        word_loss = (token_losses * (labels != IGNORED_ID)).sum()
        return word_loss + generation_loss - generation_loss.detach(), word_loss
