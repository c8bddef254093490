"""Settings that change the whole flow."""

import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest
import sacrebleu
from project import ROOT, TINY, Project, run_nmtflow, write_corpus

from nmtflow import Translator
from nmtflow.corpus.synthetic import generate_synthetic_pairs

RELEASED_RULES = set(
    """adopt align clean dedup download drafts embed encode ensemble evaluate extend fast_align fuse
    gate holdout merge mix ngrams prune quantize read report respell retranslate screen sift swap
    tokenize train translate""".split()
)


def test_smoke_run_has_every_result(smoke):
    scores = pd.read_csv(smoke.results / "scores.tsv", sep="\t").set_index("model")
    assert list(scores.index) == ["teacher", "lstm", "student"]
    assert scores.bleu["teacher"] > 60
    assert scores.bleu.min() > 10
    source, target = (
        (smoke.results / f"automatic/A.{code}").read_text().splitlines() for code in ("en", "de")
    )
    assert len(source) == len(target) > 1700
    assert "misaligned" in (smoke.results / "report.html").read_text()


def strip_features(line):
    return re.sub(r"￨\S*", "", line)


def assert_closest_hypotheses_were_distilled(results_directory, references, n_best):
    """Check corpus A against the teacher's `n_best` lists. `references` maps source to target."""
    sources, targets = (
        (results_directory / f"automatic/A.{code}").read_text().splitlines()
        for code in ("en", "de")
    )
    # A question is translated with the politeness of its reference.
    distilled = {
        source: target
        for source, target in zip(sources[:100], targets[:100], strict=True)
        if "?" not in source
    }
    teacher = Translator(results_directory / "models/teacher", device="cpu", beam=n_best, threads=1)
    n_best_lists = [
        [hypothesis.text for hypothesis in hypotheses]
        for hypotheses in teacher.hypotheses(distilled, n_best, split=False, features=True)
    ]
    for target, texts in zip(distilled.values(), n_best_lists, strict=True):
        assert target in texts
    expected = [references[strip_features(source)] for source in distilled]
    distilled_bleu, first_best_bleu = (
        sacrebleu.corpus_bleu(list(map(strip_features, texts)), [expected]).score
        for texts in (distilled.values(), [texts[0] for texts in n_best_lists])
    )
    assert distilled_bleu > first_best_bleu


@pytest.mark.slow
def test_word_features_moses_n_best_and_two_processes(tmp_path):
    def add_features(line):
        return " ".join(
            f"{word}￨{'n' if word[0].isupper() else 'o'}￨{len(word) % 2}"
            for word in line.split(" ")
        )

    sides = {"source": {"features": 2, "scheme": "moses"}, "target": {"features": 2}}
    project = Project(tmp_path).create_files(
        text=sides, distill={"n_best": 3}, align={"aligner": "diagonal"}
    )
    project.update_config(
        teacher={"max_steps": 120, "epochs": 14, "case": "feature"},
        students={"student": TINY | {"case": "kept"}},
    )
    project.write_site(rules={"train": {"gpus": 2}})
    corpora = {
        "first": generate_synthetic_pairs("small", "en", "de")[:500],
        "second": generate_synthetic_pairs("test", "en", "de")[30:],
        "dev": generate_synthetic_pairs("dev", "en", "de")[:20],
    }
    for name, pairs in corpora.items():
        write_corpus(
            tmp_path / "data" / name, [tuple(map(add_features, pair)) for pair in pairs if pair[1]]
        )
    project.run_workflow()
    assert "2 ranks on 1 node" in (project.results / "logs/train.teacher.log").read_text()
    line, model = (
        add_features("The teacher buys the book today."),
        project.results / "models/teacher",
    )
    assert "￨" not in run_nmtflow("translate", model, text=line).stdout
    words = [
        word.split("￨")
        for word in run_nmtflow("translate", model, "--features", text=line).stdout.split()
    ]
    assert {len(word) for word in words} == {3}
    assert [word[1] for word in words[:3]] == ["n", "n", "o"]
    assert "￨" in (project.results / "automatic/A.de").read_text()
    # The generic scheme splits off the period and the apostrophe.
    tokens = run_nmtflow("tokenize", "--lang", "en", "--model", model, text="Mr. Li's book").stdout
    assert tokens.replace("￭", "").split() == ["Mr.", "Li", "'s", "book"]
    references = dict(corpora["second"] + corpora["first"])
    assert_closest_hypotheses_were_distilled(project.results, references, n_best=3)


def lint_workflow(directory):
    command = [sys.executable, "-m", "snakemake", "--lint"]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True)


def test_snakemake_lint_is_clean():
    completed = lint_workflow(ROOT)
    assert completed.returncode == 0, completed.stderr
    assert "your workflow is in a good condition" in completed.stderr


def test_snakemake_lint_checks_every_released_rule(tmp_path):
    """The linter is also silent on a rule that is not included, or has no script or shell command.

    In a copy whose rules have no conda environment, it must therefore report each of them.
    """
    for name in ("workflow", "rules", "scripts", "envs", "config"):
        shutil.copytree(ROOT / name, tmp_path / name)
    with (tmp_path / "workflow/Snakefile").open("a") as snakefile:
        snakefile.write("\nfor each_rule in workflow.rules:\n    each_rule.conda_env = None\n")
    completed = lint_workflow(tmp_path)
    assert RELEASED_RULES - set(re.findall(r"Lints for rule (\S+)", completed.stderr)) == set()
    assert completed.returncode == 1
