"""Measure one decoder's speed and memory in a separate process: decoder.py NAME OPTIONS_AS_JSON.

NAME selects the function `load_NAME`. nmtflow translates raw text to raw text. The peers receive
subwords, and their output is not detokenized.
"""

import json
import os
import re
import sys
import time
from pathlib import Path


def load_nmtflow(model, beam, output_length, precision, threads):
    from nmtflow import Translator
    from nmtflow.decoding import search

    if output_length:
        search.get_max_output_length = lambda _: output_length - 1
    return Translator(
        model, device="cpu", precision=precision, beam=beam, threads=threads
    ).translate


def load_ctranslate2(model, beam, output_length, workers, threads, batch_size):
    sys.modules["torch"] = None  # CTranslate2's converters would import it and add to the memory.
    import ctranslate2

    translator = ctranslate2.Translator(model, inter_threads=workers, intra_threads=threads)
    length_options = (
        {"min_decoding_length": output_length, "max_decoding_length": output_length}
        if output_length
        else {}
    )
    return lambda lines: translator.translate_batch(
        [line.split(" ") for line in lines],
        beam_size=beam,
        max_batch_size=batch_size,
        **length_options,
    )


def load_opennmt(model, beam, output_length, batch_size):
    from onmt.bin.translate import _get_parser
    from onmt.inference_engine import InferenceEnginePY
    from onmt.utils.parse import ArgumentParser

    arguments = f"-beam_size {beam} -min_length {output_length} -max_length {output_length}"
    arguments += f" -max_length_ratio 0 -batch_size {batch_size} -src none"
    options = _get_parser().parse_args([*arguments.split(), "-model", model])
    ArgumentParser.validate_translate_opts(options)
    ArgumentParser._get_all_transform_translate(options)
    ArgumentParser._validate_transforms_opts(options)
    return InferenceEnginePY(options).infer_list


def measure_memory_mb():
    """Return this process's peak RSS or, if larger, the current PSS of it and its workers."""

    def read_kilobytes(process_id, file_name, field):
        return int(
            re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{process_id}/{file_name}").read_text())[1]
        )

    main_pid = os.getpid()
    process_ids = [
        main_pid,
        *Path(f"/proc/{main_pid}/task/{main_pid}/children").read_text().split(),
    ]
    total_pss = sum(read_kilobytes(process_id, "smaps_rollup", "Pss") for process_id in process_ids)
    return max(read_kilobytes(main_pid, "status", "VmHWM"), total_pss) / 1024


def main(decoder_name, source_path, single_line_count, round_count, **options):
    """Print the best round's sentences per second and the memory in MB to standard error.

    If `single_line_count` is not 0, each line is translated in a separate call.
    """
    translate = globals()[f"load_{decoder_name}"](**options)
    lines = Path(source_path).read_text().splitlines()
    translate(lines[:1])
    # The rounds use disjoint lines, so that no round benefits from a cache.
    speeds, round_size = [], len(lines) // round_count
    for round_lines in (
        lines[offset : offset + round_size]
        for offset in range(0, round_count * round_size, round_size)
    ):
        start_time = time.perf_counter()
        for batch in ([line] for line in round_lines) if single_line_count else [round_lines]:
            translate(batch)
        speeds.append(round_size / (time.perf_counter() - start_time))
    print(max(speeds), measure_memory_mb(), file=sys.stderr)


if __name__ == "__main__":
    main(sys.argv[1], **json.loads(sys.argv[2]))
