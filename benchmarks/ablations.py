"""Ablation study: run the workflow on a small training budget, changing one setting at a time.

Scores are computed on the dev sets, because the defaults are chosen from them.
"""

import argparse
import subprocess
from pathlib import Path
from typing import get_args

import pandas as pd
import yaml
from timing import NMTFLOW

from nmtflow.config.merge import merge_configs, read_yaml
from nmtflow.config.text import EntityType
from nmtflow.corpus.read import read_dataset
from nmtflow.corpus.stored_corpus import write_pairs
from nmtflow.evaluation.metrics import compute_scores
from nmtflow.utils.files import read_lines

BENCHMARK_DIRECTORY = Path(__file__).parent
CORPORA = {
    "multi30k": ("multi30k/train", "multi30k/val", 3),
    "tatoeba": ("tatoeba/en-de/train", None, 6),
    "news": ("news/en-de/train", "news/en-de/newstest2013", 2),
}
"""(train prefix, dev prefix, epochs). Without a dev prefix, every tenth pair forms the dev set."""
STUDENT_OVERRIDES = {"students": {"student": {"data": "A"}}}
VARIANTS = {
    "defaults": {},
    "another-seed": {"teacher": {"seed": 2}},
    "case-feature": {"teacher": {"case": "feature"}},
    "case-kept": {"teacher": {"case": "kept"}},
    "whole-compounds": {"text": {"target": {"compounds": False}}},
    "no-placeholders": {"text": {"entities": dict.fromkeys(get_args(EntityType), False)}},
    "unguided": {"teacher": {"guided_alignment": {"weight": 0}}},
    "guidance-decays": {"teacher": {"guided_alignment": {"decay": 0.5}}},
    "student": STUDENT_OVERRIDES,
    "student-35-best": STUDENT_OVERRIDES | {"distill": {"n_best": 35}},
}
BASELINES = {"student-35-best": "student"}
"""The baseline of a variant's significance test, where it is not `defaults`."""
REPORTED_METRICS = ["bleu", "chrf", "case_accuracy", "number_accuracy"]


def build_base_config(data_directory, work_directory, corpus):
    """Return the config for `corpus` and the references of its dev set."""
    train_prefix, dev_path, epochs = CORPORA[corpus]
    if not dev_path:
        write_pairs(
            work_directory / "dev.tsv",
            list(read_dataset(data_directory / train_prefix, "en", "de"))[::10],
        )
    dev_path = data_directory / dev_path if dev_path else work_directory / "dev.tsv"
    pair_config = {
        "corpora": {"corpus": str(data_directory / train_prefix)},
        "dev": str(dev_path),
        "test": {"dev": str(dev_path)},
    }
    overrides = {
        "pairs": {"en-de": pair_config},
        "results": str(work_directory),
        "teacher": {"epochs": epochs},
    }
    references = [target for _, target in read_dataset(dev_path, "en", "de")]
    return merge_configs(read_yaml(BENCHMARK_DIRECTORY / "ablations.yaml"), overrides), references


def run_variant(config, work_directory):
    """Run the workflow and return the last model's scores and translations.

    All variants share one stage cache, so no job runs twice.
    """
    model_name = "student" if "students" in config else "teacher"
    if model_name == "student":
        config = merge_configs({"students": {model_name: config["teacher"]}}, config)
    (work_directory / "config.yaml").write_text(yaml.safe_dump(config))
    subprocess.run([*NMTFLOW, "run"], cwd=work_directory, check=True)
    scores = pd.read_csv(work_directory / "en-de/scores.tsv", sep="\t", index_col="model").loc[
        model_name
    ]
    return scores, list(read_lines(work_directory / f"en-de/translations/{model_name}/dev.de"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", choices=CORPORA)
    parser.add_argument("variants", nargs="*", help=f"by default all: {', '.join(VARIANTS)}")
    parser.add_argument("--data", type=Path, required=True, help="see docs/performance.md")
    parser.add_argument("--out", type=Path, default=BENCHMARK_DIRECTORY / "out/ablations")
    arguments = parser.parse_args()
    work_directory, translations = arguments.out.resolve() / arguments.corpus, {}
    work_directory.mkdir(parents=True, exist_ok=True)
    config, references = build_base_config(
        arguments.data.resolve(), work_directory, arguments.corpus
    )
    requested_variants = arguments.variants or VARIANTS
    print("variant", *REPORTED_METRICS, "against", "bleu_delta", "bleu_p", sep="\t")
    for variant in dict.fromkeys(
        ["defaults", *filter(None, map(BASELINES.get, requested_variants)), *requested_variants]
    ):
        scores, hypotheses = run_variant(merge_configs(config, VARIANTS[variant]), work_directory)
        translations[variant], baseline = hypotheses, BASELINES.get(variant, "defaults")
        comparison = compute_scores(hypotheses, [references], "de", translations[baseline])
        row = (
            variant,
            *map(scores.get, REPORTED_METRICS),
            baseline,
            comparison["bleu_delta"],
            comparison["bleu_p"],
        )
        print(*row, sep="\t", flush=True)


if __name__ == "__main__":
    main()
