"""The engine that runs the torch models in eager mode. Only top-k results leave the device."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from nmtflow.decoding.engine import Scorer, StepOutput, StepOutputSpec, count_padded_tokens
from nmtflow.models.hardware import choose_device, choose_dtype
from nmtflow.models.model_directory import SavedModel, TranslationModel
from nmtflow.models.seq2seq import DecoderState, Seq2SeqModel, pad_vocabulary
from nmtflow.utils.arrays import FloatArray, IntArray


def select_top_k(
    logits: Tensor, is_candidate: Tensor, required_ids: Tensor, k: int, vocabulary_size: int
) -> tuple[Tensor, Tensor]:
    """Return the log-probabilities and int32 ids of `required_ids`, then of the top `k` candidates.

    `logits` is [rows, padded V] and `is_candidate` [padded V].
    """
    log_probs = logits[:, :vocabulary_size].log_softmax(1, dtype=torch.float32)
    required_scores = log_probs.index_select(1, required_ids)
    scores, ids = log_probs.masked_fill_(~is_candidate[:vocabulary_size], -torch.inf).topk(k)
    ids = torch.cat([required_ids.expand(len(ids), -1), ids], 1)
    return torch.cat([required_scores, scores], 1), ids.int()


class OutputLayerInputs(NamedTuple):
    """What `EagerEngine.predict_tokens` needs besides the decoders' outputs."""

    weights: list[Tensor]
    """Each network's output weight, [padded V, D]"""
    is_candidate: Tensor
    required_ids: Tensor
    top_k: int
    copy_ids: Tensor | None
    """[R, S]: the target id that copying each source token generates, if a network copies"""


