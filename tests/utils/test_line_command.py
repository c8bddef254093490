import os
import shlex
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest
from project import wait_until

from nmtflow.utils import line_command
from nmtflow.utils.errors import Interrupted, UserError
from nmtflow.utils.line_command import LineCommand

LINES = {41: "one", 42: "two", 43: "three"}
CALLER = (
    "import pathlib, sys; from nmtflow.utils.line_command import LineCommand;"
    "LineCommand(sys.argv[1], pathlib.Path(), '').map_lines({1: ''}, str)"
)


def run_command(command, directory, lines=LINES):
    return LineCommand(command, directory, "the corpus").map_lines(lines, str)


def is_running(process_id):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(process_id).status() != psutil.STATUS_ZOMBIE
    return False


def test_text_is_passed_through_unchanged(tmp_path):
    lines = ["$(touch created) `touch created` '\"", "", "größe 語 {x}"]
    assert run_command("cat | cat", tmp_path, dict(enumerate(lines))) == lines
    assert not list(tmp_path.iterdir())


def test_byte_order_mark_crlf_and_missing_last_line_end_are_accepted(tmp_path):
    assert run_command(r"printf '\xef\xbb\xbfa\r\nb\r\nc'", tmp_path) == ["a", "b", "c"]


@pytest.mark.parametrize("command", ["cat", "tac | tac", "head -c 1000000 /dev/zero >&2; cat"])
def test_input_and_output_may_exceed_a_pipe_buffer(tmp_path, command):
    lines = {number: f"{number:0100}" for number in range(20_000)}
    assert run_command(command, tmp_path, lines) == list(lines.values())


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("sed 2d", "printed 2 lines for 3 input lines, starting at line 41 of the corpus"),
        ("sed 2p", "printed 4 lines for 3 input lines"),
        ("yes", "printed at least 103 lines for 3"),
        ("head -1; exit 3", "It printed nothing for line 42: 'two'"),
        ("cat; exit 3", "exited with status 3 after printing 3 lines"),
        ("(cat; exit 3) | cat", "exited with status 3"),
        ("kill -KILL $$", "was killed by SIGKILL"),
        ("./missing", "./missing: No such file"),
        (r"printf 'a\n\xff\nc\n'", "which is not UTF-8, for line 42 of the corpus: 'two'"),
    ],
)
def test_failure_names_the_command_the_position_and_the_end_of_stderr(
    tmp_path, monkeypatch, command, message
):
    monkeypatch.setattr(line_command, "MAX_SURPLUS_LINES", 100)
    command = f"seq 5000 >&2; {command}"
    with pytest.raises(UserError) as error:
        run_command(command, tmp_path)
    assert str(error.value).startswith(f"`{command}` ")
    assert message in str(error.value)
    assert "\n  5000" in str(error.value)
    assert "\n  4000" not in str(error.value)


def test_terminated_command_is_an_interruption(tmp_path):
    with pytest.raises(Interrupted):
        run_command("kill -TERM $$", tmp_path)


def test_worker_of_a_crashed_command_is_killed(tmp_path):
    with pytest.raises(UserError, match="status 1"):
        run_command("sleep 600 & echo $! > pid; exit 1", tmp_path)
    wait_until(lambda: not is_running(int((tmp_path / "pid").read_text())))


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_command_ends_with_its_caller(tmp_path, signal_number):
    os.mkfifo(tmp_path / "pid")
    command = f"trap '' TERM; sleep 600 & echo $! > {shlex.quote(str(tmp_path))}/pid; wait"
    with subprocess.Popen([sys.executable, "-c", CALLER, command]) as caller:
        process_id = int((tmp_path / "pid").read_text())
        caller.send_signal(signal_number)
    wait_until(lambda: not is_running(process_id))


def test_interrupted_caller_lets_the_command_clean_up(tmp_path):
    def raise_interrupted(*_):
        raise Interrupted

    previous_handler = signal.signal(signal.SIGUSR1, raise_interrupted)
    # More output than a pipe holds shows that the caller is reading.
    command = "trap 'touch cleaned; exit' TERM; seq 100000; kill -USR1 $PPID; while :; do :; done"
    try:
        with pytest.raises(Interrupted):
            run_command(command, tmp_path)
    finally:
        signal.signal(signal.SIGUSR1, previous_handler)
    assert (tmp_path / "cleaned").exists()
