"""Run one of the experiments in techniques/, whose results are in docs/techniques.md.

Arguments after the experiment name are passed to `nmtflow run`, as in `scarce en-de -- --cores 1`.
"""

import argparse
import shutil
import subprocess
from itertools import islice
from pathlib import Path

import pandas as pd
import peers
from sacrebleu import corpus_bleu
from timing import NMTFLOW, time_command

from nmtflow.utils.files import read_lines, write_lines

BENCHMARK_DIRECTORY = Path(__file__).parent
POST_EDITING_EXTENSIONS = ("src", "mt", "pe")
# File prefix in the experiment configs -> (dataset prefix, extensions, start line, stop line).
DATASET_SLICES = {
    "europarl-train": ("europarl/train", ("en", "fr"), 0, 100_000),
    "europarl-dev": ("europarl/dev", ("en", "fr"), 0, 500),
    "europarl-test": ("europarl/test", ("en", "fr"), 0, 1000),
    "tico19-dev": ("tico19/dev", ("en", "fr"), 0, None),
    "tico19-test": ("tico19/test-clean", ("en", "fr"), 0, None),
    "news-train": ("news/en-fr/train", ("en", "fr"), 0, None),
    "news-dev": ("news/en-fr/newstest2013", ("en", "fr"), 0, 300),
    "news-test": ("news/en-fr/newstest2014", ("en", "fr"), 0, 1000),
    "multi30k-train": ("multi30k/train", ("en", "de"), 0, None),
    "multi30k-dev": ("multi30k/val", ("en", "de"), 0, None),
    "multi30k-test": ("multi30k/test_2016_flickr", ("en", "de"), 0, None),
    "scarce-train": ("multi30k/train", ("en", "de"), 0, 5000),
    "scarce-german": ("multi30k/train", ("de",), 5000, 17_000),
    "scarce-english": ("multi30k/train", ("en",), 17_000, None),
    **{
        f"mlqe-{split}": (f"post-editing/{split}", POST_EDITING_EXTENSIONS, 0, None)
        for split in ("train", "dev", "test")
    },
}
WORD2VEC_SCRIPT = r"""
import re, sys
from gensim.models import Word2Vec
lines = [re.findall(r"\w+", line.lower()) for line in open(sys.argv[1], encoding="utf-8")]
model = Word2Vec(lines, vector_size=100, sg=1, min_count=2, epochs=15, workers=1)
model.wv.save_word2vec_format(sys.argv[2])
"""


def write_input_files(data_directory, work_directory, config_text):
    """Write the dataset slices and word vectors that `config_text` refers to."""
    for name, (prefix, extensions, start, stop) in DATASET_SLICES.items():
        for extension in extensions if name in config_text or name == "multi30k-train" else ():
            (path,) = data_directory.glob(f"{prefix}.{extension}.*")
            write_lines(
                work_directory / f"{name}.{extension}", islice(read_lines(path), start, stop)
            )
    peers.PIP_INSTALL_STEPS["gensim"] = [["gensim==4.4.0"]]
    for language in ("en", "de"):
        if (
            f"{language}.vec" in config_text
            and not (path := work_directory / f"{language}.vec").exists()
        ):
            text_path = work_directory / f"multi30k-train.{language}"
            subprocess.run(
                [
                    peers.get_peer_executable("gensim", "python"),
                    "-c",
                    WORD2VEC_SCRIPT,
                    text_path,
                    path,
                ],
                check=True,
            )


def compute_normalized_bleu(translation_path, reference_path):
    """Return BLEU with apostrophes normalized: Europarl uses ' where TICO-19 uses ’."""
    hypotheses, references = (
        [line.replace("’", "'") for line in read_lines(path)]
        for path in (translation_path, reference_path)
    )
    return round(corpus_bleu(hypotheses, [references]).score, 2)


def benchmark_adapt_command(work_directory, results_directory):
    """Print the wall-clock time of `nmtflow adapt` and the adapted model's BLEU."""
    output_directory = work_directory / "by-command"
    shutil.rmtree(output_directory, ignore_errors=True)
    command = [
        *NMTFLOW,
        "adapt",
        results_directory / "models/teacher",
        work_directory / "tico19-dev",
        "--out",
        output_directory,
    ]
    seconds, _, _ = time_command(*command)
    with (
        (work_directory / "tico19-test.en").open() as source_file,
        (output_directory / "test.fr").open("w") as output_file,
    ):
        subprocess.run(
            [*NMTFLOW, "translate", output_directory],
            stdin=source_file,
            stdout=output_file,
            check=True,
        )
    bleu = compute_normalized_bleu(output_directory / "test.fr", work_directory / "tico19-test.fr")
    print(f"nmtflow adapt: {seconds:.0f} s, {bleu} BLEU on tico19")


def main():
    experiment_names = sorted(
        path.stem for path in (BENCHMARK_DIRECTORY / "techniques").glob("*.yaml")
    )
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="see docs/performance.md")
    parser.add_argument("--out", type=Path, default=BENCHMARK_DIRECTORY / "out")
    parser.add_argument("experiment", choices=experiment_names)
    parser.add_argument("run_arguments", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    work_directory = arguments.out.resolve() / arguments.experiment
    config_text = (BENCHMARK_DIRECTORY / "techniques" / f"{arguments.experiment}.yaml").read_text(
        "utf-8"
    )
    write_input_files(arguments.data, work_directory, config_text)
    (work_directory / "config.yaml").write_text(config_text, "utf-8")
    subprocess.run([*NMTFLOW, "run", *arguments.run_arguments], cwd=work_directory, check=True)
    for path in work_directory.glob("results/*/scores.tsv"):
        table = pd.read_csv(path, sep="\t").filter(regex="^(model|test_set|bleu(_p)?|megabytes)$")
        if arguments.experiment == "adaptation":
            table["plain_bleu"] = [
                compute_normalized_bleu(
                    path.parent / f"translations/{model}/{test_set}.fr",
                    work_directory / f"{test_set}-test.fr",
                )
                for model, test_set in zip(table.model, table.test_set, strict=True)
            ]
            benchmark_adapt_command(work_directory, path.parent)
        print(table.to_string(index=False))


if __name__ == "__main__":
    main()
