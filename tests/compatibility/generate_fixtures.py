"""Write fixtures/ with the code of released commits, from the synthetic corpus.

    python tests/compatibility/generate_fixtures.py WORK_DIRECTORY [FIXTURE ...]

Each fixture is NAME.tar.xz, the files that the release wrote, and NAME.json, the results that it
computed from them. A failing compatibility test is never a reason to regenerate one: add a fixture
for a new release instead. `finished_project` needs a `python` on PATH that has systran-align.

The script runs itself with the release on PYTHONPATH. Its nmtflow imports therefore name the
modules of that release, and must not follow renames in src/.
"""

import argparse
import csv
import io
import json
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import yaml
from xopen import xopen
from xxhash import xxh3_128_hexdigest

ROOT = Path(__file__).resolve().parents[2]
FIXTURE_DIRECTORY = Path(__file__).resolve().with_name("fixtures")
NMTFLOW = [sys.executable, "-m", "nmtflow.cli"]
PROJECT_PLACEHOLDER = b"/project"
MAX_ARCHIVE_BYTES = 500_000
MIN_SCORE_MARGIN = 0.03
"""Between the two best hypotheses. Rounding differences between CPUs are about 1e-6 in fp32."""
CASE_PATTERNS = ["^Mr ", "€", " needs ", "https:", "^If ", "^Can ", "(house|hotel|office|car|kitchen) (door|lamp|card|box)", "^[^0-9]*week"]  # fmt: skip
"""One recorded source for each: names, prices, numbers, URLs, questions, compounds and plain text."""

TRANSFORMER = {
    "preset": "smoke",
    "width": 24,
    "feed_forward": 48,
    "vocabulary_size": 300,
    "max_length": 64,
    "dropout": 0.0,
    "precision": "fp32",
    "batch_size": 512,
    "epochs": 14,
    "max_steps": None,
}
LSTM = TRANSFORMER | {"architecture": "lstm", "embedding": 16, "vocabulary": "words", "epochs": 30}
UNTRAINED = TRANSFORMER | {"width": 4, "heads": 1, "feed_forward": 4, "max_steps": 4}
"""For the cache keys, which do not need a model that translates well."""


def generate_pairs(name):
    from nmtflow.corpus.synthetic import generate

    return generate(name, "en", "de")


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")


def write_corpus(prefix, rows, suffixes=("en", "de")):
    for index, suffix in enumerate(suffixes):
        write_lines(Path(f"{prefix}.{suffix}"), (row[index] for row in rows))


def make_triples(pairs):
    """Return (source, draft, post-edit) rows. Each word of the draft lacks its last letter."""
    pattern = re.compile(r"(?<=[^\W\d_]{2})[^\W\d_]\b")
    return [(source, pattern.sub("", target), target) for source, target in pairs if target]


def write_config(directory, config):
    site = {"device": "cpu", "rules": {"train": {"threads": 1}}}
    directory.mkdir(parents=True, exist_ok=True)
    for name, content in {"config.yaml": config, "site.yaml": site}.items():
        (directory / name).write_text(yaml.safe_dump(content, sort_keys=False))


