"""Inputs of the report, written without a workflow run."""

from pathlib import PurePath

from nmtflow.corpus.stored_corpus import write_pairs
from nmtflow.report.corpus_statistics import CorpusStatistics
from nmtflow.report.page import render_page
from nmtflow.report.provenance import Provenance
from nmtflow.report.recommendation import build_summary
from nmtflow.report.systems import SystemComparison
from nmtflow.utils.files import write_json, write_lines

METRICS = ("bleu", "chrf", "ter")
MODEL_COSTS = {"lines_per_second": 100, "device": "cpu", "megabytes": 100, "parameters": 25_000_000}
NO_COSTS = dict.fromkeys(MODEL_COSTS)


def build_history(perplexities=(20, 9, 7, 6), bleu_scores=(10, 22, 27, 30), settings=(), **values):
    """Return the history of a training with 100 steps and one validation per epoch."""
    validations = [
        {"step": 100 * epoch, "epoch": epoch, "seconds": 60 * epoch, "loss": 4 / epoch}
        | {"perplexity": perplexity, "bleu": bleu}
        for epoch, (perplexity, bleu) in enumerate(zip(perplexities, bleu_scores, strict=True), 1)
    ]
    epoch_count = len(validations) or 3
    defaults = {"architecture": "transformer", "encoder_layers": 6, "decoder_layers": 2}
    defaults |= {"width": 512, "epochs": epoch_count, "max_steps": None, "patience": 2}
    return {
        "step": 100 * epoch_count,
        "epoch": epoch_count,
        "seconds": 60 * epoch_count,
        "validations": validations,
        "steps": [100 * epoch_count],
        "settings": defaults | dict(settings),
        **values,
    }


def write_comparison(directory, sets, systems, dev_pairs=(), extra_references=None):
    """Return a SystemComparison of files in `directory`. `sets` has the pairs of each test set.

    Each of `systems` is a dictionary, by name, of any of: the keys of a row of the stage's settings;
    `config_path`; `history`; `scores`, of which None removes one; `links`; and `translate`, a
    function of a line's index and reference.
    """
    files, rows, config_paths = {}, [], {}

    def write_input(role, write_file, content):
        files[role] = directory / f"input-{len(files)}"
        write_file(files[role], content)

    write_input("dev", write_pairs, dev_pairs)
    for test_set, pairs in sets.items():
        write_input(f"test/{test_set}", write_pairs, pairs)
    for test_set, lines in (extra_references or {}).items():
        write_input(f"references/{test_set}", write_lines, lines)
    for name, system in systems.items():
        is_teacher = name == "teacher"
        row = {"name": name, "kind": "teacher" if is_teacher else "student", "data": "R"}
        row |= {"tests": list(sets), "parent": None if is_teacher else "teacher", "facts": {}}
        rows.append(row := {key: system.get(key, value) for key, value in row.items()})
        if config_path := system.get("config_path", name if is_teacher else f"students.{name}"):
            config_paths[name] = config_path
        if "history" in system:
            write_input(f"history/{name}", write_json, system["history"])
        scores = MODEL_COSTS.copy()
        for metric in METRICS:
            scores |= {metric: 30, f"{metric}_ci": 1, f"{metric}_signature": "nrefs:1"}
            scores |= {f"{metric}_delta": 0, f"{metric}_p": 1} if row["parent"] else {}
        scores |= system.get("scores", {})
        scores = {key: value for key, value in scores.items() if value is not None}
        translate = system.get("translate", lambda index, reference: reference)
        for test_set in row["tests"]:
            job_name = f"evaluate.{name}@{test_set}"
            lines = [translate(index, pair[1]) for index, pair in enumerate(sets[test_set])]
            write_input(f"{job_name}/scores.json", write_json, scores)
            write_input(f"{job_name}/translation.txt", write_lines, lines)
            write_input(f"{job_name}/links.json", write_json, system.get("links", {}))
    return SystemComparison.from_files(files, rows, config_paths)


def write_report(directory, comparison, pair="en-de", note="", huggingface=None):
    """Write `directory`/results/`pair`/report.html and summary.json, and return the page's path."""
    summary = build_summary(comparison) | {"pair": pair, "note": note, "synthetic": False}
    statistics = CorpusStatistics(comparison.files, [], [])
    provenance = Provenance({"note": note}, {note: "0"}, {})
    page = render_page(
        summary, comparison, statistics, provenance, PurePath("results", pair), huggingface
    )
    path = directory / "results" / pair / "report.html"
    path.parent.mkdir(parents=True)
    path.write_text(page, "utf-8")
    write_json(path.with_name("summary.json"), summary)
    return path
