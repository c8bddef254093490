"""The stages that work pair by pair, on chunks of 200 pairs."""

import errno
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from project import write_corpus

from nmtflow.config.data import CleaningConfig
from nmtflow.corpus import line_file
from nmtflow.corpus.stored_corpus import StoredCorpus, write_pairs
from nmtflow.corpus.synthetic import generate_synthetic_pairs
from nmtflow.data.dataset import ExampleArrays, read_examples, write_examples
from nmtflow.pipeline.chunks import compute_chunks, join_chunk_files
from nmtflow.pipeline.context import StageContext
from nmtflow.pipeline.stages import align, clean, dedup, encode, mix, screen, tokenize
from nmtflow.report.corpus_statistics import CorpusStatistics
from nmtflow.utils.errors import UserError
from nmtflow.utils.files import read_json, read_lines

PAIRS = generate_synthetic_pairs("small", "en", "de")[:900]


def run_stage(directory, stage_function, settings, inputs, shard_count=0):
    """Run the setup job and the shards, last first, and then the final job."""
    progress = []
    context = StageContext(
        {"pair": "en-de", **settings},
        inputs,
        directory / "out",
        directory / "checkpoints",
        {"dataset": "news"},
        record_progress=lambda: progress.append(True),
    )
    context.output_directory.mkdir(parents=True)
    context.checkpoint_directory.mkdir()
    for index in [-1, *reversed(range(shard_count))] if shard_count else ():
        labels = context.labels | {"shard": (index, shard_count)}
        stage_function(replace(context, labels=labels, output_directory=directory))
    progress.clear()
    stage_function(context)
    assert not (shard_count and progress), "the shards left a step to the final job"
    return context.output_directory


def run_clean(directory, pairs, shard_count):
    prefix = write_corpus(directory / "news", pairs)
    files = {"file 0": prefix.with_suffix(".en"), "file 1": prefix.with_suffix(".de")}
    settings = {"reading": {}, "clean": CleaningConfig().model_dump()}
    return run_stage(directory / "clean", clean.clean_pairs, settings, files, shard_count)


def prepare_corpus(directory, shard_count):
    def run_named_stage(name, stage_function, settings, is_sharded=True, **inputs):
        return run_stage(
            directory / name, stage_function, settings, inputs, shard_count * is_sharded
        )

    pairs_path = run_clean(directory, PAIRS, shard_count) / "kept"
    settings = {"duplicates": "near", "holdout": {}}
    pairs_path = (
        run_named_stage("dedup", dedup.deduplicate_pairs, settings, False, corpus=pairs_path)
        / "kept"
    )
    settings = {"min_alignment_score": {"news": -4}}
    pairs_path = (
        run_named_stage("screen", screen.filter_by_alignment_score, settings, news=pairs_path)
        / "kept.news"
    )
    settings = {"corpora": {"news": {"weight": 1.5}}, "mix": {}}
    corpus = run_named_stage("mix", mix.mix_corpora, settings, False, news=pairs_path) / "corpus"
    tokenized = run_named_stage("tokenize", tokenize.tokenize_pairs, {"text": {}}, corpus=corpus)
    tokens, languages = tokenized / "tokens.tsv.zst", tokenized / "languages.json"
    aligned = run_named_stage(
        "align", align.align_corpus, {"align": {"aligner": "hmm"}}, tokens=tokens
    )
    settings = {"text": {}, "units": {"case": "inline", "vocabulary": "words"}}
    inputs = {"corpus": corpus, "tokens": tokens, "languages": languages}
    run_named_stage(
        "encode", encode.encode_examples, settings, links=aligned / "links.txt.zst", **inputs
    )
    return directory


def read_results(directory):
    paths = filter(lambda path: path.is_file(), directory.glob("*/out/**/*"))
    return {path.relative_to(directory): path.read_bytes() for path in paths}


@pytest.fixture(autouse=True, scope="module")
def use_small_chunks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(line_file, "CHUNK_SIZE", 200)
        yield


@pytest.fixture(scope="module")
def unsharded(tmp_path_factory, use_small_chunks):
    return prepare_corpus(tmp_path_factory.mktemp("unsharded"), 0)


def test_results_are_independent_of_the_shard_count(unsharded, tmp_path):
    assert len(list(unsharded.glob("encode/checkpoints/chunk-?"))) > 2
    assert read_results(prepare_corpus(tmp_path, 3)) == read_results(unsharded)


