"""Shallow fusion of a word-level n-gram model into beam search (Crego et al., 2016, section 8.1.1).

The network may generate subwords. Each hypothesis therefore hashes its current word incrementally
and gets a provisional score for it, which is corrected when the word ends.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import regex

from nmtflow.lm import ngrams
from nmtflow.lm.ngrams import HASH_MULTIPLIER, HashArray, NgramModel, finalize_hash, score_word
from nmtflow.text.case import CASE_BY_MARK
from nmtflow.text.special_tokens import JOINER, is_special_token
from nmtflow.text.vocabulary import EOS_ID, Vocabulary
from nmtflow.utils.arrays import FloatArray, IntArray
from nmtflow.utils.jit import compile_inline, compile_kernel

MIN_PROVISIONAL_SCORE = -3.0
"""The lower bound of a word's provisional score. The remainder is added when the word ends."""
# Token flags: starts a word; ends in a joiner; ends in a cased letter; is a special token other
# than a case marker.
_STARTS_WORD, _ENDS_IN_JOINER, _ENDS_IN_LETTER, _IS_SPECIAL = 1, 2, 4, 8
_COMPOUND_PART = _ENDS_IN_JOINER | _ENDS_IN_LETTER
_FINAL_CASED_LETTER = regex.compile(r"[\p{Lu}\p{Ll}]$")


@dataclass(frozen=True)
class ShallowFusionConfig:
    model: NgramModel
    weight: float
    mean_log_prob: float
    """The mean log-probability of a word. It is subtracted from each word's score, because the
    language model would otherwise favor short hypotheses.
    """


class TokenHashes(NamedTuple):
    """Per-token tables [vocabulary_size] for hashing a word one token at a time."""

    hashes: HashArray
    """The polynomial hash of the token's lowercased bytes, or 0 if it has none."""
    powers: HashArray
    """HASH_MULTIPLIER to the power of the token's byte count."""
    flags: IntArray
    bos_hash: np.uint64
    eos_hash: np.uint64

    @classmethod
    def from_vocabulary(cls, vocabulary: Vocabulary) -> "TokenHashes":
        rows = []
        for token_id, piece in enumerate(vocabulary.pieces):
            text = (
                ""
                if is_special_token(piece)
                else vocabulary.get_piece_bytes(token_id).decode(errors="surrogateescape")
            )
            token_bytes = text.strip(JOINER).lower().encode(errors="surrogateescape")
            flags = _STARTS_WORD * vocabulary.word_boundary_masks[0][token_id]
            flags += _ENDS_IN_JOINER * text.endswith(JOINER)
            flags += _ENDS_IN_LETTER * bool(_FINAL_CASED_LETTER.search(text.strip(JOINER)))
            flags += _IS_SPECIAL * (is_special_token(piece) and piece not in CASE_BY_MARK)
            rows.append(
                (
                    ngrams.hash_bytes(token_bytes),
                    pow(int(HASH_MULTIPLIER), len(token_bytes), 1 << 64),
                    flags,
                )
            )
        hashes, powers, all_flags = np.array(rows, np.uint64).T.copy()
        return cls(
            hashes,
            powers,
            all_flags.astype(np.int64),
            *ngrams.hash_words([ngrams.START, ngrams.END]),
        )


class _LanguageModelState(NamedTuple):
    """The language model state of each hypothesis. Arrays are [row_count] unless noted."""

    history: HashArray
    """The hashes of the preceding words [row_count, order - 1], oldest first."""
    word_hash: HashArray
    """The polynomial hash of the incomplete word, or 0 if there is none."""
    pending_score: FloatArray
    """The score to add if the current word ends here."""
    applied_score: FloatArray
    """The provisional score that was already added for the current word."""
    flags: IntArray
    """The token flags of the current word's last token."""


