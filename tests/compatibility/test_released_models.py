"""Files written by released commits give the results that those commits recorded.

The imports are the documented ones, which programs outside the project use too.
"""

import json

import pytest
from project import run_nmtflow

from nmtflow import Translator
from nmtflow.export.runtime import ExportedTranslator
from nmtflow.post_editing.post_editor import PostEditor

SCORE_TOLERANCE = 1e-4


@pytest.mark.parametrize(
    ("model_format", "model_name"),
    [
        (1, "transformer"),
        (1, "lstm"),
        (2, "transformer"),
        (2, "lstm"),
        (2, "shortlist"),
        (2, "pruned"),
        (2, "quantized"),
        (2, "ensemble"),
        (2, "fused"),
    ],
)
def test_released_model_gives_the_recorded_translations(extract_fixture, model_format, model_name):
    directory, expected = extract_fixture(f"models_format_{model_format}")
    model_directory, cases = directory / model_name, expected["translations"][model_name]
    assert json.loads((model_directory / "model.json").read_text())["format"] == model_format
    translator = Translator(model_directory, device="cpu", precision="fp32", beam=5)
    # One line per call, as recorded.
    actual = [
        next(translator.hypotheses([case["source"]], politeness=case["politeness"]))[0]
        for case in cases
    ]
    assert [translation.text for translation in actual] == [case["text"] for case in cases]
    # The scores reveal what the text can hide, such as an ignored ensemble member.
    assert [translation.score for translation in actual] == pytest.approx(
        [case["score"] for case in cases], abs=SCORE_TOLERANCE
    )


def test_released_post_editor_applies_only_the_edits_above_its_threshold(extract_fixture):
    directory, expected = extract_fixture("models_format_2")
    drafts, sources, expected_texts = (
        [case[field] for case in expected["post_edits"]] for field in ("draft", "source", "text")
    )
    actual = PostEditor(directory / "post-editor", device="cpu").edit(drafts, sources)
    assert actual == expected_texts
    assert {text == draft for text, draft in zip(actual, drafts, strict=True)} == {True, False}


def test_released_export_gives_the_recorded_translations(extract_fixture):
    directory, expected = extract_fixture("models_format_2")
    translator = ExportedTranslator(directory / "export", compute_type="float32")
    actual = translator.translate([case["source"] for case in expected["export"]])
    assert len(actual) >= 4
    assert actual == [case["text"] for case in expected["export"]]


@pytest.mark.parametrize("file_type", ["aligner", "ranking_key"])
def test_command_reads_the_released_file(extract_fixture, file_type):
    directory, expected = extract_fixture("command_outputs")
    completed = run_nmtflow(*expected[file_type]["arguments"], cwd=directory)
    assert completed.stdout.splitlines() == expected[file_type]["stdout"]
