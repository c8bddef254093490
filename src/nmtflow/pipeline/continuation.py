"""Continue a training from the checkpoint of one that differs only in lower limits.

The checkpoint is used only if the longer training would have written the same one, so a result
still depends on its key alone.
"""

import json
import logging
import math
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from safetensors import SafetensorError, safe_open

from nmtflow.pipeline.cache_slot import CacheSlot
from nmtflow.pipeline.job import Job
from nmtflow.stage_cache.store import CHECKPOINT_NAME, KeyInputs
from nmtflow.utils.files import create_directory_atomically, fsync_path, read_json, write_json

logger = logging.getLogger(__name__)

LIMIT_NAMES = ("epochs", "max_steps", "steps")
KEY_INPUTS_NAME = "key_inputs.json"
LINEAR_SCHEDULE_REASON = (
    "the learning rates of `schedule: linear` depend on the total step count; "
    "only `inverse-sqrt` and `epoch-decay` can continue"
)


class Continuation(NamedTuple):
    """Either a checkpoint and its step, or the reason why the training starts at step 0."""

    step: int = 0
    checkpoint_path: Path | None = None
    reason: str = ""

    def format_message(self) -> str:
        if self.checkpoint_path:
            return f"it continues from step {self.step} of a shorter training"
        return f"it starts at step 0, because {self.reason}"


def find_continuation(slot: CacheSlot) -> Continuation | None:
    """Return None unless the job is a training that has not started and extends a stored one."""
    if slot.job.stage != "train" or slot.forcing_run or any(slot.checkpoint_directory.glob("*")):
        return None
    continuations = (
        _select_checkpoint(key_inputs["settings"], slot.job, directory)
        for key_inputs, directory in _iter_stored_trainings(slot)
        if _has_lower_limits(key_inputs, slot.key_inputs)
    )
    return max(continuations, key=lambda continuation: continuation.step, default=None)


def prepare_checkpoint(slot: CacheSlot) -> None:
    """Copy the checkpoint of a shorter training, and record the key inputs for a longer one."""
    if slot.job.stage != "train":
        return
    if continuation := find_continuation(slot):
        logger.info(continuation.format_message())
        if path := continuation.checkpoint_path:
            with create_directory_atomically(slot.checkpoint_directory) as directory:
                shutil.copyfile(path, directory / "latest.safetensors")
                for snapshot_path in path.parent.glob("step-*.safetensors"):
                    shutil.copyfile(snapshot_path, directory / snapshot_path.name)
                for copy_path in directory.iterdir():
                    fsync_path(copy_path)
    write_json(slot.partial_directory / KEY_INPUTS_NAME, slot.key_inputs)


def can_continue(job: Job) -> bool:
    """Return whether `job` is a training whose schedule lets a longer one continue from it."""
    is_new_model = job.stage == "train" and "model" in job.settings
    return is_new_model and job.settings["model"]["schedule"] != "linear"


def _iter_stored_trainings(slot: CacheSlot) -> Iterator[tuple[KeyInputs, Path]]:
    """Yield the key inputs and the checkpoint directory of finished and unfinished trainings."""
    for directory in slot.store.root.glob("train-*"):
        if manifest := slot.store.read_manifest(directory.name):
            yield manifest["recipe"], directory / CHECKPOINT_NAME
        elif (path := directory / KEY_INPUTS_NAME).exists():
            yield read_json(path), directory / slot.checkpoint_directory.name


def _has_lower_limits(stored: KeyInputs, current: KeyInputs) -> bool:
    section = "model" if "model" in current["settings"] else "further"
    limits = current["settings"][section]

    def remove_limits(key_inputs: KeyInputs) -> KeyInputs:
        settings = key_inputs["settings"]
        limitless = settings.get(section, {}) | dict.fromkeys(LIMIT_NAMES)
        return key_inputs | {"settings": settings | {section: limitless}}

    return (
        stored != current
        and remove_limits(stored) == remove_limits(current)
        and all(
            (stored["settings"][section].get(name) or math.inf) <= (limits.get(name) or math.inf)
            for name in LIMIT_NAMES
        )
    )


def _select_checkpoint(stored_settings: dict[str, Any], job: Job, directory: Path) -> Continuation:
    if "model" not in job.settings:
        return Continuation(reason="the learning rates of fine-tuning depend on its step count")
    if not can_continue(job):
        return Continuation(reason=LINEAR_SCHEDULE_REASON)
    # Every job imports this module, and most need neither pydantic nor the settings.
    from nmtflow.config.model import ModelConfig
    from nmtflow.training import schedule

    shorter, longer = ModelConfig(**stored_settings["model"]), ModelConfig(**job.settings["model"])
    if longer.stages > 1 and shorter.epochs != longer.epochs:
        return Continuation(reason="`stages` divides the data by the epoch count")
    for path, state in _iter_checkpoints(directory):
        shorter_warmup, longer_warmup = (
            schedule.count_warmup_steps(
                config, schedule.count_total_steps(config, state["steps_per_epoch"])
            )
            for config in (shorter, longer)
        )
        if shorter_warmup != longer_warmup:
            return Continuation(
                reason=f"the warm-up, which is capped at a fifth of all steps, grows from "
                f"{shorter_warmup} to {longer_warmup} steps"
            )
        # The shorter training also validates at its max_steps, which affects checkpoint selection.
        position = state["step"], state["batch"] == 0
        if schedule.is_validation_due(shorter, *position) == schedule.is_validation_due(
            longer, *position
        ):
            return Continuation(state["step"], path)
    return Continuation(reason="the shorter training has no checkpoint to continue from")


def _iter_checkpoints(directory: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yield the path and the trainer state of each intact checkpoint, latest first."""
    for path in (directory / "latest.safetensors", directory / "previous.safetensors"):
        with suppress(FileNotFoundError, SafetensorError), safe_open(path, "np") as file:
            yield path, json.loads(file.metadata()["state"])