def test_merged_chunks_describe_the_whole_corpus(unsharded):
    corpus = StoredCorpus(unsharded / "mix/out/corpus")
    rows = [line.split("\t") for line in read_lines(unsharded / "tokenize/out/tokens.tsv.zst")]
    words = " ".join(source for source, _ in rows).replace("￭", "").lower().split()
    statistics = read_json(unsharded / "tokenize/out/figures.json")
    assert statistics["pairs"] == len(rows) == len(corpus)
    assert statistics["source_words"] == len(words)
    assert statistics["source_vocabulary"] == len(set(words))
    assert len(list(read_lines(unsharded / "align/out/links.txt.zst"))) == len(corpus)
    assert sum(read_json(unsharded / "clean/out/counts.json").values()) == len(PAIRS)
    counts = read_json(unsharded / "encode/out/counts.json")
    arrays = read_examples(unsharded / "encode/out/examples")
    assert arrays.source.dtype == arrays.target.dtype == np.uint16
    assert counts["pairs"] == corpus.load_repeats().sum()
    assert arrays.examples[:, 2].sum() == counts["pairs"] + counts["fragments"]
    assert arrays.examples[:, :2].sum(0).tolist() == [len(arrays.source), len(arrays.target)]


def test_report_reads_every_chunk(unsharded):
    paths = {
        "corpus": unsharded / "mix/out/corpus",
        "tokens": unsharded / "tokenize/out/tokens.tsv.zst",
        "links": unsharded / "align/out/links.txt.zst",
    }
    files = {f"{name}/{role}": path for name in "RA" for role, path in paths.items()}
    corpus, test_path = StoredCorpus(paths["corpus"]), unsharded / "test.tsv"
    write_pairs(test_path, [list(corpus.iter_pairs())[-1], ("Zyzzyva", "Zyzzyva")])
    files |= {"mix.R/corpus": paths["corpus"], "test/news": test_path}
    files["tokenize.R/languages.json"] = unsharded / "tokenize/out/languages.json"
    statistics = CorpusStatistics(files, ["news"], [])
    assert statistics.overlap_counts == {"news": 1}
    assert dict(statistics.compute_size_statistics())["news"]["source_unseen"] == 1
    assert statistics.compute_simplification().automatic.length_differences.total() == len(corpus)


def test_cleaning_judges_the_whole_corpus_and_not_one_chunk(tmp_path):
    counts = read_json(run_clean(tmp_path / "a", [("", "")] * 200 + PAIRS[:400], 2) / "counts.json")
    assert counts["kept"] > 300
    with pytest.raises(UserError, match="news"):
        run_clean(tmp_path / "b", [pair[::-1] for pair in PAIRS[:400]], 2)


def test_full_disk_loses_no_finished_chunk(tmp_path):
    context, written = StageContext({}, {}, tmp_path, tmp_path), []

    def write_chunk(name, directory):
        written.append(name)
        (directory / "name").write_text(name)
        if written == ["a", "b"]:
            raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError, match="No space"):
        compute_chunks(context, "abc", write_chunk)
    assert [path.read_text() for path in tmp_path.glob("*/name")] == ["a"]
    directories = compute_chunks(context, "abc", write_chunk)
    assert written == list("abbc")
    assert [(directory / "name").read_text() for directory in directories] == list("abc")


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_join_deletes_each_copied_chunk_and_resumes(tmp_path, monkeypatch, has_hard_links):
    contents, output_path = [b"first", b"", b"third", b"fourth", b"fifth"], tmp_path / "out/data"
    directories = [tmp_path / str(index) for index in range(len(contents))]
    for directory, content in zip(directories, contents, strict=True):
        directory.mkdir()
        (directory / "data").write_bytes(content)

    def copy_until_disk_is_full(file, output_file, _):
        content = file.read()
        output_file.write(content[:5])
        if content == b"fourth":
            raise OSError(errno.ENOSPC, "No space left on device")

    def refuse_link(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copyfileobj", copy_until_disk_is_full)
        with pytest.raises(OSError, match="No space"):
            join_chunk_files(directories, "data", output_path)
    assert sorted(path.parent.name for path in tmp_path.glob("*/data")) == ["0", "3", "4"]
    if not has_hard_links:
        monkeypatch.setattr(Path, "hardlink_to", refuse_link)
    # The second call follows a kill between the join and the commit of the result.
    for _ in range(2):
        join_chunk_files(directories, "data", output_path)
        assert output_path.read_bytes() == b"".join(contents)
        output_path.unlink()


def test_compact_examples_have_the_same_values_within_their_range(tmp_path):
    source, table = np.array([[65_535], [3]], np.int32), np.array([[2, 2, 70_000]], np.int32)
    target = np.array([[40_000, 0, 1], [3, 65_534, 65_540]], np.int32)
    write_examples(tmp_path, [ExampleArrays(source, target, table)], "uint16")
    expected = [source.tolist(), [[40_000, 0, 1], [3, 65_534, 65_535]], table.tolist()]
    assert [array.tolist() for array in read_examples(tmp_path)] == expected
