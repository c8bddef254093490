import errno
import os
import shutil
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace

import pytest
from project import write_corpus

from nmtflow.corpus import clean, language_id, line_file
from nmtflow.corpus.synthetic import generate_synthetic_pairs
from nmtflow.pipeline import execution, job_logging
from nmtflow.pipeline.cache_slot import CacheSlot
from nmtflow.pipeline.context import StageContext
from nmtflow.pipeline.job import Job, UserFile
from nmtflow.pipeline.sharding import STAGE_FUNCTIONS
from nmtflow.stage_cache.store import Store
from nmtflow.utils.errors import UserError
from nmtflow.utils.files import read_json


def create_clean_job(results_directory, pair, prefix, **clean_settings):
    store = Store(results_directory / pair)
    paths = {f"file {n}": prefix.with_suffix(f".{code}") for n, code in enumerate(pair.split("-"))}
    files = {
        role: UserFile(path, store.digests.hash_path(path), False) for role, path in paths.items()
    }
    settings = {"pair": pair, "reading": {}, "clean": clean_settings}
    job = Job("clean.news", "clean", results_directory, settings, {}, files, {}, {}, [], False)
    slot = CacheSlot.from_links(store, job, None)
    directories = slot.get_work_path("out"), slot.checkpoint_directory
    labels = {"dataset": "news", "results": str(results_directory)}
    return slot, StageContext(settings, paths, *directories, labels)


@pytest.mark.parametrize("error", [BrokenProcessPool(), RuntimeError("write failed")])
def test_error_on_a_full_disk_is_not_reported_as_out_of_memory(tmp_path, monkeypatch, error):
    def raise_disk_full(**_):
        raise OSError(errno.ENOSPC, "No space left on device")

    assert "disk" not in execution._classify_error(error, tmp_path)[1]
    monkeypatch.setattr(job_logging.tempfile, "TemporaryFile", raise_disk_full)
    outcome, cause = execution._classify_error(error, tmp_path)
    assert (outcome, f"the disk of {tmp_path} is full" in cause) == ("failed", True)


def test_no_chunk_is_saved_after_its_corpus_file_is_modified(tmp_path, monkeypatch):
    monkeypatch.setattr(line_file, "CHUNK_SIZE", 20)
    pairs = [(f"This is house {index}.", f"Das ist Haus {index}.") for index in range(50)]
    prefix = write_corpus(tmp_path / "news", pairs)
    slot, context = create_clean_job(tmp_path, "en-de", prefix, language=False)

    def replace_and_restore_corpus():
        write_corpus(tmp_path / "news", pairs[:10])
        write_corpus(tmp_path / "news", pairs)
        os.utime(
            context.inputs["file 0"], (0, 0)
        )  # Both writes may be within one tick of the clock.

    # Progress is recorded after each saved chunk. A SIGKILL would leave what the error leaves.
    failing_context = replace(context, record_progress=replace_and_restore_corpus)
    with pytest.raises(UserError, match="has changed"):
        execution._compute_result(slot, STAGE_FUNCTIONS["clean"], failing_context)
    assert [path.name for path in slot.checkpoint_directory.glob("chunk-?")] == ["chunk-0"]
    execution._compute_result(slot, STAGE_FUNCTIONS["clean"], context)
    counts = read_json(slot.store.get_result_directory(slot.key) / "counts.json")
    assert sum(counts.values()) == len(pairs)


def test_opposite_direction_reuses_language_identification(tmp_path, monkeypatch):
    monkeypatch.setattr(line_file, "CHUNK_SIZE", 40)
    monkeypatch.setattr(clean, "BLOCK_SIZE", 20)
    pairs = generate_synthetic_pairs("small", "en", "de")[:100]
    pairs[70] = (
        pairs[70][0],
        "Nous avons toujours pensé que cette maison était beaucoup trop grande.",
    )
    prefix, identified_languages = write_corpus(tmp_path / "news", pairs), []
    identify_languages = language_id.identify_languages

    def record_call(lines, language):
        identified_languages.append(language)
        return identify_languages(lines, language)

    def run_clean(results_name, pair):
        identified_languages.clear()
        slot, context = create_clean_job(tmp_path / results_name, pair, prefix, max_ratio=None)
        execution._compute_result(slot, STAGE_FUNCTIONS["clean"], context)
        return slot.store.get_result_directory(slot.key), slot.read_manifest()["entries"]

    monkeypatch.setattr(language_id, "identify_languages", record_call)
    expected_directory, expected_entries = run_clean("separate", "de-en")
    assert read_json(expected_directory / "counts.json")["language"] == 1
    assert identified_languages == ["de", "en"] * 5
    directory, _ = run_clean("shared", "en-de")
    assert (run_clean("shared", "de-en")[1], identified_languages) == (expected_entries, [])

    shutil.rmtree(tmp_path / "shared/de-en")
    next(directory.glob("language_id/*")).write_text("[")
    assert run_clean("shared", "de-en")[1] == expected_entries
    assert len(identified_languages) == 10
