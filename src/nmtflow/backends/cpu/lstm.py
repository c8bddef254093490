"""CPU inference of `nmtflow.models.lstm`."""

import numpy as np

from nmtflow.backends.cpu.base import CpuSeq2SeqModel
from nmtflow.backends.cpu.gemm import PackedArray
from nmtflow.backends.cpu.layers import (
    KvCacheView,
    compute_attention,
    update_lstm_cell,
    write_kv_cache,
)
from nmtflow.backends.cpu.packed_weights import Linear
from nmtflow.config.model import ArchitectureConfig
from nmtflow.models.dimensions import VocabularySizes, get_lstm_embedding_scale
from nmtflow.models.weights import Weights
from nmtflow.utils.arrays import FloatArray, IntArray


class EncoderDirection:
    """One direction of an encoder layer."""

    def __init__(
        self, network: CpuSeq2SeqModel, name: str, input_width: int, hidden_width: int
    ) -> None:
        def load_gate_parameter(parameter_name: str, *shape: int) -> FloatArray:
            """Reorder the gates: the candidate is third in torch and last in `update_lstm_cell`."""
            weight = network.get_weight(f"{name}.{parameter_name}_l0", 4 * hidden_width, *shape)
            input_gate, forget_gate, candidate, output_gate = np.split(weight, 4)
            return np.concatenate([input_gate, forget_gate, output_gate, candidate])

        bias = load_gate_parameter("bias_ih") + load_gate_parameter("bias_hh")
        self._input_projection = Linear(
            load_gate_parameter("weight_ih", input_width), bias, network.use_int8
        )
        self._recurrent_projection = Linear(
            load_gate_parameter("weight_hh", hidden_width), None, network.use_int8
        )
        self._is_backward = name.endswith("backward")

    def __call__(self, x: FloatArray, view: KvCacheView) -> tuple[FloatArray, FloatArray]:
        """Return the output at each token [N, hidden width] and each sentence's final output."""
        gates, order = self._input_projection(x), np.argsort(-view.lengths)
        lengths = view.lengths[order]
        first_slots = view.slots[order, 0] + (lengths - 1) * self._is_backward
        outputs = np.empty((len(x), gates.shape[1] // 4), np.float32)
        hidden, cell_states = np.zeros((2, len(order), outputs.shape[1]), np.float32)
        for step in range(lengths[0]):
            active_count = np.count_nonzero(lengths > step)
            slots = first_slots[:active_count] + (-step if self._is_backward else step)
            hidden = update_lstm_cell(
                self._recurrent_projection(hidden[:active_count], accumulator=gates[slots]),
                cell_states[:active_count],
            )
            outputs[slots] = hidden
        return outputs, outputs[view.slots[:, 0] + (view.lengths - 1) * (not self._is_backward)]


class CpuLstm(CpuSeq2SeqModel):
    def __init__(
        self,
        architecture: ArchitectureConfig,
        sizes: VocabularySizes,
        weights: Weights,
        use_int8: bool,
    ) -> None:
        width = architecture.width
        embedding_width = architecture.embedding
        is_tied = architecture.tied_output
        super().__init__(
            architecture,
            sizes,
            weights,
            use_int8,
            embedding_width,
            embedding_width if is_tied else width,
        )
        directions = ("onward", "backward")[: 1 + architecture.bidirectional]
        self.encoder = [
            [
                EncoderDirection(
                    self,
                    f"encoder.{layer_index}.{direction}",
                    input_width,
                    width // len(directions),
                )
                for direction in directions
            ]
            for layer_index, input_width in enumerate(
                [embedding_width] + [width] * (architecture.encoder_layers - 1)
            )
        ]
        self.word_gates = self.load_linear("word_gates", embedding_width, 4 * width)
        self.cells = [
            self.load_linear(f"cells.{layer_index}", 2 * width, 4 * width)
            for layer_index in range(architecture.decoder_layers)
        ]
        self.keys = self.load_linear("keys", width, width)
        self.combine = self.load_linear("combine", 2 * width, width)
        self.projection = self.load_linear("output", width, embedding_width) if is_tied else None
        if not is_tied:
            self.output_weight = self.load_matrix("output", sizes.target, width)

    def init_decoder_state(self, source: IntArray, lengths: IntArray) -> "CpuLstmDecoderState":
        view, final_states = KvCacheView.from_sentence_lengths(lengths), []
        x = self.embed_tokens(
            source, self.source_factors, get_lstm_embedding_scale(self.architecture.embedding)
        )
        for directions in self.encoder:
            x, final_state = map(
                np.hstack, zip(*(direction(x, view) for direction in directions), strict=True)
            )
            final_states.append(final_state)
        kv_cache = self.allocate_kv_cache(len(x), 2 * self.architecture.width)
        write_kv_cache(np.hstack([self.keys(x), x]), kv_cache)
        return CpuLstmDecoderState(self, kv_cache, view, final_states)


class CpuLstmDecoderState:
    def __init__(
        self,
        network: CpuLstm,
        kv_cache: PackedArray,
        source_view: KvCacheView,
        final_states: list[FloatArray],
    ) -> None:
        self._network, self._kv_cache, self._source_view = network, kv_cache, source_view
        self._active_sentences = np.arange(len(source_view.lengths))
        layer_indices = range(len(network.cells))
        self._input_feed = np.zeros_like(final_states[0])
        self._hidden_states = [
            final_states[min(layer_index, len(final_states) - 1)] for layer_index in layer_indices
        ]
        self._cell_states = [np.zeros_like(self._input_feed) for _ in layer_indices]

    def step(self, previous_ids: IntArray) -> tuple[FloatArray, FloatArray]:
        network, x = self._network, self._input_feed
        scale = get_lstm_embedding_scale(network.architecture.embedding)
        word_gates = network.word_gates(
            network.embed_tokens(previous_ids, network.target_factors, scale)
        )
        for layer_index, cell in enumerate(network.cells):
            gates = cell(
                np.hstack([x, self._hidden_states[layer_index]]),
                accumulator=None if layer_index else word_gates,
            )
            x = self._hidden_states[layer_index] = update_lstm_cell(
                gates, self._cell_states[layer_index]
            )
        sentence_indices = np.repeat(self._active_sentences, len(x) // len(self._active_sentences))
        attention = np.zeros((len(x), self._source_view.slots.shape[1]), np.float32)
        # Luong et al. (2015), equations 8 (general score) and 5 (attentional state).
        context = compute_attention(
            x, self._kv_cache, *self._source_view, sentence_indices, 1, 1.0, attention
        )
        self._input_feed = np.tanh(network.combine(np.hstack([context, x])))
        hidden = network.projection(self._input_feed) if network.projection else self._input_feed
        return hidden, attention

    def reorder_state(self, parent_rows: IntArray, sentence_indices: IntArray | None) -> None:
        self._input_feed = self._input_feed[parent_rows]
        self._hidden_states = [state[parent_rows] for state in self._hidden_states]
        self._cell_states = [state[parent_rows] for state in self._cell_states]
        if sentence_indices is not None:
            self._active_sentences = self._active_sentences[sentence_indices]
