"""Write validation results as TensorBoard logs."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from nmtflow.training.checkpoints import ValidationResult
from nmtflow.utils.errors import UserError


class TensorBoardLogger:
    def __init__(self, log_directory: Path) -> None:
        try:
            from tensorboardX import SummaryWriter
        except ImportError:
            raise UserError(
                'TensorBoard logging requires the tensorboard extra: pip install ".[tensorboard]"'
            ) from None
        self._writer_class = SummaryWriter
        self._log_directory = log_directory
        self._logged_count = 0

    def __call__(self, validations: Sequence[ValidationResult]) -> None:
        """Log new `validations`. The first call deletes old logs, so no step is duplicated."""
        if not self._logged_count:
            shutil.rmtree(self._log_directory, ignore_errors=True)
        with self._writer_class(
            str(self._log_directory), filename_suffix=f".{self._logged_count:06}"
        ) as writer:
            for validation in validations[self._logged_count :]:
                writer.add_scalar("train/loss", validation.loss, validation.step)
                writer.add_scalar("train/epoch", validation.epoch, validation.step)
                writer.add_scalar("dev/perplexity", validation.perplexity, validation.step)
                writer.add_scalar("dev/bleu", validation.bleu, validation.step)
        self._logged_count = len(validations)
