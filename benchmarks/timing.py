"""Wall-clock timing of commands and function calls."""

import os
import subprocess
import sys
import time

NMTFLOW = [sys.executable, "-m", "nmtflow.cli"]


def time_command(*command, **options):
    """Run `command` and return its elapsed seconds, peak memory in MB and standard error."""
    start_time = time.perf_counter()
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)
    log = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed:\n{log[-3000:]}")
    return time.perf_counter() - start_time, usage.ru_maxrss / 1024, log


def time_call(function, *arguments, **options):
    """Call `function` and return the elapsed seconds and its result."""
    start_time = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - start_time, result
