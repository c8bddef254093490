"""Measure the server's throughput with many clients, and its latency beside large requests."""

import argparse
import asyncio
import json
import subprocess
import time
from contextlib import asynccontextmanager, contextmanager
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import psutil
import requests
import uvloop
from timing import NMTFLOW, time_call

from nmtflow import Translator
from nmtflow.corpus.text_file import TextFile
from nmtflow.utils.parallel import iter_chunks

LARGE_REQUEST_COUNT = 4
LARGE_REQUEST_CHARACTERS = 100_000
LINES_PER_LIST = 500
PROBE_INTERVAL = 0.05


@contextmanager
def start_server(model, *options):
    """Run `nmtflow serve` on a free port and yield its address."""
    command = [*NMTFLOW, "serve", model, "--port=0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip().rpartition("/")[2]
        finally:
            server.terminate()


@asynccontextmanager
async def open_client(address, language_pair):
    """Yield a function that sends a query on one connection and returns its latency in seconds.

    The clients share the server's cores, and http.client would take a large part of them.
    """
    reader, writer = await asyncio.open_connection(*address.split(":"))

    async def send_query(**query):
        start_time, body = time.perf_counter(), json.dumps(query | language_pair).encode()
        writer.write(
            f"POST /translate HTTP/1.1\r\nHost: {address}\r\nContent-Type: application/json\r\n"
            f"Content-Length: {len(body)}\r\n\r\n".encode()
            + body
        )
        headers = await reader.readuntil(b"\r\n\r\n")
        length = int(headers.partition(b"content-length:")[2].split()[0])
        assert "translatedText" in json.loads(await reader.readexactly(length))
        return time.perf_counter() - start_time

    try:
        yield send_query
    finally:
        writer.close()


async def run_clients(address, language_pair, lines, client_count):
    """Send one request per line from `client_count` concurrent clients. Return all latencies."""
    remaining_lines = iter(lines)

    async def run_client():
        async with open_client(address, language_pair) as send_query:
            return [await send_query(q=line) for line in remaining_lines]

    client_latencies = await asyncio.gather(*(run_client() for _ in range(client_count)))
    return [latency for latencies in client_latencies for latency in latencies]


async def probe_latencies(address, language_pair, lines, large_query, seconds):
    """Return the latencies of single sentences, from the arrival of the large requests onwards.

    Each large request is repeated until `seconds` have passed, and is then abandoned.
    """

    async def repeat_large_query():
        async with open_client(address, language_pair) as send_query:
            while True:
                await send_query(**large_query)

    tasks = [asyncio.create_task(repeat_large_query()) for _ in range(LARGE_REQUEST_COUNT)]
    latencies, end_time = [], time.perf_counter() + seconds
    async with open_client(address, language_pair) as send_query:
        while time.perf_counter() < end_time:
            await asyncio.sleep(PROBE_INTERVAL)
            latencies.append(await send_query(q=lines[len(latencies) % len(lines)]))
    for task in tasks:
        assert task.cancel(), task.exception()
    await asyncio.wait(tasks)
    return latencies


def wait_until_idle(address):
    while "nmtflow_pending_requests 0.0" not in requests.get(f"http://{address}/metrics").text:
        time.sleep(0.01)


def build_large_queries(lines):
    """Return a query of up to LARGE_REQUEST_CHARACTERS for each shape of request."""

    def join_lines(template):
        text = "".join(map(template.format, islice(cycle(lines), LARGE_REQUEST_CHARACTERS // 5)))
        return text[:LARGE_REQUEST_CHARACTERS]

    return {
        "list": {"q": join_lines("{}\n").splitlines()[:2000]},
        "one line": {"q": join_lines("{} ")},
        "HTML": {"q": join_lines("<p>{}</p>"), "format": "html"},
    }


def get_cpu_seconds():
    """Return the CPU time of this process and its descendants: clients, server and workers."""
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def measure_call(function, *arguments):
    """Return the elapsed seconds, the CPU seconds and the result of a call."""
    start_cpu_seconds, start_time = get_cpu_seconds(), time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start_time, get_cpu_seconds() - start_cpu_seconds, result


def measure_throughput(translator, address, language_pair, lines, client_count):
    bulk_seconds, bulk_cpu_seconds, _ = measure_call(translator.translate, lines)
    seconds, cpu_seconds, latencies = measure_call(
        uvloop.run, run_clients(address, language_pair, lines, client_count)
    )
    list_seconds, list_cpu_seconds, _ = measure_call(
        uvloop.run, run_clients(address, language_pair, iter_chunks(lines, LINES_PER_LIST), 1)
    )
    return {
        "bulk, lines/s": len(lines) / bulk_seconds,
        "served, lines/s": len(lines) / seconds,
        "served, % of bulk speed": 100 * bulk_seconds / seconds,
        "served, the same by CPU time": 100 * bulk_cpu_seconds / cpu_seconds,
        "served, median latency in ms": 1000 * median(latencies),
        "lists from one client, % of bulk speed": 100 * bulk_seconds / list_seconds,
        "lists, the same by CPU time": 100 * bulk_cpu_seconds / list_cpu_seconds,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("source", type=Path, help="a text file with one sentence per line")
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--lines", type=int, default=1000, help="lines per round")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=4, help="per shape of large request")
    arguments = parser.parse_args()
    lines = list(TextFile(arguments.source).iter_lines())
    translator = Translator(arguments.model, device="cpu", threads=arguments.threads)
    language_pair = {"source": translator.source, "target": translator.target}
    with start_server(arguments.model, "--device=cpu", f"--threads={arguments.threads}") as address:
        # The first round is warm-up. Each round uses new lines until the file is exhausted.
        line_iterator = cycle(lines)
        _, *rounds = (
            measure_throughput(
                translator,
                address,
                language_pair,
                list(islice(line_iterator, arguments.lines)),
                arguments.clients,
            )
            for _ in range(arguments.rounds + 1)
        )
        for label in rounds[0]:
            values = [measurements[label] for measurements in rounds]
            print(f"{label}\t{median(values):.0f}\t({min(values):.0f} to {max(values):.0f})")
        for shape, query in build_large_queries(lines).items() if arguments.seconds else ():
            latencies = uvloop.run(
                probe_latencies(address, language_pair, lines, query, arguments.seconds)
            )
            cancel_seconds, _ = time_call(wait_until_idle, address)
            print(
                f"one sentence beside {LARGE_REQUEST_COUNT} large requests ({shape}), ms\t"
                f"{1000 * median(latencies):.0f}\t(maximum {1000 * max(latencies):.0f})\n"
                f"cancellation of the large requests ({shape}), ms\t{1000 * cancel_seconds:.0f}"
            )


if __name__ == "__main__":
    main()
