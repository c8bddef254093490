"""The process of one rank, which torchrun starts. It reports to distributed.py's supervisor."""

import ctypes
import logging
import os
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from multiprocessing.connection import Client
from typing import Any, Literal

import torch
from torch import distributed

from nmtflow.models.hardware import choose_device, configure_torch_process
from nmtflow.training.trainer import TrainerContext
from nmtflow.utils.errors import Interrupted, UserError
from nmtflow.utils.startup import configure_garbage_collector

RankFunction = Callable[[TrainerContext], None]
MessageType = Literal["heartbeat", "log", "checkpoint", "result"]

SUPERVISOR_VARIABLE = "NMTFLOW_SUPERVISOR"
"""An environment variable: the supervisor's host, port and authentication key."""
HEARTBEAT_INTERVAL_SECONDS = 1
COLLECTIVE_TIMEOUT = timedelta(hours=1)
"""The other ranks wait in a collective while rank 0 validates. Heartbeats detect dead ranks."""
_PR_SET_PDEATHSIG = 1


class SupervisorConnection(logging.Handler):
    """Forwards log records and heartbeats, and exits the process when the supervisor is gone."""

    def __init__(self) -> None:
        super().__init__()
        self.is_stop_requested, self._send_lock = False, threading.Lock()
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(signal_number, lambda *_: setattr(self, "is_stop_requested", True))
        host, port, key = os.environ[SUPERVISOR_VARIABLE].split()
        self._connection = Client((host, int(port)), authkey=key.encode())
        self._connection.send((int(os.environ["RANK"]), socket.gethostname()))
        self.task: tuple[RankFunction, str, int] = self._connection.recv()
        """The function to run, the device type and the thread count."""
        threading.Thread(target=self._send_heartbeats).start()

    def emit(self, record: logging.LogRecord) -> None:
        self.send_message("log", (record.levelno, self.format(record)))

    def send_message(self, message_type: MessageType, value: Any = None) -> None:
        with self._send_lock, suppress(OSError):
            self._connection.send((message_type, value))

    def _send_heartbeats(self) -> None:
        # A finished rank also waits here: its exit would make srun kill a rank that is saving.
        with suppress(EOFError, OSError):
            while True:
                self.send_message("heartbeat", self.is_stop_requested)
                if self._connection.poll(HEARTBEAT_INTERVAL_SECONDS):
                    self.is_stop_requested = self._connection.recv()
        os._exit(0)


def run_rank() -> None:
    configure_garbage_collector()
    if sys.platform == "linux":
        # torchrun gives each rank its own session, in which SLURM may not find it to kill it.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    supervisor, logger = SupervisorConnection(), logging.getLogger("nmtflow")
    logger.handlers, logger.propagate = [supervisor], False
    logger.setLevel(logging.INFO)
    rank_function, device_type, thread_count = supervisor.task
    try:
        configure_torch_process(thread_count)
        context = TrainerContext(
            _join_process_group(device_type),
            log_message=logger.info,
            on_checkpoint_saved=lambda: supervisor.send_message("checkpoint"),
            is_stop_requested=lambda: supervisor.is_stop_requested,
        )
        rank_function(context)
    except BaseException as error:
        supervisor.send_message("result", _convert_error(error))
    else:
        supervisor.send_message("result")
    threading.Event().wait()


def _join_process_group(device_type: str) -> torch.device:
    if device_type == "cuda":
        if torch.cuda.device_count() < (rank_count := int(os.environ["LOCAL_WORLD_SIZE"])):
            raise UserError(
                f"Training requires {rank_count} GPUs on {socket.gethostname()}, but the visible "
                f"GPU count is {torch.cuda.device_count()}."
            )
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    device = choose_device(device_type)
    backend = "nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, timeout=COLLECTIVE_TIMEOUT)
    return device


def _convert_error(error: BaseException) -> BaseException:
    """Return a picklable exception for the supervisor to raise."""
    if isinstance(error, Interrupted | UserError | OSError | MemoryError):
        return error
    rank = os.environ["RANK"]
    # gloo raises a plain RuntimeError, which starts with the path of its source file.
    if isinstance(error, distributed.DistError) or "gloo/transport" in str(error):
        return ConnectionError(f"rank {rank} cannot reach the others: {error}")
    return RuntimeError(f"rank {rank}: {''.join(traceback.format_exception(error))}")


if __name__ == "__main__":
    run_rank()
