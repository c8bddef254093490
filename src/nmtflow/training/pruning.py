"""Magnitude pruning with one global threshold (Crego et al., 2016, 5.1; See et al., 2016)."""

from dataclasses import replace

import numpy as np

from nmtflow.models.model_directory import SavedModel


def prune_weights(model: SavedModel, sparsity: float) -> SavedModel:
    """Return `model` with the smallest `sparsity` fraction of its matrix entries set to zero.

    Biases and normalization parameters are not pruned: they are few, and each has a large effect.
    """
    weights = dict(model.weights)
    matrices = {name: weight for name, weight in weights.items() if weight.ndim == 2}
    magnitudes = np.concatenate([np.abs(matrix).ravel() for matrix in matrices.values()])
    threshold = np.quantile(magnitudes, sparsity, method="lower", overwrite_input=True)
    for name, matrix in matrices.items():
        weights[name] = np.where(np.abs(matrix) > threshold, matrix, np.float32(0))
    provenance = model.provenance | {"pruned": max(sparsity, model.provenance.get("pruned", 0))}
    return replace(model, weights=weights, provenance=provenance)
