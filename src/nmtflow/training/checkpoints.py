"""Checkpoints from which training resumes exactly, and weight snapshots for averaging."""

import json
import logging
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from nmtflow.utils.errors import UserError
from nmtflow.utils.files import write_atomically

logger = logging.getLogger(__name__)

TensorDict = Mapping[str, Tensor]

WEIGHT_PREFIX = "weight/"


@dataclass
class ValidationResult:
    """The result of one validation. Field names are keys in checkpoints and history.json."""

    step: int
    epoch: float
    seconds: float
    loss: float
    """The training loss per subword since the previous validation."""
    perplexity: float
    bleu: float
    tokens: int = 0
    training_seconds: float = 0.0
    """`tokens` and `training_seconds` are copied from TrainerState at this step."""


@dataclass
class TrainerState:
    """Training progress. Field names are keys in checkpoints and history.json."""

    step: int = 0
    epoch: int = 0
    batch: int = 0
    """The number of batches completed in the current epoch."""
    tokens: int = 0
    seconds: float = 0.0
    training_seconds: float = 0.0
    """The part of `seconds` that is not validation or checkpointing."""
    loss_sum: float = 0.0
    loss_tokens: int = 0
    validations: list[ValidationResult] = field(default_factory=list)
    cumulative_losses: list[tuple[float, float, int]] = field(default_factory=list)
    """Without a dev set: (epoch, `loss_sum`, `loss_tokens`) wherever a validation would be due."""
    steps_per_epoch: int = 0
    """The step count of the first epoch, from which the schedule's length is computed."""


class CheckpointManager:
    """Saves and loads checkpoints. A worker thread writes the files in call order."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._latest_path = directory / "latest.safetensors"
        self._previous_path = directory / "previous.safetensors"
        self._previous_steps: Sequence[int] | None = None
        self._writer = ThreadPoolExecutor(1)
        self._pending_write: Future[None] | None = None

    def save_checkpoint(
        self,
        state: TrainerState,
        tensors: TensorDict,
        retained_steps: Sequence[int],
        on_saved: Callable[[], None],
    ) -> None:
        """Start writing a checkpoint. `on_saved` is called once it is on disk.

        If `retained_steps` has the current step, its weights are also written as a snapshot. Other
        snapshots are deleted once neither this checkpoint nor the previous one needs them.
        """
        self.wait_for_write()
        copies = {
            name: tensor.to("cpu", non_blocking=True, copy=True) for name, tensor in tensors.items()
        }
        if any(tensor.is_cuda for tensor in tensors.values()):
            torch.cuda.synchronize()
        metadata, step = {"format": "1", "state": json.dumps(asdict(state))}, state.step

        def write_files() -> None:
            if step in retained_steps:
                names = [name for name in copies if name.startswith(WEIGHT_PREFIX)]
                weights = {name.removeprefix(WEIGHT_PREFIX): copies[name] for name in names}
                _write_safetensors(self._get_snapshot_path(step), weights, {})
            if self._latest_path.exists():
                self._latest_path.replace(self._previous_path)
            _write_safetensors(self._latest_path, copies, metadata)
            if self._previous_steps is not None:
                snapshot_paths = map(
                    self._get_snapshot_path, [*self._previous_steps, *retained_steps]
                )
                for path in set(self.directory.iterdir()) - {
                    self._latest_path,
                    self._previous_path,
                    *snapshot_paths,
                }:
                    path.unlink()
            self._previous_steps = retained_steps
            on_saved()

        self._pending_write = self._writer.submit(write_files)

    def wait_for_write(self) -> None:
        """Block until the last checkpoint is on disk. Raise the error of a failed write."""
        write, self._pending_write = self._pending_write, None
        if write:
            write.result()

    def raise_write_error(self) -> None:
        """Raise the error of a failed write, without blocking."""
        if self._pending_write and self._pending_write.done():
            self.wait_for_write()

    def load_checkpoint(self) -> tuple[TrainerState, TensorDict] | None:
        """Return the latest checkpoint, or the previous one if the latest is damaged."""
        damaged_paths = []
        for path in (self._latest_path, self._previous_path):
            try:
                with safe_open(path, "pt") as file:
                    state_fields = json.loads(file.metadata()["state"])
                tensors = load_file(path)
            except FileNotFoundError:
                continue
            except SafetensorError:
                damaged_paths.append(path)
                continue
            if damaged_paths:
                logger.warning(
                    "%s is damaged; resuming from the previous checkpoint.", self._latest_path
                )
                self._latest_path.unlink(missing_ok=True)
            state_fields["validations"] = [
                ValidationResult(**fields) for fields in state_fields["validations"]
            ]
            return TrainerState(**state_fields), tensors
        if damaged_paths:
            raise UserError(
                f"The checkpoint {damaged_paths[0]} is damaged, and no other is intact. Restore it "
                f"from a backup, or delete {self.directory} to train from the start."
            )
        return None

    def average_snapshots(self, steps: list[int]) -> TensorDict:
        """Return the element-wise mean of the weight snapshots at `steps`."""
        weight_sums: dict[str, Tensor] = {}
        for step in steps:
            for name, weight in load_file(self._get_snapshot_path(step)).items():
                weight_sums[name] = weight_sums.get(name, torch.zeros(())) + weight
        return {name: weight / len(steps) for name, weight in weight_sums.items()}

    def _get_snapshot_path(self, step: int) -> Path:
        return self.directory / f"step-{step}.safetensors"


def _write_safetensors(path: Path, tensors: TensorDict, metadata: dict[str, str]) -> None:
    with write_atomically(path) as temporary_path:
        try:
            save_file(dict(tensors), temporary_path, metadata)
        except SafetensorError as error:
            raise OSError(f"{path} cannot be written: {error}") from None