class ShallowFusionScorer:
    """Tracks the language model state of one batch during beam search."""

    def __init__(
        self, fusion: ShallowFusionConfig, token_hashes: TokenHashes, row_count: int
    ) -> None:
        self._fusion, self._token_hashes = fusion, token_hashes
        history = np.full((row_count, fusion.model.order - 1), token_hashes.bos_hash)
        pending_score, applied_score = np.zeros((2, row_count), np.float32)
        self._state = _LanguageModelState(
            history,
            np.zeros(row_count, np.uint64),
            pending_score,
            applied_score,
            np.zeros(row_count, np.int64),
        )

    def rerank_candidates(
        self, token_log_probs: FloatArray, token_ids: IntArray, eos_log_probs: FloatArray
    ) -> tuple[FloatArray, IntArray, FloatArray]:
        """Add the weighted language model scores, and sort each row's candidates by the sum.

        `token_log_probs` and `token_ids` are [row_count, candidate_count], and `eos_log_probs` is
        [row_count]. Return the three updated arrays in the same order.
        """
        candidate_ids = np.column_stack([token_ids, np.full(len(token_ids), EOS_ID)])
        row_indices = np.repeat(np.arange(len(token_ids)), candidate_ids.shape[1])
        _, lm_scores = self._compute_next_state(row_indices, candidate_ids.ravel())
        lm_scores = lm_scores.reshape(candidate_ids.shape)
        token_log_probs = token_log_probs + lm_scores[:, :-1]
        sort_indices = (
            np.arange(len(token_ids))[:, None],
            np.argsort(-token_log_probs, 1, kind="stable"),
        )
        return (
            token_log_probs[sort_indices],
            token_ids[sort_indices],
            eos_log_probs + lm_scores[:, -1],
        )

    def advance_state(self, parent_rows: IntArray, token_ids: IntArray) -> None:
        """Set the state of row i to that of row `parent_rows[i]` extended by `token_ids[i]`."""
        self._state = self._compute_next_state(parent_rows, token_ids)[0]

    def _compute_next_state(
        self, row_indices: IntArray, token_ids: IntArray
    ) -> tuple[_LanguageModelState, FloatArray]:
        """Return the new state of `row_indices` after `token_ids`, and the weighted scores."""
        state = _LanguageModelState._make(array[row_indices] for array in self._state)
        fusion = self._fusion
        scores = _advance_state(
            fusion.model, fusion.mean_log_prob, self._token_hashes, state, token_ids
        )
        return state, scores * np.float32(fusion.weight)


@compile_kernel
def _advance_state(
    model: NgramModel,
    mean_log_prob: float,
    token_hashes: TokenHashes,
    state: _LanguageModelState,
    token_ids: IntArray,
) -> FloatArray:
    """Extend each row of `state` in place by its token, and return the scores [row_count]."""
    scores = np.zeros(len(token_ids), np.float32)
    for row, token_id in enumerate(token_ids):
        flags, history = token_hashes.flags[token_id], state.history[row]
        # The parts of a split compound are scored as one word.
        is_inside_compound = state.flags[row] & _COMPOUND_PART == _COMPOUND_PART
        if (
            state.word_hash[row]
            and flags & _STARTS_WORD
            and (flags & _IS_SPECIAL or not is_inside_compound)
        ):
            scores[row] += state.pending_score[row]
            _push_word(history, finalize_hash(state.word_hash[row]))
            state.word_hash[row], state.applied_score[row] = 0, 0
        if token_id == EOS_ID:
            scores[row] += score_word(model, history, token_hashes.eos_hash) - mean_log_prob
        elif flags & _IS_SPECIAL:
            # Use an arbitrary hash, so that a special token is an unknown word in the history.
            _push_word(history, HASH_MULTIPLIER)
        elif token_hashes.hashes[token_id]:
            state.word_hash[row] = (
                state.word_hash[row] * token_hashes.powers[token_id] + token_hashes.hashes[token_id]
            )
            word_score = (
                score_word(model, history, finalize_hash(state.word_hash[row])) - mean_log_prob
            )
            provisional_score = max(word_score, MIN_PROVISIONAL_SCORE)
            scores[row] += provisional_score - state.applied_score[row]
            state.applied_score[row] = provisional_score
            state.pending_score[row] = word_score - provisional_score
            state.flags[row] = flags
        else:
            state.flags[row] |= flags & _ENDS_IN_JOINER
    return scores


@compile_inline
def _push_word(history: HashArray, word_hash: np.uint64) -> None:
    for index in range(len(history) - 1):
        history[index] = history[index + 1]
    history[-1] = word_hash
