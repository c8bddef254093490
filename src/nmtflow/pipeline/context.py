"""What a stage function receives. It knows nothing of keys, locks or publication."""

import re
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nmtflow.config.names import split_language_pair

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


@dataclass
class StageContext:
    settings: dict[str, Any]
    inputs: dict[str, Path]
    """Other stages' outputs and the user's files, by role."""
    output_directory: Path
    """Empty at the start; it becomes the result."""
    checkpoint_directory: Path
    """Kept from one attempt to the next."""
    labels: dict[str, Any] = field(default_factory=dict)
    threads: int = 1
    device: str = "cpu"
    process_count: int = 1
    """Like `threads`, it is per node."""
    checkpoint_seconds: float = 300
    input_digests: dict[str, str] = field(default_factory=dict)
    tensorboard_directory: Path | None = None
    record_progress: Callable[[], None] = lambda: None
    """Call it when work is saved in `checkpoint_directory`: the job is then worth resubmitting."""
    record_stop_request: Callable[[], None] = lambda: None
    check_user_files: Callable[[], None] = lambda: None
    """Call it before saving work. It raises UserError if a file in `inputs` has been modified."""
    node_count: int = 1
    """Above 1, the stage runs in the batch step of a SLURM job with that many nodes."""

    @property
    def languages(self) -> tuple[str, str]:
        source, target = self.settings.get("languages") or split_language_pair(
            self.settings["pair"]
        )
        return source, target

    def list_inputs(self, role: str) -> list[Path]:
        """Return the inputs `<role> <number>` in the order of their numbers."""
        names = (name for name in self.inputs if re.fullmatch(rf"{role} \d+", name))
        return [self.inputs[name] for name in sorted(names, key=lambda name: (len(name), name))]

    @contextmanager
    def defer_stop_signals(self) -> Iterator[Callable[[], bool]]:
        """Yield a function that returns whether SIGTERM or SIGINT has arrived in this block."""
        received_signals: list[int] = []

        def record_signal(signal_number: int, _: object) -> None:
            received_signals.append(signal_number)
            self.record_stop_request()

        previous_handlers = {
            number: signal.signal(number, record_signal) for number in STOP_SIGNALS
        }
        try:
            yield lambda: bool(received_signals)
        finally:
            for number, handler in previous_handlers.items():
                signal.signal(number, handler)
