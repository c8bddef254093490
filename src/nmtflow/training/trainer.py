"""The training loop: validation, early stopping, checkpoints, and the final weights."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import torch
from torch import distributed

from nmtflow.models.hardware import choose_dtype
from nmtflow.models.model_directory import TranslationModel
from nmtflow.training import schedule
from nmtflow.training.checkpoints import (
    CheckpointManager,
    TensorDict,
    TrainerState,
    ValidationResult,
)
from nmtflow.training.dataset import TrainingDataset
from nmtflow.training.pretrained import FineTunedModel, PretrainedValidator
from nmtflow.training.train_step import TrainStep
from nmtflow.training.validation import Validator
from nmtflow.utils.errors import Interrupted, UserError

LOG_INTERVAL_SECONDS = 30
RANK_SYNC_INTERVAL_STEPS = 10
"""In distributed training, ranks decide at this interval whether to checkpoint or stop."""

TrainableModel = TranslationModel | FineTunedModel
ModelValidator = Validator | PretrainedValidator


@dataclass(frozen=True)
class TrainerContext:
    """Runtime options and callbacks of Trainer. They are not part of the cache key."""

    device: torch.device
    checkpoint_seconds: float = 300
    log_message: Callable[[str], None] = print
    on_checkpoint_saved: Callable[[], None] = lambda: None
    is_stop_requested: Callable[[], bool] = lambda: False
    on_validation: Callable[[list[ValidationResult]], None] = lambda _: None


def is_main_rank() -> bool:
    """Return whether this process validates and writes files: it is rank 0, or the only one."""
    return not distributed.is_initialized() or distributed.get_rank() == 0


class Trainer:
    def __init__(
        self,
        model: TrainableModel,
        dataset: TrainingDataset,
        validator: ModelValidator | None,
        frozen_masks: TensorDict,
        checkpoint_directory: Path,
        context: TrainerContext,
    ) -> None:
        """Resume from `checkpoint_directory` if it contains a checkpoint.

        Without a `validator`, the last weights are the result. Weight entries that are True in
        `frozen_masks` do not change.
        """
        self._model = model
        self._settings = model.settings.get_training_config()
        self._context = context
        self._dataset = dataset
        dtype = choose_dtype(context.device, self._settings.precision)
        self._train_step = TrainStep(
            model.network, self._settings, context.device, dtype, frozen_masks
        )
        self._validator = validator
        self._checkpoints = CheckpointManager(checkpoint_directory)
        self._is_main_rank = is_main_rank()
        self._pending_loss = torch.zeros((), device=context.device, dtype=torch.float64)
        batches = self._dataset.get_epoch_batches(0)
        steps_per_epoch = math.ceil(len(batches) / self._settings.accumulate)
        self._total_steps = schedule.count_total_steps(self._settings, steps_per_epoch)
        self.state = TrainerState()
        if checkpoint := self._checkpoints.load_checkpoint():
            self.state = checkpoint[0]
            self._train_step.load_state_dict(checkpoint[1])
        self.state.steps_per_epoch = steps_per_epoch
        status = f"resuming at step {self.state.step}" if checkpoint else "starting"
        precision = str(dtype).removeprefix("torch.")
        self._log_message(
            f"{status}: {self._total_steps} steps on {context.device.type} in {precision}"
        )
        start_time = time.monotonic()
        self._train_step.warm_up(
            dataset, batches[0], schedule.get_alignment_loss_weight(self._settings, 0)
        )
        if validator and self._is_main_rank:
            validator.warm_up()
        self._last_update_time = self._last_save_time = self._last_log_time = time.monotonic()
        self.compile_seconds = self._last_update_time - start_time

    def run_training(self) -> None:
        """Train to completion, and load the best weights into the model's network in fp32."""
        try:
            while not self._is_finished():
                self._run_epoch()
        finally:
            self._checkpoints.wait_for_write()
        self._sync_loss()
        if not self._validator:
            self._model.network.float()
            self._load_weights(self._train_step.master_weights)
            self._model.provenance["steps"] = [self.state.step]
        elif self._is_main_rank:
            self._select_final_weights(self._validator)

    def get_best_steps(self) -> list[int]:
        """Return the steps whose snapshots are retained, best first."""
        ranked_results = sorted(
            self.state.validations,
            key=lambda result: self._get_ranking_key(result.perplexity, result.bleu),
        )
        retained_count = max(self._settings.average, self._model.settings.checkpoints or 0)
        return [result.step for result in ranked_results[:retained_count]]

    def _run_epoch(self) -> None:
        state, settings = self.state, self._settings
        batches = self._dataset.get_epoch_batches(state.epoch)
        epoch = state.epoch
        while state.epoch == epoch and not self._is_finished():
            step_batches = batches[state.batch : state.batch + settings.accumulate]
            next_batches = batches[
                state.batch + len(step_batches) : state.batch + 2 * len(step_batches)
            ]
            self._train_step.prefetch_batches(self._dataset, next_batches, state.step + 1)
            learning_rate = schedule.get_learning_rate(
                settings, state.step, self._total_steps, epoch
            )
            alignment_loss_weight = schedule.get_alignment_loss_weight(settings, epoch)
            self._pending_loss += self._train_step.run_step(
                self._dataset, step_batches, state.step, learning_rate, alignment_loss_weight
            )
            token_count = sum(
                int(self._dataset.lengths[indices, 1].sum()) for indices in step_batches
            )
            state.step, state.batch = state.step + 1, state.batch + len(step_batches)
            state.tokens = state.tokens + token_count
            state.loss_tokens = state.loss_tokens + token_count
            fractional_epoch = epoch + state.batch / len(batches)
            if state.batch >= len(batches):
                state.epoch, state.batch = epoch + 1, 0
            is_validation_due = schedule.is_validation_due(
                settings, state.step, state.epoch > epoch
            )
            if self._validator and is_validation_due:
                self._run_validation(self._validator, fractional_epoch)
            elif is_validation_due:
                self._sync_loss()
                state.cumulative_losses.append(
                    (fractional_epoch, state.loss_sum, state.loss_tokens)
                )
            self._checkpoint_and_log_if_due(fractional_epoch)

    def _is_finished(self) -> bool:
        """Return whether the epoch limit, step limit or early stopping criterion is reached."""
        state, settings = self.state, self._settings
        if state.epoch >= settings.epochs or state.step == settings.max_steps:
            return True
        if settings.patience is None or len(state.validations) <= settings.patience:
            return False
        earlier = state.validations[: -settings.patience]
        recent = state.validations[-settings.patience :]
        best_bleu = max(result.bleu for result in earlier)
        best_perplexity = min(result.perplexity for result in earlier)
        return (
            max(result.bleu for result in recent) <= best_bleu
            and min(result.perplexity for result in recent) >= best_perplexity
        )

    def _run_validation(self, validator: ModelValidator, epoch: float) -> None:
        state = self.state
        self._sync_loss()
        perplexity, bleu = self._all_reduce_sum(validator() if self._is_main_rank else (0.0, 0.0))
        self._update_elapsed_time(is_training=False)
        loss = state.loss_sum / state.loss_tokens
        totals = state.tokens, state.training_seconds
        state.validations.append(
            ValidationResult(state.step, epoch, state.seconds, loss, perplexity, bleu, *totals)
        )
        state.loss_sum, state.loss_tokens = 0.0, 0
        self._save_checkpoint(
            f"{self._format_progress(epoch)}, dev perplexity {perplexity:.2f}, BLEU {bleu:.1f}"
        )
        if self._is_main_rank:
            self._context.on_validation(state.validations)

    def _checkpoint_and_log_if_due(self, epoch: float) -> None:
        if distributed.is_initialized() and self.state.step % RANK_SYNC_INTERVAL_STEPS:
            return
        self._checkpoints.raise_write_error()
        now = time.monotonic()
        is_checkpoint_due = now - self._last_save_time > self._context.checkpoint_seconds
        should_stop, should_save = self._all_reduce_sum(
            (self._context.is_stop_requested(), is_checkpoint_due)
        )
        if should_stop or should_save:
            self._save_checkpoint()
        if should_stop:
            raise Interrupted(f"saved a checkpoint at step {self.state.step}")
        if now - self._last_log_time > LOG_INTERVAL_SECONDS:
            self._update_elapsed_time()
            self._log_message(self._format_progress(epoch))

    def _save_checkpoint(self, message: str = "") -> None:
        """Start writing a checkpoint, and log `message` once it is on disk."""

        def confirm_save() -> None:
            self._context.on_checkpoint_saved()
            if message:
                self._log_message(message)

        self._sync_loss()
        if self._is_main_rank:
            tensors = self._train_step.get_state_dict()
            self._checkpoints.save_checkpoint(
                self.state, tensors, self.get_best_steps(), confirm_save
            )
        self._update_elapsed_time(is_training=False)
        self._last_save_time = self._last_update_time

    def _sync_loss(self) -> None:
        """Add the pending loss and elapsed time to `state`.

        This synchronizes with the device, so it is not called in every step.
        """
        (loss,) = self._all_reduce_sum((float(self._pending_loss),))
        if not math.isfinite(loss):
            raise UserError(
                f"The loss is not finite by step {self.state.step}. Lower learning_rate."
            )
        self.state.loss_sum += loss
        self._pending_loss.zero_()
        self._update_elapsed_time()

    def _update_elapsed_time(self, is_training: bool = True) -> None:
        previous_time, self._last_update_time = self._last_update_time, time.monotonic()
        self.state.seconds += self._last_update_time - previous_time
        self.state.training_seconds += (self._last_update_time - previous_time) * is_training

    def _get_ranking_key(self, perplexity: float, bleu: float) -> tuple[float, float]:
        """Return a sort key that is lowest for the best validation result."""
        # Differences between BLEU scores below 1 are noise.
        return -bleu if self._settings.metric == "bleu" and bleu >= 1 else 0, perplexity

    def _select_final_weights(self, validator: ModelValidator) -> None:
        """Load the best snapshot or the average of the best ones, whichever validates better."""
        best_steps = self.get_best_steps()[: self._settings.average]
        results = []
        for steps in [best_steps[:1], best_steps][: len(best_steps)]:
            self._load_weights(self._checkpoints.average_snapshots(steps))
            perplexity, bleu = validator()
            results.append((self._get_ranking_key(perplexity, bleu), steps, perplexity, bleu))
        _, steps, perplexity, bleu = min(results)
        self._model.network.float()
        self._load_weights(self._checkpoints.average_snapshots(steps))
        self._model.provenance |= {
            "steps": sorted(steps),
            "dev_perplexity": perplexity,
            "dev_bleu": bleu,
        }
        self._log_message(f"kept the mean of steps {sorted(steps)}: dev BLEU {bleu:.1f}")

    def _load_weights(self, weights: TensorDict) -> None:
        """`weights` lacks the frozen parameters of a pretrained network."""
        self._model.network.load_state_dict(weights, strict=False)

    def _format_progress(self, epoch: float) -> str:
        state = self.state
        remaining_seconds = round(
            state.seconds / state.step * max(0, self._total_steps - state.step)
        )
        return (
            f"step {state.step}/{self._total_steps}, epoch {epoch:.1f}, "
            f"{state.tokens / state.seconds:,.0f} tokens/s, "
            f"{timedelta(seconds=remaining_seconds)} left"
        )

    def _log_message(self, message: str) -> None:
        self._last_log_time = time.monotonic()
        if self._is_main_rank:
            self._context.log_message(message)

    def _all_reduce_sum(self, values: Sequence[float]) -> Sequence[float]:
        """Return the element-wise sum of `values` over all ranks."""
        if not distributed.is_initialized():
            return values
        sums = torch.tensor(values, dtype=torch.float64, device=self._context.device)
        distributed.all_reduce(sums)
        return sums.tolist()
