"""Schedules of the learning rate, the guided alignment loss weight and validation."""

import math
from collections.abc import Callable, Iterator

from nmtflow.config.model import TrainingConfig


def count_total_steps(settings: TrainingConfig, steps_per_epoch: int) -> int:
    step_count = steps_per_epoch * settings.epochs
    return min(step_count, settings.max_steps or step_count)


def count_warmup_steps(settings: TrainingConfig, total_steps: int) -> int:
    return min(settings.warmup, total_steps // 5)


def get_learning_rate(settings: TrainingConfig, step: int, total_steps: int, epoch: int) -> float:
    """Return the learning rate at `step`. Both `step` and `epoch` are zero-based."""
    warmup_steps = count_warmup_steps(settings, total_steps)
    if step < warmup_steps:
        return settings.learning_rate * (step + 1) / warmup_steps
    if settings.schedule == "linear":
        factor = max(total_steps - step, 1) / (total_steps - warmup_steps)
    elif settings.schedule == "inverse-sqrt":
        factor = (max(warmup_steps, 1) / (step + 1)) ** 0.5
    else:
        factor = settings.decay ** max(0, epoch + 1 - settings.decay_after)
    return settings.learning_rate * factor


def is_validation_due(settings: TrainingConfig, step: int, is_epoch_end: bool) -> bool:
    """Return whether to validate after the one-based `step`."""
    return is_epoch_end or step % settings.validate_every == 0 or step == settings.max_steps


def iter_validation_steps(
    settings: TrainingConfig, count_epoch_batches: Callable[[int], int]
) -> Iterator[int]:
    """Yield the steps that are validated if training does not stop early."""
    last_step = 0
    for epoch in range(settings.epochs):
        first_step = last_step + 1
        last_step += math.ceil(count_epoch_batches(epoch) / settings.accumulate)
        for step in range(first_step, last_step + 1):
            if is_validation_due(settings, step, step == last_step):
                yield step
            if step == settings.max_steps:
                return


def get_alignment_loss_weight(settings: TrainingConfig, epoch: int) -> float:
    config = settings.guided_alignment
    is_disabled = config.last_epoch is not None and epoch >= config.last_epoch
    return 0.0 if is_disabled else config.weight * config.decay**epoch
