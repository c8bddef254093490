import pytest

from nmtflow.stage_cache.publisher import Publisher
from nmtflow.stage_cache.store import Store, compute_cache_key
from nmtflow.stage_cache.verification import verify_pair

FIRST_FILES = {"weights": "first", "shortlist": "words", "members/0": "member"}


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {str(path.relative_to(directory)): path.read_text() for path in paths}


def store_model(store, files):
    """Commit a result with the entry `model`, and return its key."""
    key_inputs = {"stage": "train", "settings": files}
    write_files(store.root / "output/model", files)
    store.commit_result(key_inputs, store.root / "output")
    return compute_cache_key(key_inputs)


def list_problems(store):
    return [path.name for path, problem in verify_pair(store.pair_directory) if problem]


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


@pytest.fixture
def key(store):
    key = store_model(store, FIRST_FILES)
    Publisher(store).publish_path("models/teacher", f"{key}/model")
    return key


def test_new_result_replaces_stored_files_and_backs_up_edited_ones(tmp_path, store, key):
    write_files(tmp_path / "models/teacher", {"weights": "edited", "notes": "mine"})
    assert list_problems(store) == ["teacher"]
    Publisher(store).publish_path(
        "models/teacher", f"{store_model(store, {'weights': 'new'})}/model"
    )
    assert read_files(tmp_path / "models/teacher") == {"weights": "new", "notes": "mine"}
    assert list(read_files(tmp_path / "backups").values()) == ["edited"]
    assert list_problems(store) == []


def test_withdrawal_deletes_only_what_the_store_holds(tmp_path, store, key):
    Publisher(store).publish_path("models/student", f"{key}/model")
    Publisher(store).withdraw_path("models/student", "of a test")
    assert sorted(path.name for path in tmp_path.glob("*/*") if ".store" not in str(path)) == [
        "teacher"
    ]
    store.remove_path(store.get_result_directory(key))
    Publisher(store).publish_path(
        "models/teacher", f"{store_model(store, {'weights': 'new'})}/model"
    )
    assert "first" in read_files(tmp_path / "backups").values()


@pytest.mark.parametrize("is_deleted", [False, True])
def test_damaged_entry_is_restored_from_its_published_copy(tmp_path, store, key, is_deleted):
    stored_directory = store.get_result_directory(key) / "model"
    if is_deleted:
        (stored_directory / "weights").unlink()
    else:
        write_files(stored_directory, {"weights": "fir"})
        write_files(tmp_path / "models/teacher", {"notes": "mine"})
    assert list_problems(store) == ["model", "teacher"]
    assert Publisher(store).repair_result(key)
    assert read_files(stored_directory) == FIRST_FILES


def test_withdrawal_backs_up_a_result_that_the_store_has_lost(tmp_path, store, key):
    store.remove_path(store.get_result_directory(key))
    Publisher(store).withdraw_path("models/teacher", "of a test")
    assert not (tmp_path / "models").exists()
    assert sorted(read_files(tmp_path / "backups").values()) == sorted(FIRST_FILES.values())


def test_entry_is_not_restored_from_a_copy_that_differs(tmp_path, store, key):
    write_files(store.get_result_directory(key) / "model", {"weights": "fir"})
    write_files(tmp_path / "models/teacher", {"weights": "edited"})
    assert not Publisher(store).repair_result(key)
