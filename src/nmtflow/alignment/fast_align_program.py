"""Standalone script that needs only systran-align. Arguments: CORPUS MODEL LINKS [learn]."""

import sys
from itertools import islice
from pathlib import Path


def main(corpus_path: str, model_directory: str, links_path: str, learn: str = "") -> None:
    import systran_align

    table_paths = f"{model_directory}/forward.probs", f"{model_directory}/backward.probs"
    if learn:
        systran_align.generate_alignment_probabilities(
            corpus_path,
            *table_paths,
            favor_diagonal=True,
            optimize_tension=True,
            variational_bayes=True,
        )
    aligner = systran_align.Aligner(*table_paths)
    with (
        Path(corpus_path).open(encoding="utf-8") as lines,
        Path(links_path).open("w") as links_file,
    ):
        while block := [line.split(" ||| ") for line in islice(lines, 10_000)]:
            sides = ([pair[side].split() for pair in block] for side in (0, 1))
            for result in aligner.align_batch(*sides):
                print(*(f"{i}-{j}" for i, j in sorted(result["alignments"])), file=links_file)


if __name__ == "__main__":
    main(*sys.argv[1:])
