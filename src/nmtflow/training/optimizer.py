"""Fused AdamW and SGD through torch's functional API.

The torch.optim classes import the compiler, which takes seconds.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from nmtflow.config.model import TrainingConfig

MOMENT_NAMES = ("exp_avg", "exp_avg_sq")
ADAMW_OPTIONS: dict[str, Any] = {
    "beta1": 0.9,
    "beta2": 0.98,
    "eps": 1e-9,
    "decoupled_weight_decay": True,
    "amsgrad": False,
}
SGD_OPTIONS: dict[str, Any] = {"momentum": 0, "dampening": 0, "nesterov": False}


class Optimizer:
    def __init__(self, weights: Mapping[str, Tensor], settings: TrainingConfig) -> None:
        self._weights, self._is_adam = weights, settings.optimizer == "adam"
        self._parameter_groups = [
            (
                [name for name, weight in weights.items() if (weight.ndim > 1) == is_matrix],
                weight_decay,
            )
            for is_matrix, weight_decay in ((True, settings.weight_decay), (False, 0.0))
        ]
        self.state: dict[str, Tensor] = {}
        if self._is_adam:
            for name, weight in weights.items():
                self.state |= {
                    f"{prefix}/{name}": torch.zeros_like(weight) for prefix in MOMENT_NAMES
                }
                self.state[f"step/{name}"] = weight.new_zeros(())

    def step(
        self,
        gradients: Mapping[str, Tensor],
        learning_rate: Tensor | float,
        divisor: Tensor | None = None,
        is_overflow: Tensor | None = None,
    ) -> None:
        """Update the weights with `gradients / divisor`, unless `is_overflow` is 1."""
        for names, weight_decay in self._parameter_groups:
            weights = [self._weights[name] for name in names]
            group_gradients = [gradients[name] for name in names]
            options: dict[str, Any] = {
                "lr": learning_rate,
                "weight_decay": weight_decay,
                "maximize": False,
            }
            options |= {"grad_scale": divisor, "found_inf": is_overflow}
            if self._is_adam:
                exp_avgs, exp_avg_sqs, step_counts = (
                    [self.state[f"{prefix}/{name}"] for name in names]
                    for prefix in (*MOMENT_NAMES, "step")
                )
                adam(
                    weights,
                    group_gradients,
                    exp_avgs,
                    exp_avg_sqs,
                    [],
                    step_counts,
                    fused=True,
                    **ADAMW_OPTIONS,
                    **options,
                )
            else:
                sgd(
                    weights,
                    group_gradients,
                    [None] * len(names),
                    fused=True,
                    **SGD_OPTIONS,
                    **options,
                )
