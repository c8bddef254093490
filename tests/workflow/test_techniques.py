"""The techniques through the real workflow."""

import json
from dataclasses import replace

import pandas as pd
import pytest
from project import Project, parse_started_jobs, run_nmtflow, write_corpus

from nmtflow.corpus.synthetic import generate_synthetic_pairs
from nmtflow.distillation.retranslation import load_teacher, retranslate_pairs
from nmtflow.utils.errors import UserError
from nmtflow.utils.files import read_lines


def test_an_existing_model_is_the_teacher_and_one_model_is_a_target(smoke, tmp_path):
    model_directory = smoke.results / "models/teacher"
    project = Project(tmp_path).create_files(
        teacher={"folder": str(model_directory)}, pruned={"slim": {"epochs": 0}}
    )
    terminal = project.run_nmtflow("run", "en-de/slim", "--", "--cores", "1").stderr
    assert parse_started_jobs(terminal) == {"adopt.teacher", "prune.slim"}
    line = "The teacher buys the book today."
    assert "Buch" in run_nmtflow("translate", project.results / "models/teacher", text=line).stdout
    assert (project.results / "models/slim/model.json").exists()
    project.update_config(reverse={"folder": str(model_directory)})
    refused = project.run_nmtflow("run", "en-de/reverse", check=False)
    assert "translates en-de, not de-en" in refused.stderr


@pytest.mark.slow
def test_the_techniques_work_together(tmp_path):
    pairs, data = generate_synthetic_pairs("train", "en", "de"), tmp_path / "data"
    write_corpus(data / "domain", pairs[:100])
    write_corpus(data / "text", [*pairs[100:200], generate_synthetic_pairs("test", "en", "de")[0]])
    for name in ("train", "dev", "test"):
        split_pairs = generate_synthetic_pairs(name, "en", "de")[100:1100]
        triples = [
            (source, " ".join(target.split()[::-1]), target) for source, target in split_pairs
        ]
        write_corpus(data / f"edits-{name}", triples, ("src", "mt", "pe"))
    editor = {"train": "data/edits-train", "dev": "data/edits-dev", "test": {"edits": "data/edits-test"}}  # fmt: skip
    project = Project(tmp_path).create_files(
        teacher={"checkpoints": 2, "max_steps": 30},
        students={"student": {"initialize_from": "teacher"}},
        back_translate={"text": "data/text.de"},
        distill={"teacher": "teacher-checkpoints", "drop_worst": 0.1},
        pruned={"slim": {"steps": 2, "curve": []}},
        adapted={"own": {"corpora": {"d": "data/domain"}, "test": {"d": "data/dev"}, "steps": 2}},
        post_editors={"editor": {"preset": "smoke", "epochs": 8, "max_steps": None, **editor}},
        fused={"fluent": {"model": "teacher-checkpoints", "text": {"t": "data/text"}}},
        decode={"beam": 1},
    )
    project.run_workflow()
    scores = pd.read_csv(project.results / "scores.tsv", sep="\t").set_index(["model", "test_set"])
    assert set(scores.index) == {
        *((name, "news") for name in ("teacher", "student", "slim", "own", "teacher-checkpoints")),
        *(("teacher", "d"), ("own", "d"), ("reverse", "news-reversed")),
        *(("fluent", "news"), ("editor", "edits"), ("editor-unedited", "edits")),
    }
    assert scores.bleu["editor", "edits"] > scores.bleu["editor-unedited", "edits"] + 10
    retained_lines = set(read_lines(project.results / "back-translated/B.de"))
    assert len(retained_lines) > 90
    assert retained_lines <= {target for _, target in pairs[100:200]}
    assert len(list(read_lines(project.results / "back-translated/B.dropped.tsv.gz"))) == 9
    origin = json.loads((project.results / "models/teacher/model.json").read_text())["origin"]
    assert {"R", "B"} <= origin["inputs"].keys()

    model_directory = project.results / "models/editor"
    input_text = "".join(f"{source}\t{draft}\n" for source, draft, _ in triples)
    edited = run_nmtflow("post-edit", model_directory, text=input_text).stdout
    assert edited == (project.results / "translations/editor/edits.de").read_text()
    assert "line 1" in run_nmtflow("post-edit", model_directory, text="no tab", check=False).stderr


@pytest.mark.slow
def test_a_hugging_face_model_translates_every_sentence_of_a_line(tmp_path):
    teacher = load_teacher("google-t5/t5-small", {"languages": ["en", "de"]}, beam=1, threads=1)
    pairs = [("The house is small. I like <b>the dog</b>.", "Das Haus ist klein."), (" ", "")]
    retranslate_pairs(teacher, pairs, 2, tmp_path / "chunk")
    first, second = read_lines(tmp_path / "chunk")
    assert first.startswith("Das Haus ist klein. ")
    assert ("Hund" in first, second) == (True, " ")
    teacher.pretrained_model, teacher.target = replace(teacher.pretrained_model, prompt=None), "es"
    with pytest.raises(UserError, match="instead of Spanish"):
        retranslate_pairs(teacher, pairs[:1] * 8, 1, tmp_path / "chunk")
