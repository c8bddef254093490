"""Locating a Hugging Face model and its direction. These tests need no extra."""

import json
import sys
from types import SimpleNamespace

import pytest

from nmtflow.models.pretrained import PretrainedModel, is_pretrained_model
from nmtflow.utils.errors import UserError

T5_CONFIG = {"task_specific_params": {"translation_en_to_fr": {"prefix": "to French: "}}}


def write_model_files(directory, weights="model.safetensors", **json_files):
    directory.mkdir(parents=True, exist_ok=True)
    (directory / weights).touch()
    for name, content in ({"config": {"model_type": "t5"}} | json_files).items():
        (directory / f"{name}.json").write_text(json.dumps(content))
    return directory


def test_mistyped_path_is_not_a_hub_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    names = ["google-t5/t5-small@main", "models/teachr", "results/en-de/x", "/a/b", "teacher"]
    assert list(filter(is_pretrained_model, names)) == names[:1]


@pytest.mark.parametrize(
    "files",
    [
        {"weights": "pytorch_model.bin"},
        {"config": {"transformers_weights": "adapter_model.bin"}},
        {"model.safetensors.index": {"weight_map": {"shared": "pytorch_model.bin"}}},
    ],
)
def test_pickled_weights_are_refused(tmp_path, files):
    with pytest.raises(UserError, match="Pickled weights"):
        PretrainedModel.from_name_or_path(write_model_files(tmp_path, **files), ("en", "fr"))


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [("en", "de", ("en", "de")), ("eng", "x/deu", ("en", "de")), ("en", "ROMANCE", None), ("mul", "en", None), ("en", "roa", None)],
)  # fmt: skip
def test_only_a_bilingual_model_needs_no_pair(tmp_path, source, target, expected):
    write_model_files(tmp_path, tokenizer_config={"source_lang": source, "target_lang": target})
    if expected:
        assert PretrainedModel.from_name_or_path(tmp_path).languages == expected
        with pytest.raises(UserError, match="translates en-de, not de-en"):
            PretrainedModel.from_name_or_path(tmp_path, ("de", "en"))
    else:
        with pytest.raises(UserError, match="--pair"):
            PretrainedModel.from_name_or_path(tmp_path)


def test_t5_needs_a_prompt_for_a_pair_that_it_does_not_list(tmp_path):
    write_model_files(tmp_path, config=T5_CONFIG)
    assert PretrainedModel.from_name_or_path(tmp_path, ("en", "fr-CA")).prompt == "to French: "
    with pytest.raises(UserError, match="translates en-fr, not en-es"):
        PretrainedModel.from_name_or_path(tmp_path, ("en", "es"))
    assert PretrainedModel.from_name_or_path(tmp_path, ("en", "es"), prompt="").prompt == ""
    new_model = PretrainedModel.from_name_or_path(tmp_path, ("en", "es"), allow_new_pair=True)
    assert new_model.prompt == "translate English to Spanish: "


def test_safetensors_come_from_the_conversion_of_the_current_commit(tmp_path, monkeypatch):
    snapshots = {
        "main": write_model_files(tmp_path / "snapshots/current", "README.md"),
        "refs/pr/2": write_model_files(tmp_path / "snapshots/converted"),
    }
    parents = {"refs/pr/1": "outdated", "refs/pr/2": "current"}
    hub = SimpleNamespace(
        disable_progress_bars=lambda: None,
        snapshot_download=lambda name, revision, **options: snapshots[revision],
        get_repo_discussions=lambda name, author, discussion_type: [
            SimpleNamespace(git_reference=reference) for reference in parents
        ],
        list_repo_commits=lambda name, revision: [
            SimpleNamespace(commit_id=commit) for commit in ("head", parents[revision])
        ],
    )
    for name in ("huggingface_hub", "huggingface_hub.utils"):
        monkeypatch.setitem(sys.modules, name, hub)
    assert (
        PretrainedModel.from_name_or_path("owner/name", ("en", "fr")).directory
        == snapshots["refs/pr/2"]
    )
    del hub.get_repo_discussions  # The second load also works offline.
    assert (
        PretrainedModel.from_name_or_path("owner/name", ("en", "fr")).directory
        == snapshots["refs/pr/2"]
    )
    with pytest.raises(UserError, match="Pickled weights"):
        PretrainedModel.from_name_or_path("owner/name@main", ("en", "fr"))
