"""The forward and backward pass on a GPU: fused kernels, replayed as one CUDA graph per shape."""

import logging
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from copy import deepcopy
from functools import partial

import torch
from torch import Tensor

from nmtflow.backends.cuda.attention import AttentionRanges
from nmtflow.backends.cuda.graphs import GraphCache, SideStream
from nmtflow.backends.cuda.lstm_cell import FusedLstmCell
from nmtflow.backends.cuda.transformer import FusedTransformer
from nmtflow.models.dropout import Dropout, seed_dropout
from nmtflow.models.seq2seq import DecoderOutput
from nmtflow.models.transformer import Transformer
from nmtflow.training.dataset import Batch, ExampleIndices, TrainingDataset
from nmtflow.training.gradient_buckets import BucketReducer, GraphBucketReducer
from nmtflow.training.gradients import GradientAccumulator
from nmtflow.training.loss import TranslationLoss
from nmtflow.training.packing import PackedBatch, pack_batch, pad_batch

logger = logging.getLogger(__name__)

FixedShapeBatch = Batch | PackedBatch

GRADIENT_TOLERANCE = 0.05
"""The relative error of a parameter's gradient, beyond twice the rounding error of eager mode."""
LOSS_TOLERANCE = 0.02


class CudaGraphGradientAccumulator(GradientAccumulator):
    """Computes gradients by replaying CUDA graphs.

    The first batch is verified against eager mode. After a mismatch or an error, all batches are
    computed eagerly.
    """

    _loss_function: TranslationLoss

    def __init__(
        self, loss_function: TranslationLoss, word_dropout: float, max_length: int
    ) -> None:
        super().__init__(loss_function, word_dropout)
        network, self._max_length = loss_function.network, max_length
        self._side_stream, self._graphs = SideStream(self._device), GraphCache[Tensor](self._device)
        self._transformer = None
        if isinstance(network, Transformer):
            self._transformer = FusedTransformer(network, max_length, self._side_stream)
        self._loss_scale, self._alignment_weight = torch.zeros(2, device=self._device)
        self._graph_inputs: dict[Hashable, FixedShapeBatch] = {}
        self._loader = ThreadPoolExecutor(1)
        self._prefetched: dict[int, dict[bytes, Future[FixedShapeBatch]]] = {}
        self._is_verified, self.is_eager = False, False
        self._graph_reducer: GraphBucketReducer | None = None

    def prefetch_batches(
        self, dataset: TrainingDataset, batches: Sequence[ExampleIndices], seed: int
    ) -> None:
        if batches and not self.is_eager:
            self._prefetched[seed] = {
                indices.tobytes(): self._loader.submit(
                    self.load_fixed_batch, dataset, indices, seed
                )
                for indices in self._split_batches(dataset, batches)
            }

    def load_fixed_batch(
        self, dataset: TrainingDataset, indices: ExampleIndices, seed: int
    ) -> FixedShapeBatch:
        batch = self._load_batch(dataset, indices, seed)
        batch = (
            batch.duplicate_for_rdrop() if self._loss_function.forward_pass_count == 2 else batch
        )
        fixed_batch = pack_batch(batch) if self._transformer else pad_batch(batch)
        if self._device.type != "cuda":
            return fixed_batch
        with torch.cuda.device(self._device):
            return type(fixed_batch)(*(tensor.pin_memory() for tensor in fixed_batch))

    def compute_loss(self, batch: FixedShapeBatch, is_guided: bool) -> tuple[Tensor, Tensor]:
        """Return the scaled loss and the word loss. No Python value depends on tensor contents."""
        alignment_weight = self._alignment_weight if is_guided else None
        return_attention = self._loss_function.needs_attention(alignment_weight)
        if isinstance(batch, PackedBatch):
            decoder_output = self._run_transformer(batch, return_attention)
        else:
            decoder_output = self._loss_function.network(
                *batch[:2], return_attention, FusedLstmCell.apply
            )
        loss, word_loss = self._loss_function.compute_loss(
            batch, decoder_output, alignment_weight, True
        )
        return loss * self._loss_scale, word_loss

    def _set_reducer(self, reducer: BucketReducer | None) -> None:
        self._graphs.clear_graphs()
        self._reducer = reducer
        self._graph_reducer = GraphBucketReducer(reducer, self._side_stream) if reducer else None

    def _verify_reducer(self, reducer: BucketReducer, run_step: Callable[[int, int], None]) -> bool:
        """Also reject a `reducer` that makes the fused path or the capture fail."""
        initial_mode = self.is_eager, self._graphs.is_enabled
        is_correct = super()._verify_reducer(reducer, run_step)
        is_correct &= (self.is_eager, self._graphs.is_enabled) == initial_mode
        self.is_eager, self._graphs.is_enabled = initial_mode
        return is_correct

    def _accumulate_gradients(
        self,
        dataset: TrainingDataset,
        micro_batches: list[ExampleIndices],
        seed: int,
        loss_scale: Tensor | float,
        alignment_loss_weight: float,
    ) -> Tensor:
        if micro_batches and not self.is_eager:
            try:
                if not self._is_verified:
                    self._verify_gradients(
                        dataset, micro_batches[0][::4], loss_scale, alignment_loss_weight
                    )
                return self._replay_batches(
                    dataset, micro_batches, seed, loss_scale, alignment_loss_weight
                )
            except torch.OutOfMemoryError:
                self._graphs.clear_graphs()
                raise
            except Exception as error:  # Triton's errors have no common base class.
                logger.warning("Training in eager mode, because the fused path failed: %r", error)
                self._graphs.clear_graphs()
                self.is_eager = True
        return super()._accumulate_gradients(
            dataset, micro_batches, seed, loss_scale, alignment_loss_weight
        )

    def _replay_batches(
        self,
        dataset: TrainingDataset,
        micro_batches: list[ExampleIndices],
        seed: int,
        loss_scale: Tensor | float,
        alignment_loss_weight: float,
    ) -> Tensor:
        self._loss_scale.fill_(loss_scale)
        self._alignment_weight.fill_(alignment_loss_weight)
        total_word_loss = torch.zeros((), device=self._device)
        prefetched = self._prefetched.pop(seed, {})
        for index, indices in enumerate(micro_batches):
            future = prefetched.get(indices.tobytes())
            batch = future.result() if future else self.load_fixed_batch(dataset, indices, seed)
            graph_key = alignment_loss_weight > 0, batch.source.shape, batch.decoder_input_ids.shape
            if graph_key not in self._graph_inputs:
                buffers = (torch.empty_like(tensor, device=self._device) for tensor in batch)
                self._graph_inputs[graph_key] = type(batch)(*buffers)
            inputs = self._graph_inputs[graph_key]
            for destination, tensor in zip(inputs, batch, strict=True):
                destination.copy_(tensor, non_blocking=True)
            seed_dropout(self._derive_seed(seed, indices), self._device)
            accumulated = self.flat_gradient.clone() if index else None
            backpropagate = partial(self._backpropagate_loss, inputs, alignment_loss_weight > 0)
            if self._graph_reducer:
                total_word_loss += self._graph_reducer.run_graph(
                    self._graphs,
                    graph_key,
                    backpropagate,
                    accumulated,
                    index == len(micro_batches) - 1,
                )
            else:
                total_word_loss += self._graphs.run_function(graph_key, backpropagate)
            if accumulated is not None:
                self.flat_gradient += accumulated
        return total_word_loss

    def _backpropagate_loss(self, batch: FixedShapeBatch, is_guided: bool) -> Tensor:
        loss, word_loss = self.compute_loss(batch, is_guided)
        try:
            gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        finally:
            self._side_stream.wait_for_work()
        torch._foreach_copy_(self.parameter_gradients, gradients)
        return word_loss

    def _run_transformer(self, batch: PackedBatch, return_attention: bool) -> DecoderOutput:
        model = self._transformer
        assert model is not None
        (source_spans, target_spans), (prefixes, suffixes, cross_ranges) = batch[-2:]
        cross_attention_cache = model.encode_source(
            batch.source, batch.source_positions, source_spans
        )

        def attend_to_target(_: int, qkv: Tensor) -> Tensor:
            return model.apply_attention(qkv, None, AttentionRanges(prefixes, suffixes))[0]

        def attend_to_source(index: int, query: Tensor, score_count: int) -> tuple[Tensor, Tensor]:
            ranges = AttentionRanges(cross_ranges, target_spans)
            return model.apply_attention(query, cross_attention_cache[index], ranges, score_count)

        hidden, scores = model.decode_target(
            batch.decoder_input_ids,
            batch.target_positions,
            attend_to_target,
            attend_to_source,
            self._max_length if return_attention else 0,
        )
        return DecoderOutput(hidden, None if scores is None else scores.softmax(1))

    def _verify_gradients(
        self,
        dataset: TrainingDataset,
        indices: ExampleIndices,
        loss_scale: Tensor | float,
        alignment_loss_weight: float,
    ) -> None:
        """Raise ArithmeticError if a graph replay without dropout differs from eager fp32."""
        network = self._loss_function.network
        arguments = (dataset, [indices], 0, loss_scale, alignment_loss_weight)
        reducers = self._reducer, self._graph_reducer
        self._reducer = self._graph_reducer = None  # Other ranks may not be verifying.
        try:
            # cuDNN's LSTM has no backward pass in eval mode, so only dropout is switched off.
            for module in network.modules():
                if isinstance(module, Dropout):
                    module.eval()
            reference = GradientAccumulator(
                deepcopy(self._loss_function).float(), self._word_dropout
            )
            expected_loss = reference._accumulate_gradients(*arguments)
            super()._accumulate_gradients(*arguments)
            rounding_error = _compute_relative_errors(
                self.parameter_gradients, reference.parameter_gradients
            ).max()
            self._replay_batches(*arguments)
            self.flat_gradient.fill_(torch.nan)
            loss = self._replay_batches(*arguments)
        finally:
            self._reducer, self._graph_reducer = reducers
            network.train()
            self._graphs.clear_graphs()
        if not rounding_error.isfinite():
            return  # An fp16 overflow. The next batch has a lower loss scale.
        errors = _compute_relative_errors(self.parameter_gradients, reference.parameter_gradients)
        if not errors.max() < GRADIENT_TOLERANCE + 2 * rounding_error:
            name = [name for name, _ in network.named_parameters()][int(errors.argmax())]
            raise ArithmeticError(f"the gradient of {name} differs by {errors.max():.0%}")
        if not torch.isclose(loss, expected_loss, LOSS_TOLERANCE, LOSS_TOLERANCE):
            raise ArithmeticError(f"the loss is {loss:.2f}, and {expected_loss:.2f} in eager mode")
        self._is_verified = True


def _compute_relative_errors(actual: list[Tensor], expected: list[Tensor]) -> Tensor:
    norms = torch.stack([tensor.norm() for tensor in expected])
    errors = torch.stack([torch.dist(*pair) for pair in zip(actual, expected, strict=True)])
    # The floor covers a gradient that is near 0, such as that of an attention key's bias.
    return errors.div(norms + 0.01 * norms.norm())
