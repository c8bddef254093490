from nmtflow.stage_cache.store import Store, compute_cache_key

KEY_INPUTS = {"stage": "encode", "settings": {}}
KEY = compute_cache_key(KEY_INPUTS)


def write_result(directory, content):
    (directory / "examples").mkdir(parents=True)
    (directory / "examples/ids").write_text(content)
    (directory / "counts").write_text(content)
    return directory


def test_entry_that_is_restored_with_other_bytes_keeps_its_digest_and_is_verified(tmp_path):
    store = Store(tmp_path)
    store.commit_result(KEY_INPUTS, write_result(store.root / "out", "first"))
    digests, directory = store.read_manifest(KEY)["entries"], store.get_result_directory(KEY)
    assert [store.free_entries(KEY, ["examples"]) for _ in range(2)] == [len("first"), 0]
    assert store.find_damaged_entries(KEY, store.read_manifest(KEY)) == []

    store.restore_entries(KEY, store.read_manifest(KEY), write_result(store.root / "out", "second"))
    manifest = store.read_manifest(KEY)
    assert manifest["entries"] == digests
    assert (directory / "examples/ids").read_text() == "second"
    assert (directory / "counts").read_text() == "first"
    assert store.find_damaged_entries(KEY, manifest) == []
    (directory / "examples/ids").write_text("third")
    assert store.find_damaged_entries(KEY, manifest) == ["examples"]
