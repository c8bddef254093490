"""The word aligner: incremental EM over blocks of sentence pairs, in bounded memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from typing import Literal, Self, TypeVar

import numpy as np
from safetensors.numpy import load_file, save_file

from nmtflow.alignment import em
from nmtflow.alignment.block import (
    AlignmentBlock,
    PackedSentences,
    build_block_index,
    pack_sentence_blocks,
)
from nmtflow.alignment.lexicon import Lexicon, accumulate_word_totals, normalize_counts
from nmtflow.alignment.links import Links
from nmtflow.alignment.posteriors import JUMP_BUCKET_COUNT, MAX_JUMP
from nmtflow.utils.arrays import FloatArray
from nmtflow.utils.errors import UserError
from nmtflow.utils.files import read_json, write_json

T = TypeVar("T")
AlignerType = Literal["hmm", "diagonal"]
TokenPair = tuple[Sequence[str], Sequence[str]]

STEM_LENGTH = 5
"""Words are truncated to this many letters, which merges their inflections."""
PAIRS_PER_TASK = 1024
"""Fixed, so that floating-point sums do not depend on the thread count."""
EM_SCHEDULES: dict[AlignerType, tuple[list[bool], list[bool]]] = {
    # Whether each EM iteration uses the HMM: for the first block, and for later blocks, which start
    # from the lexicon's counts.
    "hmm": ([False] * 4 + [True] * 4, [True] * 2),
    "diagonal": ([False] * 5, [False] * 3),
}


class _WordIds(dict[str, int]):
    def __init__(self, stems: Iterable[str] = ()) -> None:
        self.stems = {stem: word_id for word_id, stem in enumerate(stems)}

    def __missing__(self, word: str) -> int:
        stem = word.lower()[:STEM_LENGTH] if word.isalpha() else word.lower()
        word_id = self[word] = self.stems.setdefault(stem, len(self.stems))
        return word_id


class Aligner:
    def __init__(self, model_type: AlignerType = "hmm", thread_count: int = 1) -> None:
        self.model_type = model_type
        self.thread_count = thread_count
        self.lexicon = Lexicon()
        self._word_ids = _WordIds()
        # With agreement training, a high tension would exclude words that are always reordered far.
        self._tension = np.full(2, 0.5 if model_type == "hmm" else 4, np.float32)
        decay = 0.6 ** np.abs(np.arange(JUMP_BUCKET_COUNT) - MAX_JUMP - 1)
        self._jump_weights = np.stack([decay, decay]).astype(np.float32)

    def align_pairs(self, pairs: Iterable[TokenPair], learn: bool = True) -> Iterator[Links]:
        """Yield each pair's links. With `learn`, train on each block before aligning it."""
        for source, target in self.iter_sentence_blocks(pairs):
            block = build_block_index(source, target, self.vocabulary_size)
            schedule = self._get_schedule() if learn else []
            yield from self._decode_links(block, self.fit_block(block, schedule))
            del block

    def fit_pairs(self, pairs: Iterable[TokenPair]) -> None:
        for source, target in self.iter_sentence_blocks(pairs):
            schedule = self._get_schedule()
            self.fit_block(build_block_index(source, target, self.vocabulary_size), schedule)

    def iter_sentence_blocks(
        self, pairs: Iterable[TokenPair]
    ) -> Iterator[tuple[PackedSentences, PackedSentences]]:
        get_word_id = self._word_ids.__getitem__
        return pack_sentence_blocks(
            ([*map(get_word_id, source)], [*map(get_word_id, target)]) for source, target in pairs
        )

    @property
    def vocabulary_size(self) -> int:
        return len(self._word_ids.stems)

    def fit_block(self, block: AlignmentBlock, schedule: Sequence[bool]) -> em.AlignmentParameters:
        """Run EM on `block`, add its counts to the lexicon, and return the final parameters.

        `schedule` has one entry per iteration: True for the HMM, False for the diagonal model.
        """
        prior_counts, prior_totals, prior_null_counts = self.lexicon.look_up_counts(
            block.word_pairs, self.vocabulary_size
        )

        def run_m_step(
            counts: FloatArray, null_counts: FloatArray, use_hmm: bool
        ) -> em.AlignmentParameters:
            totals = prior_totals.copy()
            accumulate_word_totals(block.word_pairs, counts, totals)
            counts += prior_counts
            use_variational_bayes = self.model_type == "diagonal" and bool(totals.any())
            normalize_counts(block.word_pairs, counts, totals, use_variational_bayes)
            null_probs = null_counts + prior_null_counts + 1e-3
            null_probs /= null_probs.sum(0)
            use_agreement = self.model_type == "hmm"
            return em.AlignmentParameters(
                counts, null_probs, self._tension, self._jump_weights, use_hmm, use_agreement
            )

        counts, null_counts = np.zeros_like(prior_counts), np.zeros_like(prior_null_counts)
        for use_hmm in schedule:
            counts, null_counts = self._run_e_step(block, run_m_step(counts, null_counts, use_hmm))
        if schedule:
            self.lexicon.add_counts(block.word_pairs, counts, null_counts)
        return run_m_step(counts, null_counts, self.model_type == "hmm")

    def save_to_directory(self, directory: Path) -> None:
        metadata = {"format": 1, "kind": self.model_type, "stems": list(self._word_ids.stems)}
        write_json(directory / "aligner.json", metadata)
        arrays = vars(self.lexicon) | {"tension": self._tension, "jumps": self._jump_weights}
        save_file(arrays, directory / "aligner.safetensors")

    @classmethod
    def load_from_directory(cls, directory: Path, thread_count: int = 1) -> Self:
        if not all(
            (directory / f"aligner.{suffix}").is_file() for suffix in ("json", "safetensors")
        ):
            raise UserError(
                f"{directory} is not a saved aligner. Create one with `nmtflow align --save`."
            )
        metadata = read_json(directory / "aligner.json")
        arrays = load_file(directory / "aligner.safetensors")
        aligner = cls(metadata["kind"], thread_count)
        aligner._word_ids = _WordIds(metadata["stems"])
        aligner._tension, aligner._jump_weights = arrays.pop("tension"), arrays.pop("jumps")
        aligner.lexicon = Lexicon(**arrays)
        return aligner

    def _get_schedule(self) -> list[bool]:
        return EM_SCHEDULES[self.model_type][len(self.lexicon.keys) > 0]

    def _run_e_step(
        self, block: AlignmentBlock, parameters: em.AlignmentParameters
    ) -> tuple[FloatArray, FloatArray]:
        """Return expected word-pair and null counts, and update the jump weights or the tension."""
        counts = np.zeros(parameters.translation_probs.shape, np.int64)
        null_counts = np.zeros(parameters.null_probs.shape, np.int64)

        def accumulate_range(start: int, end: int) -> FloatArray:
            distortion_statistics = np.zeros((2, JUMP_BUCKET_COUNT), np.float32)
            em.accumulate_expected_counts(
                block, parameters, start, end, counts, null_counts, distortion_statistics
            )
            return distortion_statistics

        distortion_statistics = np.sum(self._map_pair_ranges(block, accumulate_range), 0)
        if parameters.use_hmm:
            jump_counts = distortion_statistics + 1
            self._jump_weights = (
                0.9 * jump_counts / jump_counts.sum(1, keepdims=True) + 0.1 / JUMP_BUCKET_COUNT
            )
        elif not parameters.use_agreement:
            newton_step = distortion_statistics[:, 0] / (distortion_statistics[:, 1] + 1e-3)
            self._tension = np.clip(self._tension + newton_step, 0.1, 14).astype(np.float32)
        if parameters.use_agreement:
            counts[:, 1] = counts[:, 0]
        # The probabilities are no longer needed, so their buffer is reused for the counts.
        np.multiply(counts, 1 / em.COUNT_SCALE, out=parameters.translation_probs, casting="unsafe")
        return parameters.translation_probs, (null_counts / em.COUNT_SCALE).astype(np.float32)

    def _decode_links(
        self, block: AlignmentBlock, parameters: em.AlignmentParameters
    ) -> Iterator[Links]:
        def decode_range(start: int, end: int) -> tuple[np.ndarray, np.ndarray]:
            word_count = sum(side.starts[end] - side.starts[start] for side in block[:2])
            links = np.empty((2 * word_count, 2), np.int32)
            link_ends = np.empty(end - start, np.int32)
            em.decode_links(block, parameters, start, end, links, link_ends)
            return links[: link_ends[-1]], link_ends

        for links, link_ends in self._map_pair_ranges(block, decode_range):
            all_links = list(zip(*links.T.tolist(), strict=True))
            yield from (all_links[start:end] for start, end in pairwise([0, *link_ends.tolist()]))

    def _map_pair_ranges(self, block: AlignmentBlock, function: Callable[[int, int], T]) -> list[T]:
        pair_count = len(block.cell_starts) - 1
        bounds = [*range(0, pair_count, PAIRS_PER_TASK), pair_count]
        with ThreadPoolExecutor(self.thread_count) as pool:
            return list(pool.map(function, bounds, bounds[1:]))
