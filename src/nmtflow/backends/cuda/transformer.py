"""The forward pass of `nmtflow.models.transformer` on concatenated sentences, in fused kernels."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from nmtflow.backends.cuda.attention import AttentionRanges, PackedAttention
from nmtflow.backends.cuda.graphs import SideStream
from nmtflow.backends.cuda.linear import FusedLinear
from nmtflow.backends.cuda.normalization import ResidualLayerNorm
from nmtflow.models.dimensions import get_positional_encodings
from nmtflow.models.seq2seq import DecoderOutput
from nmtflow.models.transformer import CrossAttention, FeedForward, SelfAttention, Transformer

Sublayer = tuple[SelfAttention | CrossAttention | FeedForward, Callable[[Tensor], Tensor]]
"""A module, and the function between its `norm` and its `output` layer."""
SelfAttentionFunction = Callable[[int, Tensor], Tensor]
"""Maps a layer index and queries, keys and values [N, 3D] to the context [N, D]."""
CrossAttentionFunction = Callable[[int, Tensor, int], Sequence[Tensor]]
"""Maps a layer index, queries [N, D] and a score count to the context and first-head logits."""


class FusedTransformer:
    """Reads the parameters of `network`, so it follows in-place updates of them."""

    def __init__(self, network: Transformer, max_position: int, side_stream: SideStream) -> None:
        self.network, self._side_stream = network, side_stream
        table = torch.from_numpy(get_positional_encodings(max_position, network.config.width))
        self._position_table = table.to(network.words.weight)

    def encode_source(self, ids: Tensor, positions: Tensor, ranges: Tensor) -> list[Tensor]:
        """Return each decoder layer's cross-attention keys and values [N, 2D].

        `ids` is [N, 1 + factors], `positions` [N], and `ranges` [N, 2] holds each token's sentence.
        """
        network = self.network
        sublayers: list[Sublayer] = []

        def attend_to_source(projection: nn.Linear, x: Tensor) -> Tensor:
            qkv = self._apply_linear(projection, x)
            return self.apply_attention(qkv, None, AttentionRanges(ranges, ranges))[0]

        for layer in network.encoder_layers:
            sublayers.append(
                (layer.attention, partial(attend_to_source, layer.attention.projection))
            )
            sublayers.append(self._build_feed_forward(layer.feed_forward))
        x = self._embed_tokens(ids, positions, network.source_factors)
        x = self._apply_sublayers(x, sublayers, network.encoder_norm)
        return [self._apply_linear(layer.source.projection, x) for layer in network.decoder_layers]

    def decode_target(
        self,
        ids: Tensor,
        positions: Tensor,
        self_attention: SelfAttentionFunction,
        cross_attention: CrossAttentionFunction,
        score_count: int,
    ) -> DecoderOutput:
        """Return the hidden states [N, D] and the alignment head's logits [N, score_count]."""
        network, scores = self.network, []
        sublayers: list[Sublayer] = []

        def attend_to_target(index: int, x: Tensor) -> Tensor:
            projection = network.decoder_layers[index].attention.projection
            return self_attention(index, self._apply_linear(projection, x))

        def attend_to_source(index: int, x: Tensor) -> Tensor:
            query = self._apply_linear(network.decoder_layers[index].source.query, x)
            result = cross_attention(index, query, score_count * (index == network.alignment_layer))
            scores.append(result[1])
            return result[0]

        for index, layer in enumerate(network.decoder_layers):
            sublayers.append((layer.attention, partial(attend_to_target, index)))
            sublayers.append((layer.source, partial(attend_to_source, index)))
            sublayers.append(self._build_feed_forward(layer.feed_forward))
        x = self._embed_tokens(ids, positions, network.target_factors)
        hidden = self._apply_sublayers(x, sublayers, network.decoder_norm)
        return DecoderOutput(hidden, scores[network.alignment_layer] if score_count else None)

    def apply_attention(
        self, queries: Tensor, memory: Tensor | None, ranges: AttentionRanges, score_count: int = 0
    ) -> tuple[Tensor, Tensor]:
        head_count = self.network.config.heads
        context, scores = PackedAttention.apply(queries, memory, ranges, head_count, score_count)
        return context, scores

    def _embed_tokens(self, ids: Tensor, positions: Tensor, factors: nn.ModuleList) -> Tensor:
        vectors, scale = self.network.embed_tokens(ids, factors), self.network.config.width**0.5
        return torch.add(self._position_table.index_select(0, positions), vectors, alpha=scale)

    def _build_feed_forward(self, module: FeedForward) -> Sublayer:
        return module, partial(self._apply_linear, module.inner, has_relu=True)

    def _apply_linear(self, layer: nn.Linear, x: Tensor, has_relu: bool = False) -> Tensor:
        output: Tensor = FusedLinear.apply(x, layer.weight, layer.bias, has_relu, self._side_stream)
        return output

    def _apply_sublayers(self, x: Tensor, sublayers: list[Sublayer], norm: nn.LayerNorm) -> Tensor:
        """A sublayer's bias, dropout and residual connection run in the next norm's kernel."""
        dropout = self.network.dropout
        rate = float(dropout.rate * dropout.training)
        # Rows of 16 bytes give each seed the same alignment, on which Triton specializes.
        seeds = x.new_empty((len(sublayers) + 1, 4), dtype=torch.int32)
        seeds = torch.randint_like(seeds, 2**31 - 1) if rate else seeds
        residual = torch.zeros_like(x)
        bias, norms = residual[0], [*(module.norm for module, _ in sublayers), norm]
        for index, norm in enumerate(norms):
            residual, x = ResidualLayerNorm.apply(
                x, bias, residual, norm.weight, norm.bias, seeds[index], rate, self._side_stream
            )
            if index < len(sublayers):
                module, transform = sublayers[index]
                weight, bias = module.output.weight, module.output.bias
                x = FusedLinear.apply(transform(x), weight, None, False, self._side_stream)
        return x
