"""A pre-norm Transformer (Vaswani et al., 2017) with sinusoidal positions and tied embeddings."""

from collections.abc import Callable
from functools import cache, partial
from typing import cast

import torch
from torch import Tensor, nn

from nmtflow.config.model import ArchitectureConfig
from nmtflow.models.attention import (
    AttentionOutput,
    compute_attention,
    compute_sequence_attention,
    split_heads,
)
from nmtflow.models.dimensions import (
    VocabularySizes,
    get_alignment_layer_index,
    get_positional_encodings,
)
from nmtflow.models.dropout import Dropout
from nmtflow.models.packed_layout import PackedBatchLayout
from nmtflow.models.seq2seq import DecoderOutput, Seq2SeqModel

KeysValues = tuple[Tensor, ...]


@cache
def _get_position_table(
    length: int, width: int, dtype: torch.dtype, device: torch.device
) -> Tensor:
    with torch.inference_mode(False):
        return torch.from_numpy(get_positional_encodings(length, width)).to(device, dtype)


class SelfAttention(nn.Module):
    def __init__(self, config: ArchitectureConfig) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(config.width)
        self.projection = nn.Linear(config.width, 3 * config.width)
        self.output = nn.Linear(config.width, config.width)
        self.dropout = Dropout(config.dropout)

    def forward(self, x: Tensor, attention_function: Callable[[Tensor], AttentionOutput]) -> Tensor:
        context, _ = attention_function(self.projection(self.norm(x)))
        return cast(Tensor, self.dropout(self.output(context), x))


class CrossAttention(nn.Module):
    def __init__(self, config: ArchitectureConfig) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(config.width)
        self.query = nn.Linear(config.width, config.width)
        self.projection = nn.Linear(config.width, 2 * config.width)
        self.output = nn.Linear(config.width, config.width)
        self.dropout = Dropout(config.dropout)

    def forward(
        self, x: Tensor, attention_function: Callable[[Tensor], AttentionOutput]
    ) -> AttentionOutput:
        context, weights = attention_function(self.query(self.norm(x)))
        return self.dropout(self.output(context), x), weights


class FeedForward(nn.Module):
    def __init__(self, config: ArchitectureConfig) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(config.width)
        self.inner = nn.Linear(config.width, config.feed_forward)
        self.output = nn.Linear(config.feed_forward, config.width)
        self.dropout = Dropout(config.dropout)

    def forward(self, x: Tensor) -> Tensor:
        return cast(Tensor, self.dropout(self.output(self.inner(self.norm(x)).relu_()), x))


class EncoderLayer(nn.Module):
    def __init__(self, config: ArchitectureConfig) -> None:
        super().__init__()
        self.attention = SelfAttention(config)
        self.feed_forward = FeedForward(config)


class DecoderLayer(EncoderLayer):
    def __init__(self, config: ArchitectureConfig) -> None:
        super().__init__(config)
        self.source = CrossAttention(config)


class Transformer(Seq2SeqModel):
    def __init__(self, config: ArchitectureConfig, vocabulary_sizes: VocabularySizes) -> None:
        super().__init__(config, vocabulary_sizes, config.width, config.width)
        self.encoder_layers = [EncoderLayer(config) for _ in range(config.encoder_layers)]
        self.decoder_layers = [DecoderLayer(config) for _ in range(config.decoder_layers)]
        self.encoder = nn.ModuleList(self.encoder_layers)
        self.decoder = nn.ModuleList(self.decoder_layers)
        self.encoder_norm = nn.LayerNorm(config.width)
        self.decoder_norm = nn.LayerNorm(config.width)
        self.dropout = Dropout(config.dropout)
        self.alignment_layer = get_alignment_layer_index(config.decoder_layers)
        for module in self.modules():
            if isinstance(module, nn.Linear):
                nn.init.xavier_uniform_(module.weight)
                nn.init.zeros_(module.bias)

    def forward(
        self, source: Tensor, decoder_input_ids: Tensor, return_attention: bool
    ) -> DecoderOutput:
        state = TeacherForcingState(self, source, decoder_input_ids)
        x = state.target_layout.pack_rows(
            self.embed_with_positions(decoder_input_ids, self.target_factors, 0)
        )
        hidden, attention = self.run_decoder_layers(x, state, return_attention)
        unpack_rows = state.target_layout.unpack_rows
        return DecoderOutput(
            unpack_rows(hidden), None if attention is None else unpack_rows(attention)
        )

    def init_decoder_state(self, source: Tensor) -> "IncrementalDecoderState":
        return IncrementalDecoderState(self, source)

    def encode_source(self, source: Tensor, layout: PackedBatchLayout) -> list[Tensor]:
        """Return each decoder layer's cross-attention keys and values [source rows, 2D]."""

        def compute_self_attention(rows: Tensor) -> AttentionOutput:
            return compute_sequence_attention(
                rows, rows, (layout, layout), self.config.width, self.config.heads
            )

        x = self.dropout(
            layout.pack_rows(self.embed_with_positions(source, self.source_factors, 0))
        )
        for layer in self.encoder_layers:
            x = layer.feed_forward(layer.attention(x, compute_self_attention))
        encoder_output = self.encoder_norm(x)
        return [layer.source.projection(encoder_output) for layer in self.decoder_layers]

    def run_decoder_layers(
        self,
        x: Tensor,
        state: "TeacherForcingState | IncrementalDecoderState",
        return_attention: bool,
    ) -> DecoderOutput:
        """Apply the decoder to `x` [rows, D], delegating attention to `state`."""
        x, attention = self.dropout(x), None
        for layer_index, layer in enumerate(self.decoder_layers):
            return_weights = return_attention and layer_index == self.alignment_layer
            x = layer.attention(x, partial(state.compute_self_attention, layer_index))
            x, weights = layer.source(
                x, partial(state.compute_cross_attention, layer_index, return_weights)
            )
            attention = weights if return_weights else attention
            x = layer.feed_forward(x)
        return DecoderOutput(self.decoder_norm(x), attention)

    def embed_with_positions(
        self, ids: Tensor, factor_embeddings: nn.ModuleList, start_position: int
    ) -> Tensor:
        """Return scaled embeddings plus positional encodings [B, T, D], from `start_position`."""
        embeddings = self.embed_tokens(ids, factor_embeddings)
        width = self.config.width
        end_position = start_position + ids.size(1)
        position_table = _get_position_table(
            1 << end_position.bit_length(), width, embeddings.dtype, embeddings.device
        )
        return torch.add(position_table[start_position:end_position], embeddings, alpha=width**0.5)


