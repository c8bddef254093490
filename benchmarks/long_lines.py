"""Measure how translation time grows with the length of a line that repeats one unit."""

import argparse
import time

from nmtflow import Translator

UNITS = [
    *["1", ".", "1.", "1,", "1 ", "1-", "$1", "a-", "a1-Abcd", "1 May "],
    *["A <b>dog</b> runs<x/>. ", "A **dog** 👍 runs. "],
]


def measure_seconds(translator, unit, character_count):
    line = f"A dog {unit * (character_count // len(unit))}1:5é x.y_1"
    start_time = time.process_time()
    translator.translate(line)
    return time.process_time() - start_time


def main(model, character_count):
    translator = Translator(model, threads=1)
    print("| Unit | CPU seconds | At ten times the length | Ratio |\n|---|---|---|---|")
    for unit in UNITS:
        measure_seconds(translator, unit, 100)
        short, long = (measure_seconds(translator, unit, character_count * n) for n in (1, 10))
        print(f"| `{unit}` | {short:.2f} | {long:.2f} | {long / short:.0f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a model directory")
    parser.add_argument("--characters", type=int, default=2000, help="the shorter line's length")
    arguments = parser.parse_args()
    main(arguments.model, arguments.characters)
