"""The output layer over a shortlist: ids common to all sentences, then each sentence's ids."""

import numpy as np
from numpy.typing import NDArray

from nmtflow.backends.cpu.gemm import (
    FIRST_COLUMN,
    OVERWRITE,
    PackedArray,
    multiply_panels,
    prepare_input,
)
from nmtflow.backends.cpu.packed_weights import WeightMatrix
from nmtflow.models.dimensions import VocabularySizes
from nmtflow.text.shortlist import Shortlist
from nmtflow.text.vocabulary import UNK_ID
from nmtflow.utils.arrays import FloatArray, IntArray
from nmtflow.utils.jit import compile_exact_kernel
from nmtflow.utils.softmax import apply_log_softmax
from nmtflow.utils.vector_type import VECTOR_WIDTH


class OutputLayer:
    """The packed weights of the common ids. Without a shortlist, all ids are common."""

    def __init__(
        self, weight: WeightMatrix, sizes: VocabularySizes, shortlist: Shortlist | None
    ) -> None:
        no_ids = np.arange(0)
        self.shortlist = shortlist or Shortlist.from_id_pairs(
            np.arange(sizes.target), no_ids, no_ids, sizes.total
        )
        self.weight, common_ids = weight, self.shortlist.common.astype(np.int64)
        self.common = np.pad(common_ids, (0, -len(common_ids) % VECTOR_WIDTH), constant_values=-1)
        self.panels = weight.pack_panels(self.common)
        self.is_optional = np.isin(np.arange(sizes.target), common_ids, invert=True)


class ShortlistProjection:
    """The output layer for one batch, with packed weights for each sentence's shortlist."""

    def __init__(self, layer: OutputLayer, source_ids: IntArray, lengths: IntArray) -> None:
        shortlist, self._common_panels = layer.shortlist, layer.panels
        self._copy_ids = np.zeros((len(lengths), lengths.max()), np.int64)
        self._copy_ids[np.arange(lengths.max()) < lengths[:, None]] = np.where(
            source_ids < len(layer.is_optional), source_ids, UNK_ID
        )
        sentence_ids, self._panel_spans = _collect_sentence_ids(
            source_ids, lengths, shortlist.starts, shortlist.targets, layer.is_optional
        )
        self._sentence_panels = layer.weight.pack_panels(
            sentence_ids[
                np.arange(sentence_ids.shape[1]) < np.diff(self._panel_spans) * VECTOR_WIDTH
            ]
        )
        self.ids = np.hstack(
            [np.tile(layer.common, (len(sentence_ids), 1)), sentence_ids], dtype=np.int32
        )
        """[B, columns]: the id of each column, or -1 for padding"""

    def __call__(self, hidden: FloatArray) -> FloatArray:
        """Return the log-probabilities [R, columns] of `ids`, from `hidden` [R, D]."""
        scores = np.empty((len(hidden), self.ids.shape[1]), np.float32)
        _compute_logits(
            hidden, *self._common_panels, *self._sentence_panels, self._panel_spans, scores
        )
        return apply_log_softmax(scores)

    def select_sentences(self, sentence_indices: IntArray) -> None:
        self.ids = self.ids[sentence_indices]
        self._panel_spans = self._panel_spans[sentence_indices]
        self._copy_ids = self._copy_ids[sentence_indices]

    def add_copy_probabilities(
        self, scores: FloatArray, gate: FloatArray, attention: FloatArray
    ) -> None:
        """Mix the copy distribution `attention` [R, S] into `scores` in place (section 8.3).

        `gate` [R, 1] is the log-odds of copying.
        """
        _add_copy_probabilities(
            scores, self.ids, self._copy_ids, np.exp(gate[:, 0].clip(-20, 20)), attention
        )


@compile_exact_kernel
def _add_copy_probabilities(
    scores: FloatArray,
    ids: NDArray[np.int32],
    copy_ids: IntArray,
    odds: FloatArray,
    attention: FloatArray,
) -> None:
    for row in range(len(scores)):
        sentence = row // (len(scores) // len(ids))
        for position, token_id in enumerate(copy_ids[sentence]):
            # Without a shortlist, and for special tokens, the column index equals the id.
            column = (
                token_id if token_id < ids.shape[1] and ids[sentence, token_id] == token_id else 0
            )
            while column < ids.shape[1] - 1 and ids[sentence, column] != token_id:
                column += 1
            if ids[sentence, column] == token_id and attention[row, position] > 0:
                copy_odds = odds[row] * attention[row, position]
                scores[row, column] = np.log(np.exp(scores[row, column]) + copy_odds)
        scores[row] -= np.log1p(odds[row])


@compile_exact_kernel
def _collect_sentence_ids(
    source_ids: IntArray,
    lengths: IntArray,
    starts: NDArray[np.int32],
    targets: NDArray[np.int32],
    is_optional: NDArray[np.bool_],
) -> tuple[IntArray, IntArray]:
    """Return each sentence's non-common ids, padded with -1, and its range of panels [B, 2]."""
    max_targets = 0
    for token_id in source_ids:
        max_targets = max(max_targets, starts[token_id + 1] - starts[token_id])
    sentence_ids = np.full(
        (len(lengths), min(max_targets * max(lengths), len(is_optional)) + VECTOR_WIDTH), -1
    )
    panel_spans = np.zeros((len(lengths), 2), np.int64)
    last_sentence = np.full(len(is_optional), -1)
    offset = panel_offset = max_panel_count = 0
    for sentence, length in enumerate(lengths):
        count = 0
        for token_id in source_ids[offset : offset + length]:
            for target in targets[starts[token_id] : starts[token_id + 1]]:
                if is_optional[target] and last_sentence[target] != sentence:
                    last_sentence[target], sentence_ids[sentence, count] = sentence, target
                    count += 1
        panel_count = -(-count // VECTOR_WIDTH)
        panel_spans[sentence, 0] = panel_offset
        panel_spans[sentence, 1] = panel_offset + panel_count
        offset = offset + length
        panel_offset = panel_offset + panel_count
        max_panel_count = max(max_panel_count, panel_count)
    return sentence_ids[:, : max_panel_count * VECTOR_WIDTH], panel_spans


@compile_exact_kernel
def _compute_logits(
    hidden: FloatArray,
    common_panels: PackedArray,
    common_epilogue: FloatArray,
    sentence_panels: PackedArray,
    sentence_epilogue: FloatArray,
    panel_spans: IntArray,
    logits: FloatArray,
) -> None:
    x, offsets, scales = prepare_input(hidden, common_panels)
    multiply_panels(
        x, offsets, scales, common_panels, common_epilogue, logits, FIRST_COLUMN, OVERWRITE, -np.inf
    )
    beam_size, column = len(x) // len(panel_spans), len(common_panels) * VECTOR_WIDTH
    for sentence in range(len(panel_spans)):
        rows = slice(sentence * beam_size, (sentence + 1) * beam_size)
        span = slice(panel_spans[sentence, 0], panel_spans[sentence, 1])
        multiply_panels(
            x[rows],
            offsets[rows],
            scales[rows],
            sentence_panels[span],
            sentence_epilogue[span],
            logits[rows],
            column,
            OVERWRITE,
            -np.inf,
        )
        logits[rows, column + (span.stop - span.start) * VECTOR_WIDTH :] = -np.inf
