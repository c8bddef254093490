"""The engine that runs the Numba kernels on a CPU."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nmtflow.backends.cpu.base import CpuDecoderState, CpuSeq2SeqModel
from nmtflow.backends.cpu.lstm import CpuLstm
from nmtflow.backends.cpu.output_layer import OutputLayer, ShortlistProjection
from nmtflow.backends.cpu.transformer import CpuTransformer
from nmtflow.decoding.engine import StepOutput, StepOutputSpec, count_padded_tokens
from nmtflow.models.model_directory import SavedModel, TranslationModel, get_vocabulary_sizes
from nmtflow.utils.arrays import FloatArray, IntArray
from nmtflow.utils.softmax import apply_log_softmax

_ARCHITECTURES = {"transformer": CpuTransformer, "lstm": CpuLstm}


class CpuEngine:
    batch_tokens = 2400
    count_batch_tokens = staticmethod(count_padded_tokens)
    is_gpu = False

    def __init__(
        self, models: Sequence[SavedModel | TranslationModel], use_int8: bool, use_shortlist: bool
    ) -> None:
        saved_models = [
            model if isinstance(model, SavedModel) else model.to_saved_model() for model in models
        ]
        sizes = get_vocabulary_sizes(saved_models[0].text_processor)
        self.factor_count = len(sizes.target_factors)
        self.networks = [
            _ARCHITECTURES[model.settings.architecture](
                model.settings.get_architecture_config(), sizes, model.weights, use_int8
            )
            for model in saved_models
        ]
        shortlists = [
            model.shortlist for model in saved_models if model.shortlist and use_shortlist
        ]
        merged_shortlist = (
            shortlists[0].merge_shortlists(shortlists[1:])
            if len(shortlists) == len(saved_models)
            else None
        )
        self.output_layers = [
            OutputLayer(network.output_weight, sizes, merged_shortlist) for network in self.networks
        ]

    def start_batch(
        self, source: IntArray, lengths: IntArray, output_spec: StepOutputSpec
    ) -> "CpuScorer":
        source_ids = source[:, 0].copy()
        return CpuScorer(
            [
                _EnsembleMember(
                    network,
                    network.init_decoder_state(source, lengths),
                    ShortlistProjection(layer, source_ids, lengths),
                )
                for network, layer in zip(self.networks, self.output_layers, strict=True)
            ],
            output_spec.return_attention,
        )


class _EnsembleMember(NamedTuple):
    network: CpuSeq2SeqModel
    decoder_state: CpuDecoderState
    projection: ShortlistProjection

    def step(self, previous_ids: IntArray) -> list[FloatArray]:
        """Return the attention [R, S], then the log-probabilities of the ids and each factor."""
        hidden, attention = self.decoder_state.step(previous_ids)
        log_probs = self.projection(hidden)
        if self.network.copy_gate:
            self.projection.add_copy_probabilities(
                log_probs, self.network.copy_gate(hidden), attention
            )
        return [
            attention,
            log_probs,
            *(apply_log_softmax(layer(hidden)) for layer in self.network.factor_outputs),
        ]


class CpuScorer:
    def __init__(self, members: list[_EnsembleMember], needs_attention: bool) -> None:
        self._members, self._needs_attention = members, needs_attention
        self._attention_history: list[FloatArray] = []

    def step(self, previous_ids: IntArray) -> StepOutput:
        attention, scores, *factor_scores = zip(
            *(member.step(previous_ids) for member in self._members), strict=True
        )
        factors = np.empty((len(previous_ids), len(factor_scores)), np.int64)
        for index, member_scores in enumerate(factor_scores):
            factors[:, index] = _average_log_probs(member_scores).argmax(1)
        if self._needs_attention:
            self._attention_history.append(
                attention[0] if len(attention) == 1 else np.mean(attention, 0)
            )
        return StepOutput(_average_log_probs(scores), self._members[0].projection.ids, factors)

    def get_attention(self, nodes: IntArray) -> FloatArray:
        return np.concatenate(self._attention_history)[nodes]

    def reorder_state(self, parent_rows: IntArray, sentence_indices: IntArray | None) -> None:
        for _, decoder_state, projection in self._members:
            decoder_state.reorder_state(parent_rows, sentence_indices)
            if sentence_indices is not None:
                projection.select_sentences(sentence_indices)


def _average_log_probs(log_probs: Sequence[FloatArray]) -> FloatArray:
    """Return the logarithm of the ensemble members' mean probabilities."""
    if len(log_probs) == 1:
        return log_probs[0]
    with np.errstate(divide="ignore"):
        return np.log(np.exp(log_probs).mean(0))  # type: ignore[no-any-return]
