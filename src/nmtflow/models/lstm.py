"""The papers' LSTM, with global general attention and input feeding (Luong et al., 2015)."""

from collections.abc import Callable
from typing import cast

import torch
from torch import Tensor, nn

from nmtflow.config.model import ArchitectureConfig
from nmtflow.models.dimensions import VocabularySizes, get_lstm_embedding_scale
from nmtflow.models.dropout import Dropout
from nmtflow.models.recurrent_weight import RecurrentWeight
from nmtflow.models.seq2seq import PAD_ID, DecoderOutput, Seq2SeqModel

CellFunction = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


def update_lstm_cell(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """Return the next hidden and cell states [B, D] from the pre-activation `gates` [B, 4D]."""
    sigmoid_gates, update = gates.split([3 * cell.size(1), cell.size(1)], 1)
    input_gate, forget_gate, output_gate = sigmoid_gates.sigmoid().chunk(3, 1)
    cell = torch.addcmul(forget_gate * cell, input_gate, update.tanh())
    return output_gate * cell.tanh(), cell


class EncoderLayer(nn.Module):
    """An encoder layer with a separate nn.LSTM per direction, over right-padded input.

    This is much faster than a bidirectional nn.LSTM on a PackedSequence.
    """

    def __init__(self, input_size: int, config: ArchitectureConfig) -> None:
        super().__init__()
        hidden_size = config.width // 2 if config.bidirectional else config.width
        self.onward = nn.LSTM(input_size, hidden_size)
        self.backward = nn.LSTM(input_size, hidden_size) if config.bidirectional else None

    def forward(
        self, x: Tensor, reversal_indices: Tensor, last_indices: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the outputs [S, B, D] and the final states [B, D].

        Both index tensors refer to the flattened [S * B] axes of `x`. `reversal_indices` reverses
        each sentence and `last_indices` selects its last token.
        """
        forward_output = self.onward(x)[0]
        if self.backward is None:
            return forward_output, forward_output.flatten(0, 1)[last_indices]
        backward_output = _gather_rows(
            self.backward(_gather_rows(x, reversal_indices))[0], reversal_indices
        )
        final_state = torch.cat(
            [forward_output.flatten(0, 1).index_select(0, last_indices), backward_output[0]], 1
        )
        return torch.cat([forward_output, backward_output], 2), final_state


def _gather_rows(x: Tensor, row_indices: Tensor) -> Tensor:
    return x.flatten(0, 1).index_select(0, row_indices).view(x.shape)


class Lstm(Seq2SeqModel):
    def __init__(self, config: ArchitectureConfig, vocabulary_sizes: VocabularySizes) -> None:
        width, embedding_size = config.width, config.embedding
        super().__init__(
            config,
            vocabulary_sizes,
            embedding_size,
            embedding_size if config.tied_output else width,
        )
        self.encoder = nn.ModuleList(
            EncoderLayer(width if layer_index else embedding_size, config)
            for layer_index in range(config.encoder_layers)
        )
        self.word_gates = nn.Linear(embedding_size, 4 * width)
        self.cell_layers = [
            nn.Linear(2 * width, 4 * width, bias=layer_index > 0)
            for layer_index in range(config.decoder_layers)
        ]
        self.cells = nn.ModuleList(self.cell_layers)
        self.keys = nn.Linear(width, width, bias=False)
        self.combine = nn.Linear(2 * width, width, bias=False)
        self.output = nn.Linear(
            width, embedding_size if config.tied_output else vocabulary_sizes.target, bias=False
        )
        self.dropout = Dropout(config.dropout)
        for name, parameter in self.named_parameters():
            if "factors" not in name and not name.startswith("words"):
                nn.init.uniform_(parameter, -0.1, 0.1)

    def forward(
        self,
        source: Tensor,
        decoder_input_ids: Tensor,
        return_attention: bool,
        update_cell: CellFunction = update_lstm_cell,
    ) -> DecoderOutput:
        state = self.init_decoder_state(source, update_cell)
        # The embeddings' gate contributions are not recurrent, so one matmul covers all steps.
        gates = self.compute_word_gates(decoder_input_ids.transpose(0, 1))
        outputs, attention = zip(*map(state.advance_state, gates.unbind()), strict=True)
        hidden = self.project_output(torch.stack(outputs, 1))
        return DecoderOutput(hidden, torch.stack(attention, 1) if return_attention else None)

    def init_decoder_state(
        self, source: Tensor, update_cell: CellFunction = update_lstm_cell
    ) -> "LstmDecoderState":
        batch_size, length, _ = source.shape
        lengths = (source[..., 0] != PAD_ID).sum(1)
        positions = torch.arange(length, device=source.device)[:, None]
        sentence_indices = torch.arange(batch_size, device=source.device)
        reversal_indices = (
            torch.where(positions < lengths, lengths - 1 - positions, positions) * batch_size
            + sentence_indices
        ).flatten()
        x = self._scale_embeddings(self.embed_tokens(source.transpose(0, 1), self.source_factors))
        final_states = []
        for layer in self.encoder:
            x, final_state = layer(
                self.dropout(x), reversal_indices, (lengths - 1) * batch_size + sentence_indices
            )
            final_states.append(final_state)
        encoder_output = x.transpose(0, 1).contiguous()
        return LstmDecoderState(
            self, encoder_output, self.build_source_mask(source), final_states, update_cell
        )

    def get_output_weight(self) -> Tensor:
        return super().get_output_weight() if self.config.tied_output else self.output.weight

    def compute_word_gates(self, decoder_input_ids: Tensor) -> Tensor:
        """Return the embeddings' contribution [..., 4D] to the first decoder layer's gates."""
        embeddings = self._scale_embeddings(
            self.embed_tokens(decoder_input_ids, self.target_factors)
        )
        return cast(Tensor, self.word_gates(self.dropout(embeddings)))

    def project_output(self, hidden: Tensor) -> Tensor:
        return self.output(hidden) if self.config.tied_output else hidden

    def _scale_embeddings(self, embeddings: Tensor) -> Tensor:
        return embeddings * get_lstm_embedding_scale(self.config.embedding)


class LstmDecoderState:
    """The recurrent decoder state, used in both training and search."""

    def __init__(
        self,
        network: Lstm,
        encoder_output: Tensor,
        source_mask: Tensor,
        final_states: list[Tensor],
        update_cell: CellFunction,
    ) -> None:
        self._update_cell = update_cell
        self._network, self._values, self._source_mask = network, encoder_output, source_mask
        self._keys = network.keys(encoder_output).transpose(1, 2).contiguous()  # [B, D, S]
        self._cells = [(RecurrentWeight(layer.weight), layer.bias) for layer in network.cell_layers]
        self._combine = RecurrentWeight(network.combine.weight)
        self._input_feed = torch.zeros_like(final_states[0])
        self._hidden_states = [
            final_states[min(layer_index, len(final_states) - 1)]
            for layer_index in range(len(self._cells))
        ]
        self._cell_states = [self._input_feed] * len(self._cells)

    def advance_state(self, word_gates: Tensor) -> tuple[Tensor, Tensor]:
        """Consume `word_gates` [B * K, 4D] and advance by one step.

        Return the attentional state [B * K, D] and the attention weights [B * K, S].
        """
        x, width = self._input_feed, self._input_feed.size(1)
        for layer_index, (weight, bias) in enumerate(self._cells):
            x = self._network.dropout(x) if layer_index else x
            gates = weight(
                torch.cat([x, self._hidden_states[layer_index]], 1),
                bias if layer_index else word_gates,
            )
            x, self._cell_states[layer_index] = self._update_cell(
                gates, self._cell_states[layer_index]
            )
            self._hidden_states[layer_index] = x
        # Luong et al., equations 8 (general score) and 5 (attentional state).
        queries = x.view(len(self._source_mask), -1, width)
        attention = (torch.bmm(queries, self._keys) + self._source_mask).softmax(2)
        context = torch.bmm(attention, self._values).view_as(x)
        self._input_feed = self._network.dropout(self._combine(torch.cat([context, x], 1)).tanh())
        return self._input_feed, attention.flatten(0, 1)

    def step(self, previous_ids: Tensor, return_attention: bool) -> DecoderOutput:
        hidden, attention = self.advance_state(self._network.compute_word_gates(previous_ids))
        return DecoderOutput(
            self._network.project_output(hidden), attention if return_attention else None
        )

    def reorder_state(self, row_indices: Tensor, sentence_indices: Tensor | None) -> None:
        self._input_feed = self._input_feed.index_select(0, row_indices)
        self._hidden_states = [state.index_select(0, row_indices) for state in self._hidden_states]
        self._cell_states = [state.index_select(0, row_indices) for state in self._cell_states]
        if sentence_indices is not None:
            self._keys, self._values = self._keys[sentence_indices], self._values[sentence_indices]
            self._source_mask = self._source_mask[sentence_indices]
