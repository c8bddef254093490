"""Time the work that each config section adds to a finished run, and the corresponding command.

Training is limited to a few steps, so this measures the other stages, including scoring and the
report.
"""

import argparse
import tempfile
from pathlib import Path

import yaml
from interfaces import print_rows, time_cli

from nmtflow.corpus.read import read_dataset
from nmtflow.corpus.stored_corpus import write_pairs
from nmtflow.utils.files import write_lines

PAIR_COUNTS = (300, 10_000)
TEST_LINE_COUNT = 100
STEP_COUNT = 10
SHORT_TRAINING = {"preset": "smoke", "max_steps": STEP_COUNT}
SECTIONS = {
    "students": {"student": SHORT_TRAINING | {"data": "A"}},
    "adapted": {"adapted": {"corpora": {"domain": "domain.tsv"}, "steps": STEP_COUNT}},
    "pruned": {"pruned": {"steps": STEP_COUNT}},
    "quantized": {"quantized": "teacher"},
    "ensembles": {"ensemble": ["teacher", "adapted"]},
    "fused": {"fused": {"text": {"domain": "domain.de"}}},
    "post_editors": {"editor": SHORT_TRAINING | {"drafts_by": "teacher"}},
    "reverse": SHORT_TRAINING,
}


def write_corpora(data_directory, pair_count, work_directory):
    train_pairs = list(read_dataset(data_directory / "news/en-de/train", "en", "de"))
    test_pairs = list(read_dataset(data_directory / "news/en-de/newstest2013", "en", "de"))
    write_pairs(work_directory / "train.tsv", train_pairs[:pair_count])
    write_pairs(work_directory / "domain.tsv", train_pairs[-pair_count:])
    write_lines(work_directory / "domain.de", (target for _, target in train_pairs[-pair_count:]))
    write_pairs(work_directory / "dev.tsv", test_pairs[:TEST_LINE_COUNT])
    write_pairs(work_directory / "test.tsv", test_pairs[-TEST_LINE_COUNT:])
    write_lines(work_directory / "test.en", (source for source, _ in test_pairs[-TEST_LINE_COUNT:]))


def time_sections(model, work_directory):
    """Add the sections one at a time and yield (name, workflow seconds, command seconds)."""
    pair_config = {"corpora": {"news": "train.tsv"}, "dev": "dev.tsv", "test": {"news": "test.tsv"}}
    config = {"pairs": {"en-de": pair_config}, "teacher": {"folder": str(model)}}
    models_directory = "results/en-de/models"
    commands = {
        "adapted": ("adapt", model, "domain.tsv", "--steps", str(STEP_COUNT), "--out", "adapted"),
        "quantized": ("quantize", model, "--out", "quantized"),
        "ensembles": ("translate", f"{models_directory}/ensemble", "-i", "test.en"),
        "fused": ("translate", f"{models_directory}/fused", "-i", "test.en"),
    }

    def time_workflow():
        (work_directory / "config.yaml").write_text(yaml.safe_dump(config))
        return time_cli("run", cwd=work_directory)

    yield (
        "teacher",
        time_workflow(),
        time_cli("translate", model, "-i", "test.en", cwd=work_directory),
    )
    for name, section in SECTIONS.items():
        config[name] = section
        yield (
            name,
            time_workflow(),
            time_cli(*commands[name], cwd=work_directory) if name in commands else None,
        )
    yield "nothing to do", time_workflow(), time_cli("status", cwd=work_directory)
    yield "export", None, time_cli("export", model, "--out", "exported", cwd=work_directory)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="an en-de Transformer")
    parser.add_argument("--data", type=Path, required=True, help="see docs/performance.md")
    parser.add_argument("--pairs", type=int, nargs="*", default=PAIR_COUNTS)
    arguments = parser.parse_args()
    print("section", "size", "workflow", "command", sep="\t")
    for pair_count in arguments.pairs:
        with tempfile.TemporaryDirectory() as work_directory:
            write_corpora(arguments.data, pair_count, Path(work_directory))
            print_rows(pair_count, time_sections(arguments.model.resolve(), Path(work_directory)))


if __name__ == "__main__":
    main()
