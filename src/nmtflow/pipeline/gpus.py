"""Give each job GPUs of its own."""

import itertools
import logging
import os
import random
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import IO

from nmtflow.stage_cache.locks import try_acquire_lock
from nmtflow.utils.errors import UserError

logger = logging.getLogger(__name__)

VISIBLE_DEVICES_VARIABLES = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
"""In order of precedence: AMD's runtime applies the first two to what the last leaves visible."""
NO_DEVICES_EXIT_STATUS = 6
"""nvidia-smi's status when the driver works and there is no GPU."""


def list_visible_gpus() -> list[str]:
    if (devices := os.environ.get(_find_devices_variable())) is not None:
        return [name for name in devices.split(",") if name not in ("", "-1", "NoDevFiles")]
    return _query_nvidia_gpus() if shutil.which("nvidia-smi") else []


def _find_devices_variable() -> str:
    """Return the environment variable that selects this process's GPUs."""
    return next(filter(os.environ.__contains__, VISIBLE_DEVICES_VARIABLES), "CUDA_VISIBLE_DEVICES")


def _query_nvidia_gpus() -> list[str]:
    command = ["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"]
    listing = subprocess.run(command, capture_output=True, text=True, check=False)
    if listing.returncode not in (0, NO_DEVICES_EXIT_STATUS):
        message = " ".join((listing.stdout + listing.stderr).split()).rstrip(".")
        raise UserError(
            f"nvidia-smi failed with status {listing.returncode}: {message}. "
            "Repair the GPU driver, or set `device: cpu` in site.yaml."
        )
    return [] if listing.returncode else listing.stdout.split()


def reserve_gpus(count: int) -> list[IO[bytes]]:
    """Wait for `count` GPUs that no other job of this user holds, and hide the rest from torch.

    They stay reserved while the returned locks are open. Without any GPU, the list is empty.
    """
    names = list_visible_gpus()
    if not names:
        return []
    if len(names) < count:
        raise UserError(
            f"The job requests {count} GPUs, but {len(names)} are visible. "
            "Lower its rule's `gpus` in site.yaml."
        )
    allocation = os.environ.get("SLURM_JOB_ID", "host")
    lock_directory = Path(tempfile.gettempdir(), f"nmtflow-gpus-{os.getuid()}", allocation)
    for attempt in itertools.count():
        locks: dict[str, IO[bytes]] = {}
        for name in names:
            lock_path = lock_directory / name.replace("/", "-")
            if len(locks) < count and (lock := try_acquire_lock(lock_path)):
                locks[name] = lock
        if len(locks) == count:
            break
        for lock in locks.values():
            lock.close()
        if not attempt:
            logger.info("waiting for a free GPU")
        time.sleep(1 + random.random())
    os.environ[_find_devices_variable()] = ",".join(locks)
    return list(locks.values())
