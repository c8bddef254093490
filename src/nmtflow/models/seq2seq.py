"""The interface that training and search use for both architectures."""

from abc import ABC, abstractmethod
from typing import NamedTuple, Protocol, Self

import torch
from torch import Tensor, nn

from nmtflow.config.model import ArchitectureConfig
from nmtflow.models.dimensions import VocabularySizes

PAD_ID, UNK_ID = 0, 1
MASK_VALUE = -3e4
"""Added to attention logits to mask them. It is finite in fp16."""
VOCABULARY_MULTIPLE = 64


def pad_vocabulary(weight: Tensor) -> Tensor:
    """Append zero rows to `weight` [V, D], since cuBLAS is several times slower for an odd V."""
    row_count = -len(weight) % VOCABULARY_MULTIPLE
    return nn.functional.pad(weight, (0, 0, 0, row_count)) if row_count else weight


class DecoderOutput(NamedTuple):
    hidden: Tensor
    """[B, T, D], or [B * K, D] for one step"""
    attention: Tensor | None
    """[B, T, S], or [B * K, S] for one step"""


class DecoderState(Protocol):
    """The decoder's state during incremental decoding."""

    def step(self, previous_ids: Tensor, return_attention: bool) -> DecoderOutput:
        """Decode one step from `previous_ids` [B * K, 1 + factors]."""

    def reorder_state(self, row_indices: Tensor, sentence_indices: Tensor | None) -> None:
        """Gather the state of the hypotheses at `row_indices`.

        `sentence_indices` lists the sentences that remain active, or is None if none has finished.
        """


class Seq2SeqModel(nn.Module, ABC):
    """The base class of encoder-decoder models.

    The last axis of an id tensor holds the token id followed by its factors. Target factors are
    delayed by one step relative to their token. Submodule names are tensor names in saved weights.
    """

    def __init__(
        self,
        config: ArchitectureConfig,
        vocabulary_sizes: VocabularySizes,
        embedding_size: int,
        output_size: int,
    ) -> None:
        super().__init__()
        self.config, self.vocabulary_sizes = config, vocabulary_sizes
        self.words = nn.Embedding(vocabulary_sizes.total, embedding_size)
        self.source_factors = nn.ModuleList(
            nn.Embedding(factor_size, embedding_size)
            for factor_size in vocabulary_sizes.source_factors
        )
        self.target_factors = nn.ModuleList(
            nn.Embedding(factor_size, embedding_size)
            for factor_size in vocabulary_sizes.target_factors
        )
        self.factor_outputs = nn.ModuleList(
            nn.Linear(output_size, factor_size) for factor_size in vocabulary_sizes.target_factors
        )
        self.copy_gate = nn.Linear(output_size, 1) if config.copying else None
        for table in (self.words, *self.source_factors, *self.target_factors):
            nn.init.normal_(table.get_parameter("weight"), std=embedding_size**-0.5)

    @abstractmethod
    def forward(
        self, source: Tensor, decoder_input_ids: Tensor, return_attention: bool
    ) -> DecoderOutput:
        """Decode all steps with teacher forcing.

        `source` is [B, S, 1 + factors] and `decoder_input_ids` is [B, T, 1 + factors].
        """

    @abstractmethod
    def init_decoder_state(self, source: Tensor) -> DecoderState:
        """Encode `source` [B, S, 1 + factors] and return the initial decoder state."""

    def move_to_device(self, device: torch.device, dtype: torch.dtype) -> Self:
        """Move the model to `device` and `dtype`.

        If both already match, the parameters keep their addresses, which CUDA graphs require.
        """
        if (self.words.weight.device, self.words.weight.dtype) == (device, dtype):
            return self
        self.to(device, dtype)
        for module in self.modules():
            # cuDNN needs an LSTM's weights in one buffer, and torch does not flatten bf16 ones.
            if isinstance(module, nn.LSTM) and device.type == "cuda" and dtype == torch.bfloat16:
                flat_weights = nn.utils.parameters_to_vector(module.parameters()).detach()
                nn.utils.vector_to_parameters(flat_weights, module.parameters())
        return self

    def get_output_weight(self) -> Tensor:
        """Return the output projection's weight [V, D]."""
        return self.words.weight[: self.vocabulary_sizes.target]

    def embed_tokens(self, ids: Tensor, factor_embeddings: nn.ModuleList) -> Tensor:
        """Return the sum of the token and factor embeddings of `ids` [..., 1 + factors]."""
        embeddings: Tensor = self.words(ids[..., 0])
        for column, table in enumerate(factor_embeddings, 1):
            embeddings = embeddings + table(ids[..., column])
        return embeddings

    def get_copy_target_ids(self, source: Tensor) -> Tensor:
        """Return the target id [B, S] that copying each source token generates."""
        return source[..., 0].where(source[..., 0] < self.vocabulary_sizes.target, UNK_ID)

    def build_source_mask(self, source: Tensor) -> Tensor:
        """Return the additive padding mask [B, 1, S] for attention scores."""
        return ((source[:, None, :, 0] == PAD_ID) * MASK_VALUE).to(self.words.weight.dtype)
