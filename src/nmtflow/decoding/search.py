"""Batched beam search (section 5.3). Finished sentences are removed from the batch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nmtflow.decoding.constraints import Constraints
from nmtflow.decoding.engine import Engine, Scorer
from nmtflow.decoding.packing import PackedHypothesis, PackedResults, PackedSource
from nmtflow.decoding.shallow_fusion import ShallowFusionScorer
from nmtflow.text.processor import get_max_output_length
from nmtflow.text.vocabulary import BOS_ID
from nmtflow.utils.arrays import FloatArray, IntArray
from nmtflow.utils.jit import compile_exact_kernel

LOOKAHEAD_TOKENS = 4
"""The search continues while a hypothesis could win by ending this many zero-cost ids later.

The look-ahead is smaller for a short hypothesis, or single words would gain spurious tokens.
"""
MIN_FUSION_CANDIDATES = 8
"""The minimum number of candidates per hypothesis that shallow fusion rescores."""


@dataclass(frozen=True)
class BeamSearchConfig:
    beam_size: int = 5
    n_best: int = 1
    length_penalty: float = 1.0

    def get_length_scales(self, length: int, beam_size: int) -> tuple[np.float32, np.float32]:
        """Return the length normalization factors of finished and of active hypotheses.

        The first is `length ** -length_penalty`. The second assumes up to LOOKAHEAD_TOKENS more
        ids.
        """
        lookahead = min(LOOKAHEAD_TOKENS, length // 4) if beam_size > 1 else 0
        exponent = -self.length_penalty
        return np.float32(length**exponent), np.float32((length + lookahead) ** exponent)


class _Backpointers(NamedTuple):
    """The search tree of one step or of all steps. A node is a row, numbered across all steps."""

    ids: IntArray
    parents: IntArray
    factors: IntArray


class _FinishedHypotheses(NamedTuple):
    """The scores and last nodes of finished hypotheses, [B, n_best], in descending score order."""

    scores: FloatArray
    nodes: IntArray


def beam_search(
    engine: Engine,
    sources: Sequence[PackedSource],
    constraints: Constraints,
    config: BeamSearchConfig,
    fusion_scorer: ShallowFusionScorer | None = None,
) -> PackedResults:
    """Return up to `config.n_best` non-empty hypotheses per source, in descending score order.

    A hypothesis has attention weights if its source needs them, or if it omits a placeholder.
    """
    source_lengths, source_ids, needs_attention = zip(*sources, strict=True)
    lengths = np.array(source_lengths)
    source = np.frombuffer(b"".join(source_ids), np.int32).reshape(lengths.sum(), -1).astype(int)
    max_lengths = np.array(list(map(get_max_output_length, source_lengths)))
    constraint_state = constraints.init_state(source[:, 0], lengths)
    placeholder_counts = constraint_state.pending_placeholders.sum(1)
    beam_size = max(config.beam_size, config.n_best)
    return_attention = any(needs_attention) or bool(constraint_state.pending_placeholders.any())
    candidate_count = max(beam_size, MIN_FUSION_CANDIDATES) if fusion_scorer else beam_size
    output_spec = constraints.build_output_spec(
        source[:, 0], candidate_count, return_attention, beam_size
    )
    scorer = engine.start_batch(source, lengths, output_spec)
    shape = len(sources), config.n_best
    finished = _FinishedHypotheses(np.full(shape, -np.inf, np.float32), np.zeros(shape, np.int64))
    history: list[_Backpointers] = []

    active_sentences, first_node = np.arange(len(sources)), 0
    scores = np.zeros((len(active_sentences), 1), np.float32)  # [active sentences, K]
    previous_ids = np.zeros((len(active_sentences), 1 + engine.factor_count), np.int64)
    previous_ids[:, 0], parent_nodes = BOS_ID, np.full(len(active_sentences), -1)
    for step in count():
        step_output = scorer.step(previous_ids)
        history.append(_Backpointers(previous_ids[:, 0], parent_nodes, step_output.factors))
        token_log_probs, token_ids, eos_log_probs = constraints.select_top_k(
            step_output, constraint_state, candidate_count
        )
        if fusion_scorer:
            token_log_probs, token_ids, eos_log_probs = fusion_scorer.rerank_candidates(
                token_log_probs, token_ids, eos_log_probs
            )
        eos_scores = scores.ravel() + eos_log_probs
        scores, parent_rows, next_ids = _expand_beam(scores, token_log_probs, token_ids, beam_size)
        active_indices = np.arange(len(active_sentences))
        if step:
            scales = config.get_length_scales(step + 1, beam_size)
            active_indices = _finalize_hypotheses(
                eos_scores,
                scores,
                *scales,
                step >= max_lengths,
                active_sentences,
                first_node,
                *finished,
            )
        if not len(active_indices):
            break
        has_finished_sentences = len(active_indices) < len(active_sentences)
        if has_finished_sentences:
            active_sentences = active_sentences[active_indices]
            scores = scores[active_indices]
            parent_rows = parent_rows[active_indices]
            next_ids = next_ids[active_indices]
        parent_rows, next_ids = parent_rows.ravel(), next_ids.ravel()
        if beam_size > 1 or has_finished_sentences:
            scorer.reorder_state(parent_rows, active_indices if has_finished_sentences else None)
        constraint_state = constraints.advance_state(constraint_state, parent_rows, next_ids)
        if fusion_scorer:
            fusion_scorer.advance_state(parent_rows, next_ids)
        parent_nodes, first_node = first_node + parent_rows, first_node + len(previous_ids)
        previous_ids = np.empty((len(next_ids), 1 + engine.factor_count), np.int64)
        previous_ids[:, 0], previous_ids[:, 1:] = next_ids, step_output.factors[parent_rows]

    backpointers = _Backpointers(*map(np.concatenate, zip(*history, strict=True)))
    is_finished = finished.scores > -np.inf
    sentence_indices = is_finished.nonzero()[0]
    paths, path_lengths = _backtrack_hypotheses(backpointers.parents, finished.nodes[is_finished])
    is_placeholder = np.isin(backpointers.ids[paths], constraints.placeholder_ids)
    generated_counts = np.add.reduceat(
        is_placeholder, path_lengths.cumsum() - path_lengths, dtype=int
    )
    omits_placeholder = generated_counts < placeholder_counts[sentence_indices]
    has_attention = np.array(needs_attention)[sentence_indices] | omits_placeholder
    attention_widths = lengths[sentence_indices] * has_attention
    hypotheses = _build_hypotheses(
        backpointers, scorer, paths, path_lengths, finished.scores[is_finished], attention_widths
    )
    return [
        list(islice(hypotheses, hypothesis_count))
        for hypothesis_count in is_finished.sum(1).tolist()
    ]


@compile_exact_kernel
def _expand_beam(
    scores: FloatArray, token_log_probs: FloatArray, token_ids: IntArray, beam_size: int
) -> tuple[FloatArray, IntArray, IntArray]:
    """Return the next beam's scores, parent rows and ids, each [B, beam_size].

    `scores` is [B, K]. `token_log_probs` and `token_ids` are [R, candidates] and sorted within each
    row, so the beam is a K-way merge of a sentence's rows.
    """
    rows_per_sentence, shape = scores.shape[1], (len(scores), beam_size)
    next_scores = np.empty(shape, np.float32)
    parent_rows, next_ids = np.empty(shape, np.int64), np.empty(shape, np.int64)
    cursors = np.zeros(len(token_log_probs), np.int64)
    for sentence in range(len(scores)):
        for rank in range(beam_size):
            best_score, best_row = np.float32(-np.inf), sentence * rows_per_sentence
            for column in range(rows_per_sentence):
                row = sentence * rows_per_sentence + column
                score = scores[sentence, column] + token_log_probs[row, cursors[row]]
                if score > best_score:
                    best_score, best_row = score, row
            next_scores[sentence, rank], parent_rows[sentence, rank] = best_score, best_row
            next_ids[sentence, rank] = token_ids[best_row, cursors[best_row]]
            cursors[best_row] += 1
    return next_scores, parent_rows, next_ids


@compile_exact_kernel
def _finalize_hypotheses(
    eos_scores: FloatArray,
    next_scores: FloatArray,
    length_scale: np.float32,
    lookahead_scale: np.float32,
    is_at_max_length: NDArray[np.bool_],
    active_sentences: IntArray,
    first_node: int,
    finished_scores: FloatArray,
    finished_nodes: IntArray,
) -> IntArray:
    """Record finished hypotheses, and return the indices into `active_sentences` that continue.

    A row finishes if its entry of `eos_scores` [R] would rank within the next beam, `next_scores`
    [active sentences, K], or if its sentence is at the length limit. It is inserted into the sorted
    `finished_scores` and `finished_nodes`, [B, n_best].
    """
    rows_per_sentence = len(eos_scores) // len(active_sentences)
    active_indices = np.empty(len(active_sentences), np.int64)
    active_count = 0
    for index, sentence in enumerate(active_sentences):
        for row in range(index * rows_per_sentence, (index + 1) * rows_per_sentence):
            score, node = eos_scores[row] * length_scale, first_node + row
            if is_at_max_length[sentence] or eos_scores[row] > next_scores[index, -1]:
                for rank in range(finished_scores.shape[1]):
                    if score > finished_scores[sentence, rank]:
                        score, finished_scores[sentence, rank] = (
                            finished_scores[sentence, rank],
                            score,
                        )
                        node, finished_nodes[sentence, rank] = finished_nodes[sentence, rank], node
        if (
            not is_at_max_length[sentence]
            and finished_scores[sentence, -1] < next_scores[index, 0] * lookahead_scale
        ):
            active_indices[active_count] = index
            active_count += 1
    return active_indices[:active_count]


def _build_hypotheses(
    backpointers: _Backpointers,
    scorer: Scorer,
    paths: IntArray,
    lengths: IntArray,
    scores: FloatArray,
    widths: IntArray,
) -> Iterator[PackedHypothesis]:
    """Yield each path's hypothesis, with attention [length, width] unless its width is 0."""
    # An id's factors are predicted one step after it. Its attention is that of its parent node.
    ids = np.column_stack([backpointers.ids[paths], backpointers.factors[paths]]).astype(np.int32)
    attended_nodes = backpointers.parents[paths[np.repeat(widths > 0, lengths)]]
    attention = scorer.get_attention(attended_nodes) if widths.any() else np.empty(0, np.float32)
    start = attention_start = 0
    for score, length, width in zip(
        scores.tolist(), lengths.tolist(), widths.tolist(), strict=True
    ):
        weights = b""
        if width:
            weights = attention[attention_start : attention_start + length, :width].tobytes()
            attention_start += length
        yield length, ids[start : start + length].tobytes(), score, weights
        start += length


@compile_exact_kernel
def _backtrack_hypotheses(parents: IntArray, last_nodes: IntArray) -> tuple[IntArray, IntArray]:
    """Return the concatenated paths to `last_nodes`, without their roots, and their lengths."""
    lengths = np.zeros(len(last_nodes), np.int64)
    for index, node in enumerate(last_nodes):
        while parents[node] >= 0:
            lengths[index] += 1
            node = parents[node]
    paths, start = np.empty(lengths.sum(), np.int64), 0
    for index, node in enumerate(last_nodes):
        for position in range(start + lengths[index] - 1, start - 1, -1):
            paths[position], node = node, parents[node]
        start += lengths[index]
    return paths, lengths
