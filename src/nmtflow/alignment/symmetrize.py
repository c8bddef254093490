"""Symmetrization of the two directional alignments."""

import numpy as np
from numpy.typing import NDArray

from nmtflow.utils.arrays import Int32Array
from nmtflow.utils.jit import compile_kernel

NEIGHBOR_OFFSETS = ((-1, 0), (0, -1), (1, 0), (0, 1), (-1, -1), (-1, 1), (1, -1), (1, 1))


@compile_kernel
def grow_diag_final_and(
    source_to_target: Int32Array, target_to_source: Int32Array
) -> NDArray[np.bool_]:
    """Return the [source, target] link matrix, given each word's best link (-1 for none)."""
    source_length, target_length = len(source_to_target), len(target_to_source)
    links = np.zeros((source_length, target_length), np.bool_)
    source_linked = np.zeros(source_length, np.bool_)
    target_linked = np.zeros(target_length, np.bool_)
    for i in range(source_length):
        if source_to_target[i] >= 0 and target_to_source[source_to_target[i]] == i:
            links[i, source_to_target[i]] = source_linked[i] = target_linked[
                source_to_target[i]
            ] = True
    has_grown = True
    while has_grown:
        has_grown = False
        for i in range(source_length):
            for j in range(target_length):
                if not links[i, j]:
                    continue
                for i_offset, j_offset in NEIGHBOR_OFFSETS:
                    k, m = i + i_offset, j + j_offset
                    if not (0 <= k < source_length and 0 <= m < target_length) or (
                        source_linked[k] and target_linked[m]
                    ):
                        continue
                    if source_to_target[k] == m or target_to_source[m] == k:
                        links[k, m] = source_linked[k] = target_linked[m] = has_grown = True
    for j in range(target_length):
        if (
            target_to_source[j] >= 0
            and not source_linked[target_to_source[j]]
            and not target_linked[j]
        ):
            links[target_to_source[j], j] = source_linked[target_to_source[j]] = target_linked[
                j
            ] = True
    for i in range(source_length):
        if (
            source_to_target[i] >= 0
            and not source_linked[i]
            and not target_linked[source_to_target[i]]
        ):
            links[i, source_to_target[i]] = source_linked[i] = target_linked[
                source_to_target[i]
            ] = True
    return links