class TeacherForcingState:
    """Decoder attention for training, which processes all target positions at once."""

    def __init__(self, network: Transformer, source: Tensor, decoder_input_ids: Tensor) -> None:
        self._width_and_heads = network.config.width, network.config.heads
        self._source_layout = PackedBatchLayout(source)
        self.target_layout = PackedBatchLayout(decoder_input_ids)
        self._cross_attention_cache = network.encode_source(source, self._source_layout)

    def compute_self_attention(self, _: int, rows: Tensor) -> AttentionOutput:
        return compute_sequence_attention(
            rows,
            rows,
            (self.target_layout, self.target_layout),
            *self._width_and_heads,
            causal=True,
        )

    def compute_cross_attention(
        self, layer_index: int, return_weights: bool, queries: Tensor
    ) -> AttentionOutput:
        memory = self._cross_attention_cache[layer_index]
        layouts = (self.target_layout, self._source_layout)
        return compute_sequence_attention(
            queries, memory, layouts, *self._width_and_heads, return_weights=return_weights
        )


class IncrementalDecoderState:
    """Decoder attention for search, with the keys and values of previous steps cached."""

    def __init__(self, network: Transformer, source: Tensor) -> None:
        self._network = network
        self._position = 0
        layout = PackedBatchLayout(source, allow_packing=False)
        self._width_and_heads = network.config.width, network.config.heads
        self._source_mask = layout.build_attention_mask(network.words.weight.dtype)
        self._cross_attention_cache = [
            tuple(
                tensor.contiguous()
                for tensor in split_heads(memory, len(source), *self._width_and_heads)
            )
            for memory in network.encode_source(source, layout)
        ]
        self._self_attention_cache: list[KeysValues] = [() for _ in network.decoder_layers]

    def step(self, previous_ids: Tensor, return_attention: bool) -> DecoderOutput:
        network = self._network
        x = network.embed_with_positions(
            previous_ids[:, None], network.target_factors, self._position
        )
        self._position += 1
        return network.run_decoder_layers(x[:, 0], self, return_attention)

    def compute_self_attention(self, layer_index: int, rows: Tensor) -> AttentionOutput:
        query, keys, values = split_heads(rows, len(rows), *self._width_and_heads)
        if layer_cache := self._self_attention_cache[layer_index]:
            keys = torch.cat([layer_cache[0], keys], 2)
            values = torch.cat([layer_cache[1], values], 2)
        self._self_attention_cache[layer_index] = keys, values
        return compute_attention(query, keys, values, None)

    def compute_cross_attention(
        self, layer_index: int, return_weights: bool, queries: Tensor
    ) -> AttentionOutput:
        # A sentence's K hypotheses share its keys, so they form the query axis: [B, H, K, D / H].
        (query,) = split_heads(queries, len(self._source_mask), *self._width_and_heads)
        keys, values = self._cross_attention_cache[layer_index]
        return compute_attention(query, keys, values, self._source_mask, return_weights)

    def reorder_state(self, row_indices: Tensor, sentence_indices: Tensor | None) -> None:
        self._self_attention_cache = [
            tuple(tensor.index_select(0, row_indices) for tensor in layer_cache)
            for layer_cache in self._self_attention_cache
        ]
        if sentence_indices is not None:
            self._source_mask = self._source_mask[sentence_indices]
            self._cross_attention_cache = [
                tuple(tensor[sentence_indices] for tensor in memory)
                for memory in self._cross_attention_cache
            ]
