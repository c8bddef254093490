"""A search step of Transformers on a GPU: one copy in, one CUDA graph, and one copy out."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from nmtflow.backends.cuda.decoder import PagedDecoder, get_row_bucket
from nmtflow.backends.cuda.graphs import GraphCache
from nmtflow.decoding.eager_engine import EagerEngine, OutputLayerInputs, average_attention
from nmtflow.decoding.engine import StepOutput, StepOutputSpec
from nmtflow.models.seq2seq import PAD_ID, pad_vocabulary
from nmtflow.utils.arrays import FloatArray, IntArray

REQUIRED_ID_MULTIPLE = 32
"""The required ids are padded to a multiple of this, because their count is in a graph's key."""


class CudaScorer:
    """Scores one batch at a time. The graphs read and write only the buffers that it allocates."""

    def __init__(self, engine: EagerEngine, decoders: list[PagedDecoder]) -> None:
        self._engine, self._decoders, decoder = engine, decoders, decoders[0]
        self.capacity, self.graphs = decoder.capacity, GraphCache[Tensor](engine.device)
        allocate = partial(torch.zeros, device=engine.device, dtype=torch.int64)
        self._inputs = allocate(decoder.row_count, 3 + engine.factor_count)
        """Each row's parent row, cache slot, previous id and factors."""
        weights = [pad_vocabulary(network.get_output_weight()) for network in engine.networks]
        self._output_inputs = OutputLayerInputs(
            list(map(torch.zeros_like, weights)),
            allocate(len(weights[0]), dtype=torch.bool),
            allocate(len(weights[0]) + REQUIRED_ID_MULTIPLE),
            top_k=0,
            copy_ids=allocate(decoder.row_count, decoder.max_source_length)
            if engine.has_copying
            else None,
        )
        self._attention = allocate(decoder.slot_count, decoder.max_source_length, dtype=torch.float)
        self._parent_rows: IntArray | None = None
        self._first_slot = self._source_length = self._required_count = self._top_k = 0

    def start_batch(
        self, source: IntArray, lengths: IntArray, output_spec: StepOutputSpec
    ) -> "CudaScorer":
        for decoder in self._decoders:
            decoder.start_batch(source, lengths)
        buffers = self._output_inputs
        values = self._engine.build_output_inputs(source, lengths, output_spec)
        for buffer, weight in zip(buffers.weights, values.weights, strict=True):
            buffer.copy_(weight)
        buffers.is_candidate.copy_(values.is_candidate)
        required_count, self._source_length = len(values.required_ids), int(lengths.max())
        buffers.required_ids.fill_(PAD_ID)[:required_count] = values.required_ids
        if buffers.copy_ids is not None and values.copy_ids is not None:
            buffers.copy_ids[: len(lengths), : self._source_length] = values.copy_ids
        self._required_count = required_count + -required_count % REQUIRED_ID_MULTIPLE
        self._parent_rows, self._first_slot, self._top_k = None, 0, values.top_k
        return self

    def reorder_state(self, parent_rows: IntArray, sentence_indices: IntArray | None) -> None:
        self._parent_rows = parent_rows

    def step(self, previous_ids: IntArray) -> StepOutput:
        row_count, bucket = len(previous_ids), get_row_bucket(len(previous_ids))
        # Padding rows write to cache slots that no hypothesis uses yet.
        inputs, rows = np.zeros((bucket, self._inputs.size(1)), np.int64), np.arange(bucket)
        inputs[:row_count, 0] = rows[:row_count] if self._parent_rows is None else self._parent_rows
        inputs[:, 1], inputs[:row_count, 2:] = self._first_slot + rows, previous_ids
        self._parent_rows, self._first_slot = None, self._first_slot + row_count
        key = bucket, self._required_count, self._top_k
        with self._engine.enter_inference():
            self._inputs[:bucket].copy_(torch.from_numpy(inputs), non_blocking=True)
            result = self.graphs.run_function(key, partial(self.predict_on_device, *key))
            (outputs,) = self._engine.copy_to_host([result])
        size = bucket * (self._required_count + self._top_k)
        scores, ids, factors = (
            part.reshape(bucket, -1)[:row_count]
            for part in (outputs[:size], outputs[size : 2 * size], outputs[2 * size :])
        )
        return StepOutput(scores.view(np.float32), ids, factors.astype(np.int64))

    def predict_on_device(self, row_count: int, required_count: int, top_k: int) -> Tensor:
        """Return the flattened fields of a StepOutput, concatenated as int32."""
        inputs, buffers = self._inputs[:row_count], self._output_inputs
        parent_rows, slots, previous_ids = inputs[:, 0], inputs[:, 1], inputs[:, 2:]
        hidden_states, attention = zip(
            *(decoder.decode_step(parent_rows, slots, previous_ids) for decoder in self._decoders),
            strict=True,
        )
        self._attention.index_copy_(0, slots, average_attention(attention))
        copy_ids = buffers.copy_ids
        if copy_ids is not None:
            copy_ids = copy_ids[:row_count].copy_(copy_ids.index_select(0, parent_rows))
        output_inputs = buffers._replace(
            required_ids=buffers.required_ids[:required_count], top_k=top_k, copy_ids=copy_ids
        )
        scores, ids, factors = self._engine.predict_tokens(hidden_states, attention, output_inputs)
        return torch.cat([scores.view(torch.int32).ravel(), ids.ravel(), factors.int().ravel()])

    def get_attention(self, nodes: IntArray) -> FloatArray:
        with self._engine.enter_inference():
            attention = self._attention[self._engine.copy_to_device(nodes), : self._source_length]
            return self._engine.copy_to_host([attention])[0]
