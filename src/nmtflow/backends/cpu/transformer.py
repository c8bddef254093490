"""CPU inference of `nmtflow.models.transformer`."""

import numpy as np

from nmtflow.backends.cpu.base import CpuSeq2SeqModel
from nmtflow.backends.cpu.gemm import ROW_BLOCK_SIZE, PackedArray
from nmtflow.backends.cpu.layers import KvCacheView, apply_layer_norm, write_kv_cache
from nmtflow.backends.cpu.sublayers import SublayerWeights, add_attention, add_feed_forward
from nmtflow.config.model import ArchitectureConfig
from nmtflow.models.dimensions import (
    VocabularySizes,
    get_alignment_layer_index,
    get_positional_encodings,
)
from nmtflow.models.weights import Weights
from nmtflow.utils.arrays import FloatArray, IntArray

_NO_ATTENTION = np.empty((0, 0), np.float32)


class CpuTransformer(CpuSeq2SeqModel):
    def __init__(
        self,
        architecture: ArchitectureConfig,
        sizes: VocabularySizes,
        weights: Weights,
        use_int8: bool,
    ) -> None:
        width, feed_forward_width = architecture.width, architecture.feed_forward
        super().__init__(architecture, sizes, weights, use_int8, width, width)

        def load_norm(name: str) -> tuple[FloatArray, FloatArray]:
            return self.get_weight(f"{name}.weight", width), self.get_weight(f"{name}.bias", width)

        def load_sublayer(
            name: str, inner_name: str, inner_width: int, output_input_width: int = width
        ) -> SublayerWeights:
            inner_panels = self.load_linear(f"{name}.{inner_name}", width, inner_width).panels
            output_panels = self.load_linear(f"{name}.output", output_input_width, width).panels
            return SublayerWeights(
                *load_norm(f"{name}.norm"), inner_width, *inner_panels, *output_panels
            )

        def load_layer(name: str) -> tuple[SublayerWeights, SublayerWeights]:
            attention = load_sublayer(f"{name}.attention", "projection", 3 * width)
            return attention, load_sublayer(
                f"{name}.feed_forward", "inner", feed_forward_width, feed_forward_width
            )

        decoder_names = [
            f"decoder.{layer_index}" for layer_index in range(architecture.decoder_layers)
        ]
        self.encoder = [
            load_layer(f"encoder.{layer_index}")
            for layer_index in range(architecture.encoder_layers)
        ]
        self.decoder = list(map(load_layer, decoder_names))
        self.cross_attentions = [
            load_sublayer(f"{name}.source", "query", width) for name in decoder_names
        ]
        self.kv_projections = [
            self.load_linear(f"{name}.source.projection", width, 2 * width)
            for name in decoder_names
        ]
        self.encoder_norm, self.decoder_norm = load_norm("encoder_norm"), load_norm("decoder_norm")
        self.cache_pool: list[PackedArray] = []

    def init_decoder_state(
        self, source: IntArray, lengths: IntArray
    ) -> "CpuTransformerDecoderState":
        cross_attention_cache = self.allocate_kv_cache(
            len(self.kv_projections), len(source), 2 * self.architecture.width
        )
        # Encode in chunks, so that a layer's output is still in the CPU cache for the next layer.
        ends, chunk_size = np.cumsum(lengths), max(1, ROW_BLOCK_SIZE // int(lengths.max()))
        for chunk_start in range(0, len(lengths), chunk_size):
            token_span = slice(
                ends[chunk_start] - lengths[chunk_start],
                ends[chunk_start : chunk_start + chunk_size][-1],
            )
            encoded = self._encode_sentences(
                source[token_span], lengths[chunk_start : chunk_start + chunk_size]
            )
            for projection, kv_cache in zip(
                self.kv_projections, cross_attention_cache, strict=True
            ):
                write_kv_cache(projection(encoded), kv_cache[token_span])
        return CpuTransformerDecoderState(
            self, cross_attention_cache, KvCacheView.from_sentence_lengths(lengths)
        )

    def _encode_sentences(self, source: IntArray, lengths: IntArray) -> FloatArray:
        view, width = KvCacheView.from_sentence_lengths(lengths), self.architecture.width
        sentence_indices = np.repeat(np.arange(len(lengths)), lengths)
        kv_cache = self.allocate_kv_cache(len(source), 2 * width)
        head_count = self.architecture.heads
        x = self.embed_tokens(source, self.source_factors, width**0.5)
        positions = np.arange(len(x)) - view.slots[sentence_indices, 0]
        x += get_positional_encodings(view.slots.shape[1], width)[positions]
        for attention, feed_forward in self.encoder:
            add_attention(
                *attention, x, kv_cache, *view, sentence_indices, head_count, _NO_ATTENTION
            )
            add_feed_forward(*feed_forward, x)
        return apply_layer_norm(x, *self.encoder_norm)


class CpuTransformerDecoderState:
    """Keys and values never move. `_slot_table` [R, steps] holds each hypothesis's cache slots."""

    def __init__(
        self, network: CpuTransformer, cross_attention_cache: PackedArray, source_view: KvCacheView
    ) -> None:
        self._network = network
        self._cross_attention_cache = cross_attention_cache
        self._source_view = source_view
        self._active_sentences = np.arange(len(source_view.lengths))
        self._slot_table = np.empty((len(self._active_sentences), 0), np.int64)
        self._slot_count = 0
        try:
            self._self_attention_cache = network.cache_pool.pop()
        except IndexError:
            self._self_attention_cache = network.allocate_kv_cache(
                len(cross_attention_cache), 0, 2 * network.architecture.width
            )

    def __del__(self) -> None:
        # A new allocation per batch would cause a page fault for each step of each hypothesis.
        self._network.cache_pool.append(self._self_attention_cache)

    def step(self, previous_ids: IntArray) -> tuple[FloatArray, FloatArray]:
        network = self._network
        architecture = self._network.architecture
        position = self._slot_table.shape[1]
        rows, first_slot = np.arange(len(previous_ids)), self._allocate_slots(len(previous_ids))
        self._slot_table = np.concatenate([self._slot_table, rows[:, None] + first_slot], 1)
        self_arguments = (
            self._slot_table,
            np.full(len(rows), position + 1),
            rows,
            architecture.heads,
        )
        cross_arguments = (
            *self._source_view,
            self._active_sentences.repeat(len(rows) // len(self._active_sentences)),
            architecture.heads,
        )
        alignment = np.zeros((len(rows), self._source_view.slots.shape[1]), np.float32)
        x = network.embed_tokens(previous_ids, network.target_factors, architecture.width**0.5)
        x += get_positional_encodings(position + 1, architecture.width)[position]
        for layer_index, (attention, feed_forward) in enumerate(network.decoder):
            alignment_output = (
                alignment
                if layer_index == get_alignment_layer_index(architecture.decoder_layers)
                else _NO_ATTENTION
            )
            add_attention(
                *attention,
                x,
                self._self_attention_cache[layer_index, : self._slot_count],
                *self_arguments,
                _NO_ATTENTION,
            )
            add_attention(
                *network.cross_attentions[layer_index],
                x,
                self._cross_attention_cache[layer_index],
                *cross_arguments,
                alignment_output,
            )
            add_feed_forward(*feed_forward, x)
        return apply_layer_norm(x, *network.decoder_norm), alignment

    def reorder_state(self, parent_rows: IntArray, sentence_indices: IntArray | None) -> None:
        self._slot_table = self._slot_table[parent_rows]
        if sentence_indices is not None:
            self._active_sentences = self._active_sentences[sentence_indices]

    def _allocate_slots(self, count: int) -> int:
        """Reserve `count` self-attention cache slots, and return the index of the first."""
        first_slot = self._slot_count
        (layer_count, capacity, kv_width) = self._self_attention_cache.shape
        self._slot_count += count
        if self._slot_count > capacity:
            new_cache = self._network.allocate_kv_cache(
                layer_count, max(2 * self._slot_count, 4096), kv_width
            )
            new_cache[:, :first_slot] = self._self_attention_cache[:, :first_slot]
            self._self_attention_cache = new_cache
        return first_slot
