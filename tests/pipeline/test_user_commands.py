"""The stages that run a score filter or a teacher's command, and the files that they depend on."""

import math

import numpy as np
import pytest

from nmtflow.config.commands import CommandConfig
from nmtflow.config.data import CorpusConfig
from nmtflow.corpus.filtered_corpus import FilteredCorpus
from nmtflow.corpus.stored_corpus import StoredCorpus, write_pairs
from nmtflow.distillation import chunks
from nmtflow.pipeline.command_files import find_command_files
from nmtflow.pipeline.context import StageContext
from nmtflow.pipeline.stages.command import retranslate_shard, score_pairs, translate_set
from nmtflow.pipeline.stages.threshold import apply_score_limits
from nmtflow.pipeline.standalone import StageRunner
from nmtflow.utils.errors import UserError
from nmtflow.utils.files import read_json, read_lines, write_lines

PAIRS = [(f"source {number}", str(number)) for number in range(1, 11)]


@pytest.fixture
def run_stage(tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_SIZE", 3)
    corpus = StoredCorpus(tmp_path / "corpus")
    corpus.save_pairs(PAIRS, np.arange(1, 11))

    def run_function(function, settings, inputs={}, checkpoint_seconds=0, **labels):  # noqa: B006
        context = StageContext(
            settings,
            {"corpus": corpus.directory, **inputs},
            tmp_path / "output",
            tmp_path / "chunks",
            {"working_directory": tmp_path, "input_name": "R", **labels},
            checkpoint_seconds=checkpoint_seconds,
        )
        function(context)
        return context.output_directory

    return run_function


def read_scores(directory):
    return list(map(float, read_lines(directory / "scores.txt.zst")))


def test_shards_score_each_pair_once_and_in_order(run_stage, tmp_path):
    settings = {"command": "tee -a seen | cut -f2"}
    for index in (-1, 2, 0, 1):
        run_stage(score_pairs, settings, shard=(index, 3))
    assert read_scores(run_stage(score_pairs, settings)) == list(range(1, 11))
    assert sorted(read_lines(tmp_path / "seen")) == sorted(map("\t".join, PAIRS))


def test_fast_command_gets_several_chunks_per_process(run_stage, tmp_path):
    run_stage(score_pairs, {"command": "echo >> starts; cut -f2"}, checkpoint_seconds=math.inf)
    assert (tmp_path / "starts").read_text() == "\n\n"


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ("s/^8$/high/", "printed 'high', which is not a number, for line 8 of R: 'source 8\\t8'"),
        ("s/^8$/nan/", "printed 'nan', which is not a number"),
        ("s/^8$//", "printed '', which is not a number"),
        ("/^8$/d", "printed 2 lines for 3 input lines, starting at line 7 of R"),
    ],
)
def test_chunks_before_a_failure_are_kept(run_stage, tmp_path, edit, message):
    with pytest.raises(UserError) as error:
        run_stage(score_pairs, {"command": f"cut -f2 | sed '{edit}'"})
    assert message in str(error.value)
    directory = run_stage(score_pairs, {"command": "cut -f2 | tee -a seen"})
    assert read_scores(directory) == list(range(1, 11))
    assert list(read_lines(tmp_path / "seen")) == ["7", "8", "9", "10"]


def test_separators_in_a_translation_shift_no_line(run_stage, tmp_path):
    settings = {"command": r"sed 's/ /\t\r\xe2\x80\xa8/'"}
    run_stage(retranslate_shard, settings, shard=(0, 1))
    pairs = chunks.iter_automatic_pairs(StoredCorpus(tmp_path / "corpus"), tmp_path / "chunks")
    assert list(pairs) == [(source, source.replace(" ", "   ")) for source, _ in PAIRS]


def test_blank_line_of_a_test_set_is_not_sent(run_stage, tmp_path):
    write_pairs(tmp_path / "pairs.tsv", [("a￨NOUN", "x"), ("", "y"), ("b\rc", "z")])
    inputs = {"pairs": tmp_path / "pairs.tsv"}
    directory = run_stage(translate_set, {"command": "grep . | tr a-z A-Z"}, inputs)
    assert list(read_lines(directory / "translation.txt")) == ["A", "", "B C"]


def test_limits_are_inclusive_and_name_the_dropped_translations(run_stage, tmp_path):
    write_lines(tmp_path / "scores", (str(number / 10) for number in range(1, 11)))
    inputs = dict.fromkeys(["scores high", "scores low"], tmp_path / "scores")
    limits = {"low": {"min_score": 0.7}, "high": {"max_score": 0.9}}
    directory = run_stage(apply_score_limits, {"distill": {"score_filters": limits}}, inputs)
    assert list(StoredCorpus(directory / "kept").iter_pairs()) == PAIRS[6:9]
    assert StoredCorpus(directory / "kept").load_repeats().tolist() == [7, 8, 9]
    assert read_json(directory / "counts.json") == {"kept": 3, "low": 6, "high": 1}
    rows = list(read_lines(directory / "dropped.tsv.zst"))
    assert rows[-2:] == ["low\tsource 6\t6", "high\tsource 10\t10"]

    limits["low"]["min_score"] = 70
    with pytest.raises(UserError, match="drops all 10 pairs"):
        run_stage(apply_score_limits, {"distill": {"score_filters": limits}}, inputs)


@pytest.mark.parametrize(("min_score", "expected"), [(4, [("A dog", "Ein Hund")]), (99, [])])
def test_standalone_cleaning_applies_score_filters(tmp_path, min_score, expected):
    write_pairs(tmp_path / "pairs.tsv", [("Yes", "Ja"), ("A dog", "Ein Hund")])
    filters = {"words": {"command": "awk '{print NF}'", "min_score": min_score}}
    clean = {"score_filters": filters, "language": False, "min_alignment_score": None}
    corpus = CorpusConfig(path=str(tmp_path / "pairs.tsv"), clean=clean)
    runner = StageRunner(tmp_path, ("en", "de"), 1)
    directory, counts = runner.clean_corpus(corpus, runner.locate_files(corpus))
    assert list(FilteredCorpus(directory).iter_pairs()) == expected
    assert counts["words"] == 2 - len(expected)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("python 'my score.py' --cache cache.json 2>>calls.log", ["my score.py"]),
        ("./tool --config=llm.yaml|cut -f1", ["./tool", "llm.yaml"]),
        ("bash -c 'python -u tools/run.py'", ["tools/run.py"]),
        ("python -m tools.run .", ["tools/run.py"]),
        (f"python -c {'x' * 5000}", []),
    ],
)
def test_scripts_are_dependencies_and_possible_outputs_are_not(tmp_path, command, expected):
    for name in ("my score.py", "cache.json", "calls.log", "llm.yaml", "tools/run.py"):
        write_lines(tmp_path / name, [])
    write_lines(tmp_path / "tool", ["#!/bin/sh"])
    settings = CommandConfig(command=command, working_directory=str(tmp_path), files=["weights"])
    assert find_command_files(settings) == {
        name: tmp_path / name for name in [*expected, "weights"]
    }
