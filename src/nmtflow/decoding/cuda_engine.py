"""The engine that runs the Triton kernels. Each thread has its own stream and KV caches."""

import threading
import weakref
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from torch import Tensor

from nmtflow.backends.cuda import top_k
from nmtflow.backends.cuda.decoder import MIN_SENTENCE_LENGTH, PagedDecoder, get_bytes_per_token
from nmtflow.backends.cuda.lstm_cell import FusedLstmCell
from nmtflow.decoding.cuda_scorer import CudaScorer
from nmtflow.decoding.eager_engine import EagerEngine
from nmtflow.decoding.engine import CONCURRENT_SEARCHES, Scorer, StepOutputSpec
from nmtflow.models.lstm import Lstm
from nmtflow.models.model_directory import TranslationModel
from nmtflow.models.seq2seq import DecoderState, Seq2SeqModel
from nmtflow.models.transformer import Transformer
from nmtflow.utils.arrays import IntArray

MAX_BATCH_TOKENS = 250_000
MEMORY_FRACTION = 0.7
"""The maximum fraction of the GPU's free memory that the concurrent searches use in total."""
SMALL_CACHE_DIVISOR = 16
"""Until a batch needs more, a thread's caches have this fraction of the full size."""
MIN_MAX_SOURCE_LENGTH = 64
"""A single character is never split, even if its ids exceed a small `max_length`."""


class _ThreadState:
    def __init__(self, device: torch.device) -> None:
        self.stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        self.scorer: CudaScorer | None = None

    def release_scorer(self) -> None:
        if self.scorer:
            graphs, self.scorer = self.scorer.graphs, None
            graphs.clear_graphs()


class CudaEngine(EagerEngine):
    """Runs Transformers as CUDA graphs. With an LSTM among the networks, steps are eager."""

    select_top_k = staticmethod(top_k.select_top_k)

    def __init__(self, models: Sequence[TranslationModel], device: str, precision: str) -> None:
        super().__init__(models, device, precision)
        max_length = max(model.settings.max_length for model in models)
        self._max_source_length = max(max_length, MIN_MAX_SOURCE_LENGTH)
        self._transformers = [model for model in self.networks if isinstance(model, Transformer)]
        self._uses_graphs = len(self._transformers) == len(self.networks)
        # A forked worker would destroy other threads' threading.local values, with CUDA calls.
        self._thread_states: dict[int, _ThreadState] = defaultdict(
            partial(_ThreadState, self.device)
        )
        if self.is_gpu:
            memory_budget = (
                MEMORY_FRACTION * torch.cuda.mem_get_info(self.device)[0] / CONCURRENT_SEARCHES
            )
            token_size = sum(get_bytes_per_token(model, max_length) for model in self.networks)
            self.batch_tokens = min(MAX_BATCH_TOKENS, int(memory_budget / token_size))

    @property
    def _state(self) -> _ThreadState:
        return self._thread_states[threading.get_ident()]

    def release_caches(self) -> None:
        """Free the calling thread's KV caches and graphs."""
        self._thread_states.pop(threading.get_ident()).release_scorer()

    def count_batch_tokens(self, lengths: IntArray) -> IntArray:
        lengths = np.maximum(lengths, MIN_SENTENCE_LENGTH)
        return lengths.cumsum() if self._uses_graphs else super().count_batch_tokens(lengths)

    def start_batch(
        self, source: IntArray, lengths: IntArray, output_spec: StepOutputSpec
    ) -> Scorer:
        if self._state.stream:
            # Training updates the weights on the default stream.
            self._state.stream.wait_stream(torch.cuda.default_stream(self.device))
        if not self._uses_graphs:
            return super().start_batch(source, lengths, output_spec)
        if lengths.max() > self._max_source_length:
            raise ValueError(
                f"A source has {lengths.max()} ids, which exceeds the model's max_length."
            )
        token_count = output_spec.beam_size * int(self.count_batch_tokens(lengths)[-1])
        with self.enter_inference():
            return self._get_scorer(token_count).start_batch(source, lengths, output_spec)

    def start_decoder(self, network: Seq2SeqModel, source: Tensor) -> DecoderState:
        if isinstance(network, Lstm):
            return network.init_decoder_state(source, FusedLstmCell.apply)
        return super().start_decoder(network, source)

    def _get_scorer(self, token_count: int) -> CudaScorer:
        """Return the calling thread's scorer, reallocated if its capacity does not suit."""
        state, max_capacity = self._state, max(token_count, self.batch_tokens)
        if not state.scorer or not token_count <= state.scorer.capacity <= max_capacity:
            state.release_scorer()
            small_capacity = self.batch_tokens // SMALL_CACHE_DIVISOR
            capacity = small_capacity if token_count <= small_capacity else max_capacity
            decoders = [
                PagedDecoder(network, capacity, self._max_source_length)
                for network in self._transformers
            ]
            # In a reference cycle, the caches and graphs would outlive the engine.
            state.scorer = CudaScorer(weakref.proxy(self), decoders)
        return state.scorer

    @contextmanager
    def enter_inference(self) -> Iterator[None]:
        with super().enter_inference(), torch.cuda.stream(self._state.stream):
            yield
