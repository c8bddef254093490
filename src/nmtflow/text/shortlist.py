"""Lexical shortlist: the candidate target ids of each source id. Search scores only those."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load, save

from nmtflow.utils.arrays import Int32Array

IdArray = NDArray[np.integer]


class Shortlist(NamedTuple):
    common: Int32Array
    """Ids in every shortlist, ascending: all special tokens and the most frequent ids."""
    starts: Int32Array
    """[source ids + 1]: the offset in `targets` of each source id's candidates (CSR layout)."""
    targets: Int32Array
    """The concatenated candidate target ids of all source ids."""

    @classmethod
    def from_id_pairs(
        cls, common_ids: IdArray, source_ids: IdArray, target_ids: IdArray, vocabulary_size: int
    ) -> "Shortlist":
        """Build from parallel `source_ids` and `target_ids`, in any order and with duplicates."""
        source_ids, target_ids = np.divmod(
            np.unique(source_ids.astype(np.int64) * vocabulary_size + target_ids), vocabulary_size
        )
        starts = np.searchsorted(source_ids, np.arange(vocabulary_size + 1))
        return cls(
            *(array.astype(np.int32) for array in (np.unique(common_ids), starts, target_ids))
        )

    def merge_shortlists(self, other_shortlists: Sequence["Shortlist"]) -> "Shortlist":
        """Return the union of this shortlist and `other_shortlists`."""
        if not other_shortlists:
            return self
        shortlists, vocabulary_size = [self, *other_shortlists], len(self.starts) - 1
        id_arrays = [
            (
                shortlist.common,
                np.repeat(np.arange(vocabulary_size), np.diff(shortlist.starts)),
                shortlist.targets,
            )
            for shortlist in shortlists
        ]
        common_ids, source_ids, target_ids = map(np.concatenate, zip(*id_arrays, strict=True))
        return Shortlist.from_id_pairs(common_ids, source_ids, target_ids, vocabulary_size)

    def save_to_file(self, path: Path) -> None:
        path.write_bytes(save(self._asdict()))

    @classmethod
    def from_file(cls, path: Path, vocabulary_size: int, target_size: int) -> "Shortlist":
        common_ids, starts, target_ids = shortlist = cls(**load(path.read_bytes()))
        is_sorted = (np.diff(starts, prepend=0, append=len(target_ids)) >= 0).all()
        ids = np.concatenate([common_ids, target_ids])
        if (
            len(starts) != vocabulary_size + 1
            or not is_sorted
            or not 0 <= ids.min() <= ids.max() < target_size
        ):
            raise ValueError(
                f"{path.name} does not fit the vocabulary "
                f"(size {vocabulary_size}, target_size {target_size})"
            )
        return shortlist
