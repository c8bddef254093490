"""`nmtflow compare` reads the store of commit 108764d, which has no links that name its results."""

import re

import yaml
from project import run_nmtflow

from nmtflow.config.experiment import MODEL_SECTIONS
from nmtflow.evaluation.metrics import compute_scores
from nmtflow.utils.files import read_lines


def test_removed_models_are_compared_with_the_current_one(extract_fixture):
    directory, _ = extract_fixture("finished_project")
    config = yaml.safe_load((directory / "config.yaml").read_text())
    config["pairs"]["en-de"] |= dict.fromkeys(MODEL_SECTIONS)
    (directory / "config.yaml").write_text(yaml.safe_dump(config))
    paths = set(directory.rglob("results/**/*"))

    output = run_nmtflow("compare", "en-de", cwd=directory).stdout

    student, teacher, *references = (
        list(read_lines(directory / path))
        for path in (
            "results/en-de/translations/student/news.de",
            "results/en-de/translations/teacher/news.de",
            "data/test.de",
            "data/reference.de",
        )
    )
    expected = compute_scores(student, references, "de", teacher)
    row = re.search(r"(?m)^  student .*compared with teacher\n((?: {9}.*\n)*)", output)
    assert re.search(rf" {expected['bleu_delta']:+.2f} +{expected['bleu_p']:.3f}", row[0])
    assert "consistency: 1.0 (now unset)" in row[1]
    assert "data: R+A+F+B (now R+B)" in row[1]
    assert re.search(r"\n  adapted .*\n +model: fine-tuned .*\n  editor ", output)
    assert re.search(r"\n  teacher .* current\n", output)
    assert set(directory.rglob("results/**/*")) == paths
