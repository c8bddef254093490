import json
import pickle
import shutil

import pytest
from xxhash import xxh3_128_hexdigest

from nmtflow import Translator
from nmtflow.utils.errors import UserError


@pytest.fixture
def model_directory(smoke, tmp_path):
    return shutil.copytree(
        smoke.results / "models/student", tmp_path / "model", ignore=shutil.ignore_patterns(".*")
    )


def assert_load_fails(model_directory, message):
    with pytest.raises(UserError, match=message) as error:
        Translator(model_directory, device="cpu").translate("The door.")
    assert str(model_directory) in str(error.value)


def edit_metadata(model_directory, mutate):
    metadata = json.loads((model_directory / "model.json").read_text())
    mutate(metadata)
    (model_directory / "model.json").write_text(json.dumps(metadata))


def test_error_names_missing_truncated_or_modified_file(model_directory):
    (model_directory / "decoding.json").unlink()  # It is optional.
    for path in model_directory.iterdir():
        original_content = path.read_bytes()
        for content in (
            b"",
            original_content[: len(original_content) // 2],
            b"\xff" + original_content[1:],
        ):
            path.write_bytes(content)
            assert_load_fails(model_directory, path.name)
        path.unlink()
        assert_load_fails(model_directory, path.name)
        path.write_bytes(original_content)


@pytest.mark.parametrize(
    ("mutate", "message"),
    [
        (lambda metadata: metadata.update(format=99), "format 99.*Upgrade"),
        (lambda metadata: metadata.update(format="one"), "damaged"),
        (lambda metadata: metadata.pop("settings"), "damaged"),
        (lambda metadata: metadata["settings"].update(width=32), "damaged"),
        (lambda metadata: metadata["settings"].update(encoder_layers=7), "damaged"),
        (lambda metadata: metadata["settings"].update(architecture="lstm"), "damaged"),
        (
            lambda metadata: (metadata["files"].clear(), metadata.update(members=2)),
            "not a model directory",
        ),
    ],
)
def test_inconsistent_metadata_is_rejected(model_directory, mutate, message):
    edit_metadata(model_directory, mutate)
    assert_load_fails(model_directory, message)


def test_pickle_substituted_for_any_file_is_never_executed(model_directory, tmp_path):
    class PicklePayload:
        def __reduce__(self):
            return open, (str(tmp_path / "executed"), "w")

    def write_with_valid_digest(path, content):
        path.write_bytes(content)
        edit_metadata(
            model_directory,
            lambda metadata: metadata["files"].update({path.name: xxh3_128_hexdigest(content)}),
        )

    for path in set(model_directory.iterdir()) - {model_directory / "model.json"}:
        original_content = path.read_bytes()
        write_with_valid_digest(path, pickle.dumps(PicklePayload()))
        assert_load_fails(model_directory, "damaged")
        write_with_valid_digest(path, original_content)
    assert not (tmp_path / "executed").exists()