def run_nmtflow(directory, *arguments):
    command = [*NMTFLOW, *map(str, arguments)]
    return subprocess.run(command, cwd=directory, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout  # fmt: skip


def run_workflow(directory, *targets):
    run_nmtflow(directory, "run", *targets, "--", "--cores", "1")


def write_model_config(directory, **sections):
    write_corpus(directory / "data/train", generate_pairs("small"))
    write_corpus(directory / "data/dev", generate_pairs("dev")[:30])
    write_corpus(directory / "data/test", generate_pairs("dev")[30:40])
    pair = {"corpora": {"train": "data/train"}, "dev": "data/dev", "test": {"test": "data/test"}}
    students = {"lstm": LSTM | {"data": "R"}}
    config = {"pairs": {"en-de": pair}, "teacher": TRANSFORMER, "students": students}
    write_config(directory, config | sections)


def record_translations(model_directory):
    """Return a case for each of CASE_PATTERNS whose best hypothesis has no near-tie."""
    from nmtflow import Translator

    options = {"device": "cpu", "precision": "fp32"}
    translator, greedy = (Translator(model_directory, beam=beam, **options) for beam in (5, 1))
    sources = [source for source, _ in generate_pairs("test")]
    cases = []
    for pattern in CASE_PATTERNS:
        for source in filter(re.compile(pattern).search, sources):
            politeness = "informal" if pattern == "^Can " else "neutral"
            [[best]] = translator.hypotheses([source], politeness=politeness)
            [[first, *alternatives]] = translator.hypotheses([source], 5, politeness=politeness)
            if (
                best.text == first.text == greedy.translate(source, politeness=politeness)
                and all(
                    first.score - alternative.score > MIN_SCORE_MARGIN
                    for alternative in alternatives
                )
                and best.text not in [case["text"] for case in cases]
            ):
                case = {"source": source, "politeness": politeness, "text": best.text}
                cases.append(case | {"score": round(best.score, 6)})
                break
    assert len(cases) >= 5, f"{model_directory} has only {len(cases)} sources without a near-tie"
    return cases


def record_post_edits(editor_directory, work_directory):
    """Return cases on both sides of the threshold that have no near-tie.

    PostEditor has no `precision` parameter and computes in int8 on a CPU with VNNI, so each case
    must also hold with int8 weights.
    """
    from nmtflow import Translator
    from nmtflow.editing import PostEditor, joined, propose

    quantized_directory = work_directory / "quantized-editor"
    shutil.rmtree(quantized_directory, ignore_errors=True)
    run_nmtflow(
        work_directory, "quantize", editor_directory / "model", "--out", quantized_directory
    )
    editor = PostEditor(editor_directory, device="cpu")
    translator, quantized = (
        Translator(directory, device="cpu", precision="fp32")
        for directory in (editor_directory / "model", quantized_directory)
    )
    triples = make_triples(generate_pairs("test"))
    # Drafts that are unlike the training data score below the threshold.
    triples += [(source, target.upper(), target) for source, _, target in triples]
    accepted, rejected = [], []
    for source, draft, _ in triples:
        [edit], [quantized_edit] = (propose(model, [source], [draft], True) for model in (translator, quantized))  # fmt: skip
        [[first, *alternatives]] = translator.hypotheses(
            [joined(source, draft, True)], 5, split=False
        )
        if edit.text == draft or edit.text != quantized_edit.text:
            continue
        case = {"source": source, "draft": draft, "text": editor.edit([draft], [source])[0]}
        margin = min(first.score - alternative.score for alternative in alternatives)
        if edit.score < editor.threshold:
            rejected.append((editor.threshold - edit.score, case))
        else:
            accepted.append((min(margin, edit.score - editor.threshold), case))
    selected = [
        entry
        for entries, count in ((accepted, 4), (rejected, 2))
        for entry in sorted(entries, key=lambda entry: -entry[0])[:count]
    ]
    print("post-editor margins:", [round(margin, 3) for margin, _ in selected])
    assert len(selected) == 6 and all(margin > MIN_SCORE_MARGIN for margin, _ in selected)
    return [case for _, case in selected]


def build_models_format_1(work_directory, output_directory):
    write_model_config(work_directory)
    run_workflow(work_directory)
    for name, model in {"transformer": "teacher", "lstm": "lstm"}.items():
        shutil.copytree(work_directory / "results/en-de/models" / model, output_directory / name)
    names = ("transformer", "lstm")
    return {"translations": {name: record_translations(output_directory / name) for name in names}}


def save_with_shortlist(results_directory, model_directory):
    """Save the teacher with a shortlist, which training omits for a vocabulary this small."""
    from nmtflow.folder import SavedModel
    from nmtflow.prepare.dataset import read_examples
    from nmtflow.train import lexicon

    lexicon.SMALLEST_VOCABULARY, lexicon.COMMON = 0, 64
    model = SavedModel.load(results_directory / "models/teacher")
    key = list_cache_keys(results_directory.parents[1])["en-de"]["encode.R.inline-subwords-300"]
    examples = read_examples(results_directory / ".store" / key / "examples")
    model.shortlist = lexicon.learn_shortlist(model.text, [examples])
    model.save(model_directory)


def build_models_format_2(work_directory, output_directory):
    from nmtflow.export.runtime import ExportedTranslator

    pairs, data_directory = generate_pairs("train"), work_directory / "data"
    write_lines(data_directory / "text.de", (target for _, target in pairs[:150]))
    for name, rows in {"train": pairs[:1500], "dev": generate_pairs("dev")[:60]}.items():
        write_corpus(data_directory / f"edits-{name}", make_triples(rows), ("src", "mt", "pe"))
    edits = {"train": "data/edits-train", "dev": "data/edits-dev", "test": {"edits": "data/edits-dev"}}  # fmt: skip
    write_model_config(
        work_directory,
        teacher=TRANSFORMER | {"epochs": 28},
        pruned={"pruned": {"share": 0.6, "epochs": 3, "curve": []}},
        quantized={"quantized": "teacher"},
        ensembles={"ensemble": ["teacher", "pruned"]},
        fused={"fused": {"text": {"text": "data/text.de"}, "order": 3, "weight": 0.2}},
        post_editors={
            "post-editor": TRANSFORMER
            | edits
            | {"vocabulary": "words", "vocabulary_size": 200, "epochs": 25}
        },
    )
    models = {name: name for name in ("lstm", "pruned", "quantized", "ensemble", "fused")}
    models |= {"transformer": "teacher", "post-editor": "post-editor"}
    run_workflow(work_directory, *(f"en-de/{model}" for model in models.values()))
    for name, model in models.items():
        shutil.copytree(work_directory / "results/en-de/models" / model, output_directory / name)
    save_with_shortlist(work_directory / "results/en-de", output_directory / "shortlist")
    translations = {
        name: record_translations(output_directory / name)
        for name in [*models, "shortlist"]
        if name != "post-editor"
    }
    run_nmtflow(output_directory, "export", "transformer", "--out", "export")
    # The export has int8 weights, so it shares the margins of the quantized model.
    cases = [case for case in translations["quantized"] if case["politeness"] == "neutral"]
    exported = ExportedTranslator(output_directory / "export", compute_type="float32")
    texts = exported.translate([case["source"] for case in cases])
    return {
        "translations": translations,
        "export": [
            {"source": case["source"], "text": text}
            for case, text in zip(cases, texts, strict=True)
            if text == case["text"]
        ],
        "post_edits": record_post_edits(output_directory / "post-editor", work_directory),
    }


def build_command_outputs(work_directory, output_directory):
    """Save an aligner and a ranking key, and record what the commands print from them."""
    from python_calamine import CalamineWorkbook

    pairs = generate_pairs("test")[:6]
    write_corpus(work_directory / "train", generate_pairs("small")[:300])
    write_corpus(output_directory / "test", pairs)
    save_options = ["--pair", "en-de", "--save", output_directory / "aligner"]
    run_nmtflow(work_directory, "align", "train.en", "train.de", *save_options)
    align = ["align", "test.en", "test.de", "--pair", "en-de", "--load", "aligner"]

    # The systems are in the order of their ranks: each lacks one more word of the reference.
    systems = ["reference", "teacher", "student"]
    for index, name in enumerate(systems):
        write_lines(work_directory / name, (target.split(" ", index)[-1] for _, target in pairs))
    shutil.rmtree(work_directory / "sheets", ignore_errors=True)
    export_options = ["--out", "sheets", "--judges", "1"]
    run_nmtflow(work_directory, "rank", "export", output_directory / "test.en", *systems, *export_options)  # fmt: skip
    key_path = Path(shutil.copy(work_directory / "sheets/key.json", output_directory))
    entries = json.loads(key_path.read_text())["entries"]
    workbook = CalamineWorkbook.from_path(work_directory / "sheets/judge-1.xlsx")
    header, *rows = workbook.get_sheet_by_index(0).to_python()
    for row in rows:
        row[header.index("Rank")] = systems.index(entries[row[0]][1]) + 1
    with (output_directory / "sheet.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    commands = {"aligner": align, "ranking_key": ["rank", "results", "key.json", "sheet.csv"]}
    return {
        name: {"arguments": arguments, "stdout": run_nmtflow(output_directory, *arguments).splitlines()}
        for name, arguments in commands.items()
    }  # fmt: skip


def list_cache_keys(directory):
    """Return {pair: {job: key}} for each job whose inputs are stored."""
    from nmtflow.jobs.launch import Launch
    from nmtflow.jobs.store import key_of
    from nmtflow.settings.load import load_experiment

    experiment = load_experiment([directory / "config.yaml"])
    launches = {pair: Launch.plan(experiment, pair) for pair in experiment.pairs}
    return {
        pair: {job: key_of(recipe) for job, recipe in launch.store.resolve(launch.jobs).items()}
        for pair, launch in launches.items()
    }


def copy_project(directory, output_directory):
    """Copy a project without .snakemake/, and replace its absolute path by PROJECT_PLACEHOLDER.

    The report is the only stored result that has the path. No job reads it, so updating its digest
    in the manifest changes no cache key.
    """
    ignore = shutil.ignore_patterns(".snakemake")
    shutil.copytree(directory, output_directory, ignore=ignore, dirs_exist_ok=True)
    for pattern in ("report.html", "*.log", "order.json"):
        for path in output_directory.rglob(pattern):
            path.write_bytes(path.read_bytes().replace(bytes(directory), PROJECT_PLACEHOLDER))
    for path in output_directory.glob("results/*/.store/report-*/manifest.json"):
        old_digest = json.loads(path.read_text())["entries"]["report.html"]
        new_digest = xxh3_128_hexdigest(path.with_name("report.html").read_bytes())
        path.write_text(path.read_text().replace(old_digest, new_digest))


def write_finished_project_data(directory):
    pairs, dev_pairs = generate_pairs("small"), generate_pairs("dev")
    corpora = {"first": pairs[:100], "domain": pairs[130:160], "text": pairs[160:190]}
    corpora |= {"dev": dev_pairs[:4], "test": dev_pairs[4:8], "extra": dev_pairs[8:12]}
    for name, rows in corpora.items():
        write_corpus(directory / name, rows)
    write_lines(directory / "second.tsv", map("\t".join, pairs[100:130]))
    write_lines(directory / "reference.de", (target.lower() for _, target in corpora["test"]))
    write_lines(directory / "terms.tsv", ["book\tBuch", "door\tTür"])
    write_lines(directory / "names.tsv", ["Kalomi", "Rentasvu"])
    for name, rows in {"train": pairs[190:220], "dev": dev_pairs[12:16]}.items():
        write_corpus(directory / f"edits-{name}", make_triples(rows), ("src", "mt", "pe"))
    words = sorted({word for source, _ in pairs[:160] for word in re.findall(r"\w+", source.lower())})  # fmt: skip
    generator = random.Random(1)
    vectors = (" ".join(f"{generator.uniform(-1, 1):.2f}" for _ in range(4)) for _ in words)
    write_lines(directory / "vectors.vec", map(" ".join, zip(words, vectors, strict=True)))
    unigrams = ["-1\t<unk>\t0", "-99\t<s>\t0", "-1\t</s>\t0", "-1\tdie\t0"]
    header = ["\\data\\", "ngram 1=4", "ngram 2=1", "", "\\1-grams:"]
    bigrams = ["", "\\2-grams:", "-0.5\t<s> die", "", "\\end\\"]
    write_lines(directory / "model.arpa", [*header, *unigrams, *bigrams])


def build_finished_project(work_directory, output_directory):
    """Run a config that has every section and reaches every rule."""
    from nmtflow.settings.experiment import Pair

    write_finished_project_data(work_directory / "data")
    embeddings = {"source": "data/vectors.vec"}
    lstm = UNTRAINED | {"architecture": "lstm", "embedding": 4, "vocabulary": "words"}
    edits = {"train": "data/edits-train", "dev": "data/edits-dev", "test": {"edits": "data/edits-dev"}}  # fmt: skip
    adapted = {"model": "lstm", "corpora": {"domain": "data/domain"}, "steps": 2}
    adapted |= {"dev": "data/dev", "test": {"news": {"path": "data/test", "references": ["data/reference.de"]}}}  # fmt: skip
    sections = {
        "corpora": {
            "first": {"path": "data/first", "weight": 2},
            "second": {"path": "data/second.tsv", "clean": {"max_length": 40}},
        },
        "dev": "data/dev",
        "test": adapted["test"],
        "evaluate": {},
        "note": "Compatibility fixture",
        "clean": {"max_ratio": 3},
        "mix": {"seed": 2},
        "text": {"names": {"person": "data/names.tsv"}, "term_share": 0.2},
        "teacher": UNTRAINED | {"checkpoints": 2, "validate_every": 2, "word_dropout": 0.1},
        "distill": {"beam": 2, "n_best": 2, "drop_worst": 0.1, "shards": 2},
        "students": {
            "student": UNTRAINED | {"data": "R+A+B", "consistency": 1.0},
            "lstm": lstm | {"data": "R", "copying": True, "embeddings": embeddings},
        },
        "decode": {"beam": 2},
        "evaluation": {"terms": "data/terms.tsv"},
        "back_translate": {"text": "data/text.de"},
        "reverse": UNTRAINED,
        "forward_translate": {"text": "data/text.en"},
        "adapted": {"adapted": adapted | {"embeddings": embeddings}},
        "pruned": {"pruned": {"steps": 2, "curve": [0.4]}},
        "ensembles": {"ensemble": ["teacher", "student"]},
        "quantized": {"quantized": "student"},
        "fused": {
            "fused": {"text": {"text": "data/text.de"}, "order": 2},
            "fused-arpa": {"arpa": "data/model.arpa", "weight": 0.1},
        },
        "post_editors": {
            "editor": UNTRAINED | {"drafts_by": "teacher", "max_length": 400},
            "file-editor": UNTRAINED | edits | {"multi_source": False},
        },
    }
    # These settings exclude those above: a split-off dev and test set, an imported teacher.
    reverse_sections = {
        "corpora": {"synthetic": "synthetic:dev"},
        "evaluate": {"extra": "data/extra"},
        "holdout": {"share": 0.05, "size": 4},
        "align": {"aligner": "fast_align"},
        "teacher": {"folder": "imported"},
        "students": {"student": UNTRAINED | {"data": "R"}},
    }
    assert sections.keys() | reverse_sections.keys() == Pair.model_fields.keys()
    write_config(work_directory, {"pairs": {"en-de": sections}})
    run_workflow(work_directory)
    reverse_directory = work_directory / "results/en-de/models/reverse"
    shutil.copytree(reverse_directory, work_directory / "imported", dirs_exist_ok=True)
    write_config(work_directory, {"pairs": {"en-de": sections, "de-en": reverse_sections}})
    run_workflow(work_directory)
    run_nmtflow(work_directory, "gc", "--yes")
    copy_project(work_directory, output_directory)
    return {"cache_keys": list_cache_keys(work_directory)}


def build_interrupted_project(work_directory, output_directory):
    """Send SIGTERM after the second validation, archive the project, and record how it resumes."""
    from safetensors import safe_open

    shutil.rmtree(work_directory)
    write_corpus(work_directory / "data/train", generate_pairs("small")[:200])
    write_corpus(work_directory / "data/dev", generate_pairs("dev")[:8])
    write_corpus(work_directory / "data/test", generate_pairs("dev")[8:12])
    pair = {"corpora": {"train": "data/train"}, "dev": "data/dev", "test": {"test": "data/test"}}
    teacher = TRANSFORMER | {"width": 8, "feed_forward": 8, "batch_size": 256, "epochs": 4}
    teacher |= {"metric": "perplexity", "average": 4}
    write_config(work_directory, {"pairs": {"en-de": pair}, "teacher": teacher})
    results_directory = work_directory / "results/en-de"
    log_path = results_directory / "logs/train.teacher.log"
    command = [*NMTFLOW, "run", "--", "--cores", "1"]
    with subprocess.Popen(command, cwd=work_directory, start_new_session=True) as process:
        while not log_path.exists() or log_path.read_text().count("dev perplexity") < 2:
            assert process.poll() is None, "the run ended before the second validation"
            time.sleep(0.02)
        os.killpg(process.pid, signal.SIGTERM)
    [checkpoint_path] = results_directory.glob(".store/train-*.partial/scratch/latest.safetensors")
    with safe_open(checkpoint_path, "np") as checkpoint:
        state = json.loads(checkpoint.metadata()["state"])
    assert state["batch"] > 0, "SIGTERM arrived between two epochs; run this again"
    copy_project(work_directory, output_directory)
    cache_keys = list_cache_keys(work_directory)
    run_workflow(work_directory)
    history_path = results_directory / ".store" / cache_keys["en-de"]["train.teacher"] / "history.json"  # fmt: skip
    history = json.loads(history_path.read_text())
    return {
        "cache_keys": cache_keys,
        "checkpoint_step": state["step"],
        "checkpoint_validations": state["validations"],
        "final_validations": history["validations"],
    }


def assert_no_machine_details(path, machine_directories):
    """Check the decompressed content of `path` for `machine_directories` and the host name."""
    # An empty .zst file has no frame, and xopen rejects it.
    if path.stat().st_size == 0:
        return
    with xopen(path, "rb") as file:
        content = file.read()
    for directory in machine_directories:
        assert bytes(directory) not in content, f"{path} contains {directory}"
    # A short host name occurs by chance in binary files.
    if b"\0" not in content:
        host_name = re.escape(socket.gethostname()).encode()
        assert not re.search(rb"\b%b\b" % host_name, content), f"{path} contains the host name"


def write_archive(directory, archive_path):
    """Write `directory` without owners, mtimes or the modes of this machine's umask."""

    def normalize_member(member):
        mode = 0o755 if member.isdir() else 0o644
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, mode=mode, deep=False)

    with tarfile.open(archive_path, "w:xz", format=tarfile.GNU_FORMAT, preset=8) as archive:
        for path in sorted(directory.iterdir()):
            archive.add(path, path.name, filter=normalize_member)
    assert archive_path.stat().st_size <= MAX_ARCHIVE_BYTES, f"{archive_path} is too large"


BUILDERS = {
    "models_format_1": ("a5ce099", build_models_format_1),
    "models_format_2": ("108764d", build_models_format_2),
    "command_outputs": ("108764d", build_command_outputs),
    "finished_project": ("108764d", build_finished_project),
    "interrupted_project": ("108764d", build_interrupted_project),
}


def write_fixture(name, work_directory, release_directory):
    import nmtflow

    assert Path(nmtflow.__file__).is_relative_to(release_directory), nmtflow.__file__
    commit, build = BUILDERS[name]
    output_directory = work_directory / f"{name}.archive"
    shutil.rmtree(output_directory, ignore_errors=True)
    for directory in (work_directory / name, output_directory):
        directory.mkdir(exist_ok=True)
    expected = {"commit": commit, **build(work_directory / name, output_directory)}
    for path in filter(Path.is_file, output_directory.rglob("*")):
        assert_no_machine_details(path, [work_directory, ROOT, Path(sys.prefix)])
    write_archive(output_directory, FIXTURE_DIRECTORY / f"{name}.tar.xz")
    text = json.dumps(expected, indent=1, ensure_ascii=False)
    (FIXTURE_DIRECTORY / f"{name}.json").write_text(f"{text}\n", "utf-8")


def extract_release(commit, release_directory):
    content = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        archive.extractall(release_directory, filter="data")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("work_directory", type=lambda path: Path(path).resolve())
    parser.add_argument("fixtures", nargs="*", help=f"Any of {', '.join(BUILDERS)}; default: all.")
    arguments = parser.parse_args()
    for name in arguments.fixtures or BUILDERS:
        commit, _ = BUILDERS[name]
        release_directory = arguments.work_directory / commit
        python_path = str(release_directory / "src")
        if os.environ.get("PYTHONPATH") == python_path:
            write_fixture(name, arguments.work_directory, release_directory)
            continue
        if not release_directory.exists():
            extract_release(commit, release_directory)
        environment = os.environ | {"PYTHONPATH": python_path, "OMP_NUM_THREADS": "1"}
        command = [sys.executable, __file__, arguments.work_directory, name]
        subprocess.run(command, env=environment, check=True)


if __name__ == "__main__":
    main()
