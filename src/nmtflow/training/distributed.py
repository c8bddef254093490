"""Data-parallel training: start one rank per GPU with torchrun, and supervise the ranks."""

import logging
import os
import secrets
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, answer_challenge, deliver_challenge, wait
from typing import cast

import psutil
from torch.distributed import TCPStore  # type: ignore[attr-defined]

from nmtflow.training import rank_process
from nmtflow.training.rank_process import SUPERVISOR_VARIABLE, RankFunction
from nmtflow.utils.errors import Interrupted

logger = logging.getLogger(__name__)

HEARTBEAT_TIMEOUT_SECONDS = 30
START_TIMEOUT_SECONDS = 600
EXIT_TIMEOUT_SECONDS = 10
POLL_INTERVAL_SECONDS = 0.2


@dataclass(frozen=True)
class RankLayout:
    node_count: int
    """More than one requires a SLURM allocation of that many nodes."""
    ranks_per_node: int
    threads_per_node: int
    device_type: str

    @property
    def rank_count(self) -> int:
        return self.node_count * self.ranks_per_node

    @property
    def threads_per_rank(self) -> int:
        return max(1, self.threads_per_node // self.ranks_per_node)


@dataclass
class RankState:
    rank: int
    host: str
    deadline: float
    """The value of the supervisor's clock by which the rank must send its next message."""
    is_finished: bool = False


@dataclass
class Supervisor:
    """Runs `rank_function`, which must be picklable, on each rank of `layout`."""

    rank_function: RankFunction
    layout: RankLayout
    is_stop_requested: Callable[[], bool] = lambda: False
    on_stop_signal: Callable[[], None] = lambda: None
    """Called when a rank has received a stop signal, as from SLURM before the time limit."""
    on_checkpoint_saved: Callable[[], None] = lambda: None

    def __post_init__(self) -> None:
        self._host = socket.gethostname() if self.layout.node_count > 1 else "127.0.0.1"
        self._key = secrets.token_hex()
        self._ranks: dict[Connection, RankState] = {}
        self._clock, self._is_stopping, self._is_closed = 0.0, False, False

    def run_ranks(self) -> None:
        """Return when all ranks have finished, or raise the first error after ending them all.

        A killed rank raises BrokenExecutor. An unreachable or silent one raises Interrupted.
        """
        node_count = self.layout.node_count
        logger.info(f"{self.layout.rank_count} ranks on {node_count} node{'s' * (node_count > 1)}")
        bind_address = "" if node_count > 1 else self._host
        with ExitStack() as stack:
            server = stack.enter_context(socket.create_server((bind_address, 0)))
            store = TCPStore(self._host, 0, is_master=True, wait_for_workers=False)
            launcher = self._start_launcher(server.getsockname()[1], store.port)
            stack.callback(self._end_ranks, launcher)
            reader = threading.Thread(target=self._forward_output, args=[launcher], daemon=True)
            reader.start()
            while sum(state.is_finished for state in self._list_ranks()) < self.layout.rank_count:
                self._receive_messages(server)
                self._check_deadlines()
                if launcher.poll() is not None:
                    reader.join(1)
                    name = "srun" if node_count > 1 else "torchrun"
                    raise Interrupted(f"{name} exited with status {launcher.returncode}")

    def _start_launcher(self, supervisor_port: int, store_port: int) -> "subprocess.Popen[str]":
        layout = self.layout
        command = [sys.executable, "-m", "torch.distributed.run", f"--log-dir={os.devnull}"]
        command += [f"--nnodes={layout.node_count}", f"--nproc-per-node={layout.ranks_per_node}"]
        command += ["--rdzv-backend=c10d", f"--rdzv-endpoint={self._host}:{store_port}"]
        command += ["--rdzv-conf=is_host=0"]
        if layout.node_count == 1:
            command += [f"--local-addr={self._host}"]
        else:
            options = [f"--nodes={layout.node_count}", f"--ntasks={layout.node_count}"]
            options += ["--ntasks-per-node=1", f"--cpus-per-task={layout.threads_per_node}"]
            command = ["srun", *options, "--kill-on-bad-exit=1", "--export=ALL", *command]
        environment = {
            SUPERVISOR_VARIABLE: f"{self._host} {supervisor_port} {self._key}",
            "OMP_NUM_THREADS": str(layout.threads_per_rank),
            # Snakemake extends sys.path, so that a conda environment finds this package.
            "PYTHONPATH": os.pathsep.join(sys.path),
            "PYTHONSAFEPATH": "1",
            # After a stop signal, torchrun would kill ranks that take 30 s to save.
            "TORCH_ELASTIC_SHUTDOWN_TIMEOUT": "3600",
        }
        return subprocess.Popen(
            [*command, "--module", rank_process.__name__],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | environment,
            errors="replace",
            # srun answers a signal to the job's process group by killing the ranks.
            start_new_session=True,
        )

    def _forward_output(self, launcher: "subprocess.Popen[str]") -> None:
        assert launcher.stdout
        with launcher.stdout as lines:
            for line in lines:
                # After the result, the output is only torchrun's traceback for the ended ranks.
                if not self._is_closed:
                    logger.warning(line.rstrip())

    def _register_rank(self, connection: Connection) -> None:
        with suppress(AuthenticationError, EOFError, OSError):
            deliver_challenge(connection, self._key.encode())
            answer_challenge(connection, self._key.encode())
            rank, host = connection.recv()
            layout = self.layout
            connection.send((self.rank_function, layout.device_type, layout.threads_per_rank))
            self._ranks[connection] = RankState(rank, host, START_TIMEOUT_SECONDS)

    def _list_ranks(self) -> list[RankState]:
        return list(self._ranks.values())

    def _receive_messages(self, server: socket.socket) -> None:
        start_time, errors = time.monotonic(), []
        for source in wait([server, *self._ranks], POLL_INTERVAL_SECONDS):
            if source is server:
                connection = Connection(server.accept()[0].detach())
                threading.Thread(target=self._register_rank, args=[connection], daemon=True).start()
            elif error := self._receive_message(cast(Connection, source)):
                errors.append(error)
        # The time for which the whole job was suspended must not count as silence.
        self._clock += min(time.monotonic() - start_time, 1)
        if errors:
            # A rank's death also gives the others connection errors.
            error = min(errors, key=lambda error: isinstance(error, ConnectionError))
            raise Interrupted(str(error)) if isinstance(error, ConnectionError) else error

    def _receive_message(self, connection: Connection) -> BaseException | None:
        """Handle one message of a rank, and return the error that ends the training, if any."""
        state = self._ranks[connection]
        try:
            message_type, value = connection.recv()
        except (EOFError, OSError):
            message = f"rank {state.rank} on {state.host} was killed"
            if self._is_stopping or self.is_stop_requested():
                return Interrupted(message)
            logger.error(message)
            return BrokenExecutor(message)
        state.deadline = self._clock + HEARTBEAT_TIMEOUT_SECONDS
        if message_type == "log":
            logger.log(value[0], f"rank {state.rank}: {value[1]}" if state.rank else value[1])
        elif message_type == "checkpoint":
            self.on_checkpoint_saved()
        elif message_type == "heartbeat":
            if value:
                self._record_stop_signal()
            elif self.is_stop_requested():
                with suppress(OSError):
                    connection.send(True)
        else:
            state.is_finished = True
            if isinstance(value, Interrupted):
                self._record_stop_signal()
            # All ranks stop at the same step, but only rank 0 waits for the checkpoint's write.
            return None if state.rank and isinstance(value, Interrupted) else value
        return None

    def _record_stop_signal(self) -> None:
        if not self._is_stopping:
            self._is_stopping = True
            self.on_stop_signal()

    def _check_deadlines(self) -> None:
        states = self._list_ranks()
        for state in states:
            if self._clock > state.deadline:
                raise Interrupted(
                    f"rank {state.rank} on {state.host} has sent no heartbeat for "
                    f"{HEARTBEAT_TIMEOUT_SECONDS} s"
                )
        is_start_over = self.is_stop_requested() or self._clock > START_TIMEOUT_SECONDS
        if is_start_over and len(states) < self.layout.rank_count:
            raise Interrupted(f"{len(states)} of {self.layout.rank_count} ranks had started")

    def _end_ranks(self, launcher: "subprocess.Popen[str]") -> None:
        """Let the ranks exit if they all have finished, and else kill them."""
        self._is_closed, states = True, self._list_ranks()
        for connection in list(self._ranks):
            connection.close()
        if sum(state.is_finished for state in states) == self.layout.rank_count:
            with suppress(subprocess.TimeoutExpired):
                launcher.wait(EXIT_TIMEOUT_SECONDS)
        if launcher.poll() is None:
            local_processes = psutil.Process(launcher.pid).children(recursive=True)
            launcher.terminate()  # srun then kills its step on every node.
            for process in local_processes:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            with suppress(subprocess.TimeoutExpired):
                launcher.wait(EXIT_TIMEOUT_SECONDS)
            launcher.kill()
            launcher.wait()