class EagerEngine:
    select_top_k = staticmethod(select_top_k)

    def __init__(
        self, models: Sequence[SavedModel | TranslationModel], device: str, precision: str
    ) -> None:
        self.device = choose_device(device)
        dtype = choose_dtype(self.device, precision)
        torch_models = [
            TranslationModel.from_saved_model(model) if isinstance(model, SavedModel) else model
            for model in models
        ]
        self.networks = [
            model.network.move_to_device(self.device, dtype).eval() for model in torch_models
        ]
        self.factor_count = len(self.networks[0].factor_outputs)
        self.has_copying = any(network.config.copying for network in self.networks)
        self.is_gpu = self.device.type == "cuda"
        self.batch_tokens = 80_000 if self.is_gpu else 10_000

    def count_batch_tokens(self, lengths: IntArray) -> IntArray:
        return count_padded_tokens(lengths)

    def start_batch(
        self, source: IntArray, lengths: IntArray, output_spec: StepOutputSpec
    ) -> Scorer:
        with self.enter_inference():
            return EagerScorer(self, source, lengths, output_spec)

    def start_decoder(self, network: Seq2SeqModel, source: Tensor) -> DecoderState:
        """Encode the padded `source` [B, S, 1 + factors] with one of `networks`."""
        return network.init_decoder_state(source)

    def build_output_inputs(
        self, source: IntArray, lengths: IntArray, output_spec: StepOutputSpec
    ) -> OutputLayerInputs:
        """Return the inputs of `predict_tokens` for one row per sentence."""
        weights = [pad_vocabulary(network.get_output_weight()) for network in self.networks]
        vocabulary_size, copy_ids = self.networks[0].vocabulary_sizes.target, None
        is_candidate = np.zeros(len(weights[0]), np.bool_)
        is_candidate[output_spec.special_count : vocabulary_size] = True
        is_candidate[list(output_spec.banned_ids)] = False
        if self.has_copying:
            copy_ids = self.networks[0].get_copy_target_ids(self.pad_source(source, lengths))
        return OutputLayerInputs(
            weights,
            self.copy_to_device(is_candidate),
            self.copy_to_device(np.array(output_spec.required_ids)),
            min(output_spec.top_k, vocabulary_size),
            copy_ids,
        )

    def predict_tokens(
        self,
        hidden_states: Sequence[Tensor],
        attention: Sequence[Tensor],
        inputs: OutputLayerInputs,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the fields of a StepOutput, without a host synchronization."""
        vocabulary_size = self.networks[0].vocabulary_sizes.target
        members = zip(self.networks, inputs.weights, hidden_states, attention, strict=True)
        logits = [_compute_logits(*member, inputs.copy_ids) for member in members]
        scores, ids = self.select_top_k(
            logits[0]
            if len(logits) == 1
            else _average_log_probs([member[:, :vocabulary_size] for member in logits]),
            inputs.is_candidate,
            inputs.required_ids,
            inputs.top_k,
            vocabulary_size,
        )
        factors = ids.new_empty(len(ids), self.factor_count, dtype=torch.int64)
        for index in range(self.factor_count):
            factor_logits = [
                network.factor_outputs[index](hidden)
                for network, hidden in zip(self.networks, hidden_states, strict=True)
            ]
            factors[:, index] = _average_log_probs(factor_logits).argmax(1)
        return scores, ids, factors

    def pad_source(self, source: IntArray, lengths: IntArray) -> Tensor:
        """Return the concatenated `source` [N, 1 + factors] as [B, S, 1 + factors]."""
        padded = np.zeros((len(lengths), lengths.max(), source.shape[1]), np.int64)
        padded[np.arange(lengths.max()) < lengths[:, None]] = source
        return self.copy_to_device(padded)

    def copy_to_device(self, array: np.ndarray) -> Tensor:
        # From pageable memory, the copy has read `array` when the call returns.
        return torch.from_numpy(array).to(self.device, non_blocking=True)

    def copy_to_host(self, tensors: Sequence[Tensor]) -> list[np.ndarray]:
        copies = [tensor.to("cpu", non_blocking=True) for tensor in tensors]
        if self.is_gpu:
            # A stream's own synchronize() would spin on a core that the text workers need.
            event = torch.cuda.Event(blocking=True)
            event.record()
            event.synchronize()
        return [copy.numpy() for copy in copies]

    @contextmanager
    def enter_inference(self) -> Iterator[None]:
        try:
            with torch.no_grad():
                yield
        except torch.OutOfMemoryError as error:
            raise MemoryError(str(error)) from None


class EagerScorer:
    def __init__(
        self, engine: EagerEngine, source: IntArray, lengths: IntArray, output_spec: StepOutputSpec
    ) -> None:
        self._engine, self._return_attention = engine, output_spec.return_attention
        padded = engine.pad_source(source, lengths)
        self._decoder_states = [engine.start_decoder(model, padded) for model in engine.networks]
        self._output_inputs = engine.build_output_inputs(source, lengths, output_spec)
        self._attention_history: list[Tensor] = []

    def step(self, previous_ids: IntArray) -> StepOutput:
        engine = self._engine
        with engine.enter_inference():
            ids = engine.copy_to_device(previous_ids)
            return_attention = self._return_attention or engine.has_copying
            hidden_states, attention = zip(
                *(state.step(ids, return_attention) for state in self._decoder_states), strict=True
            )
            if self._return_attention:
                self._attention_history.append(average_attention(attention))
            outputs = engine.predict_tokens(hidden_states, attention, self._output_inputs)
            return StepOutput(*engine.copy_to_host(outputs))

    def reorder_state(self, parent_rows: IntArray, sentence_indices: IntArray | None) -> None:
        with self._engine.enter_inference():
            device_rows = self._engine.copy_to_device(parent_rows)
            device_sentences = (
                None if sentence_indices is None else self._engine.copy_to_device(sentence_indices)
            )
            for state in self._decoder_states:
                state.reorder_state(device_rows, device_sentences)
            if (copy_ids := self._output_inputs.copy_ids) is not None:
                self._output_inputs = self._output_inputs._replace(copy_ids=copy_ids[device_rows])

    def get_attention(self, nodes: IntArray) -> FloatArray:
        with self._engine.enter_inference():
            attention = torch.cat(self._attention_history)[self._engine.copy_to_device(nodes)]
            return attention.float().cpu().numpy()


def average_attention(attention: Sequence[Tensor]) -> Tensor:
    """Return the mean of the ensemble members' attention weights, [R, S]."""
    return attention[0] if len(attention) == 1 else torch.stack([*attention]).float().mean(0)


def _compute_logits(
    network: Seq2SeqModel,
    weight: Tensor,
    hidden: Tensor,
    attention: Tensor,
    copy_ids: Tensor | None,
) -> Tensor:
    """Return the logits [R, V or padded V], including any copy mechanism (section 8.3)."""
    logits = hidden @ weight.T
    if network.copy_gate is None or copy_ids is None:
        return logits
    copy_odds = network.copy_gate(hidden).float().clamp(-20, 20).exp() * attention
    probabilities = logits[:, : network.vocabulary_sizes.target].softmax(1, dtype=torch.float32)
    return probabilities.scatter_add_(1, copy_ids, copy_odds).log()


def _average_log_probs(logits: list[Tensor]) -> Tensor:
    """Return the logarithm of the ensemble members' mean probabilities, [R, V]."""
    log_probs = [member_logits.log_softmax(1, dtype=torch.float32) for member_logits in logits]
    if len(log_probs) == 1:
        return log_probs[0]
    return torch.stack(log_probs).logsumexp(0) - math.log(len(log_probs))
