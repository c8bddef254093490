"""The base class of both architectures: embeddings, output layers and weight loading."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from nmtflow.backends.cpu.gemm import PackedArray
from nmtflow.backends.cpu.packed_weights import Linear, WeightMatrix, allocate_aligned
from nmtflow.config.model import ArchitectureConfig
from nmtflow.models.dimensions import VocabularySizes
from nmtflow.models.weights import Weights
from nmtflow.utils.arrays import FloatArray, IntArray


class CpuDecoderState(Protocol):
    """The decoder state of one batch during a search."""

    def step(self, previous_ids: IntArray) -> tuple[FloatArray, FloatArray]:
        """Return hidden states [R, D] and attention [R, S] for `previous_ids` [R, 1 + factors]."""

    def reorder_state(self, parent_rows: IntArray, sentence_indices: IntArray | None) -> None:
        """Continue from the hypotheses in `parent_rows`.

        `sentence_indices` lists the sentences that remain active, or is None if all of them do.
        """


class CpuSeq2SeqModel(ABC):
    def __init__(
        self,
        architecture: ArchitectureConfig,
        sizes: VocabularySizes,
        weights: Weights,
        use_int8: bool,
        embedding_width: int,
        output_width: int,
    ) -> None:
        self.architecture = architecture
        self.sizes = sizes
        self._weights = weights
        self.use_int8 = use_int8
        self.output_weight = self._word_embeddings = self.load_matrix(
            "words", sizes.total, embedding_width
        )
        self.source_factors, self.target_factors = (
            [
                self.load_matrix(f"{side}_factors.{index}", size, embedding_width)
                for index, size in enumerate(factor_sizes)
            ]
            for side, factor_sizes in (
                ("source", sizes.source_factors),
                ("target", sizes.target_factors),
            )
        )
        self.factor_outputs = [
            self.load_linear(f"factor_outputs.{index}", output_width, size)
            for index, size in enumerate(sizes.target_factors)
        ]
        self.copy_gate = (
            self.load_linear("copy_gate", output_width, 1) if architecture.copying else None
        )

    @abstractmethod
    def init_decoder_state(self, source: IntArray, lengths: IntArray) -> CpuDecoderState:
        """Encode `source` [N, 1 + factors], whose sentences have the given `lengths` [B]."""

    def get_weight(self, name: str, *expected_shape: int) -> FloatArray:
        """Return the tensor `name` after checking its shape, since the kernels check no bounds."""
        weight = self._weights[name]
        if weight.shape != expected_shape:
            raise ValueError(f"{name} has shape {weight.shape}, expected {expected_shape}")
        return weight

    def load_matrix(self, name: str, row_count: int, width: int) -> WeightMatrix:
        return WeightMatrix.from_weight(
            self.get_weight(f"{name}.weight", row_count, width), None, self.use_int8
        )

    def load_linear(self, name: str, input_width: int, output_width: int) -> Linear:
        bias = (
            self.get_weight(f"{name}.bias", output_width)
            if f"{name}.bias" in self._weights
            else None
        )
        return Linear(
            self.get_weight(f"{name}.weight", output_width, input_width), bias, self.use_int8
        )

    def allocate_kv_cache(self, *shape: int) -> PackedArray:
        """Return an uninitialized KV cache. With int8 it is bf16, as reads are bandwidth-bound."""
        return allocate_aligned(shape, np.uint16 if self.use_int8 else np.float32)

    def embed_tokens(
        self, ids: IntArray, factor_tables: Sequence[WeightMatrix], scale: float
    ) -> FloatArray:
        """Return the scaled sum of the word and factor embeddings of `ids` [rows, 1 + factors]."""
        vectors = np.zeros((len(ids), self._word_embeddings.width), np.float32)
        for column, table in enumerate([self._word_embeddings, *factor_tables]):
            table.add_rows(ids[:, column].copy(), scale, vectors)
        return vectors
