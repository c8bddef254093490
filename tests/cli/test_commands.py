import json
import subprocess
import sys

import pytest
from project import NMTFLOW, run_nmtflow, write_corpus

from nmtflow.cli.launcher import load_rules
from nmtflow.cli.scaffold import ProjectOptions, write_project
from nmtflow.config.load import load_experiment
from nmtflow.corpus.synthetic import generate_synthetic_pairs
from nmtflow.utils.errors import UserError
from nmtflow.version import __version__

PAIRS = generate_synthetic_pairs("test", "en", "de")


def test_translate_writes_one_line_per_input_line(smoke):
    text = "\ufeffThe teacher buys the book today.\r\n\nThe child\u2028sees\nThe door"
    lines = run_nmtflow("translate", smoke.results / "models/teacher", text=text).stdout.split("\n")
    assert (len(lines), lines[1], lines[4]) == (5, "", "")
    assert "Lehrer" in lines[0]


def test_translate_responds_before_end_of_input(smoke):
    command = [*NMTFLOW, "translate", smoke.results / "models/teacher", "--json", "--n-best", "2"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        print(PAIRS[0][0], file=process.stdin, flush=True)
        assert len(json.loads(process.stdout.readline())) == 2


def test_tokenize_round_trips_with_any_core_count():
    text = "".join(f"{target} ￭ ⦅C⦆ {number}\n" for number in range(100) for _, target in PAIRS)
    single_core_output, two_core_output = (
        run_nmtflow("tokenize", "--lang", "de", "--case", "--cores", core_count, text=text).stdout
        for core_count in (1, 2)
    )
    assert single_core_output == two_core_output != text
    assert run_nmtflow("detokenize", "--lang", "de", text=single_core_output).stdout == text


def test_version_is_printed():
    assert run_nmtflow("--version").stdout == f"nmtflow {__version__}\n"


def test_init_writes_every_pair_and_keeps_existing_files(tmp_path):
    (tmp_path / "site.yaml").write_text("account: lab")
    run_nmtflow(
        "init", tmp_path, "--pair", "en-de", "--pair", "de-en", "--train", "synthetic:small"
    )
    experiment = load_experiment([tmp_path / "config.yaml"])
    assert (list(experiment.pairs), experiment.site.account) == (["en-de", "de-en"], "lab")
    assert "use rule * from nmtflow" in (tmp_path / "Snakefile").read_text()


def test_corpus_prints_two_columns(tmp_path):
    prefix = write_corpus(tmp_path / "a", [PAIRS[0], PAIRS[0], ("a\tb", "")])
    row = "\t".join(PAIRS[0]) + "\n"
    assert run_nmtflow("corpus", prefix, "--pair", "en-de").stdout == row * 2 + "a b\t\n"
    clean_result = run_nmtflow("corpus", prefix, "--pair", "en-de", "--clean")
    assert (clean_result.stdout, clean_result.stderr) == (
        row,
        "kept 1 of 3 pairs, empty 1, duplicate 1\n",
    )


def test_align_prints_same_links_with_saved_aligner(tmp_path):
    write_corpus(tmp_path / "a", [("the ||| book", "das ||| Buch"), ("", "x"), *PAIRS])
    files = tmp_path / "a.en", tmp_path / "a.de"
    links = run_nmtflow(
        "align", *files, "--tokenized", "--save", tmp_path / "saved"
    ).stdout.splitlines()
    assert (len(links), links[:2]) == (202, ["0-0 1-1 2-2", ""])
    assert run_nmtflow(
        "align", *files, "--tokenized", "--load", tmp_path / "saved"
    ).stdout.startswith("0-0 1-1 2-2\n\n")


def test_scores_match_sacrebleu(smoke):
    hypothesis, reference = (
        smoke.results / "translations/teacher/test.de",
        smoke.directory / "data/test.de",
    )
    command = [
        sys.executable,
        "-m",
        "sacrebleu",
        reference,
        "-i",
        hypothesis,
        "-m",
        "bleu",
        "chrf",
        "-w",
        "2",
    ]
    bleu, chrf = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    scores = dict(
        line.split("\t")
        for line in run_nmtflow("score", hypothesis, reference, "--lang", "de").stdout.splitlines()
    )
    assert (float(scores["bleu"]), float(scores["chrf"])) == (bleu["score"], chrf["score"])
    assert scores["bleu_signature"] == bleu["signature"]
    assert (
        f"teacher\ttest\t{scores['bleu']}\t{scores['chrf']}\t"
        in (smoke.results / "scores.tsv").read_text()
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run"], "config.yaml does not exist"),
        (["translate", "nowhere"], "nowhere is not a model directory"),
        (["init", "x", "--pair", "en-de", "--train", "absent"], "absent: no such file"),
        (["init", "x", "--pair", "english", "--train", "a"], "english is not a language pair"),
        (["align", "a", "b"], "a cannot be read"),
    ],
)
def test_invalid_arguments_print_error_and_write_nothing(tmp_path, arguments, message):
    result = run_nmtflow(*arguments, cwd=tmp_path, check=False, text="")
    assert result.returncode == 1
    assert message in result.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("pairs", "teacher", "student"),
    [
        (10, "tiny", "tiny-student"),
        (50_000, "small", "small-student"),
        (300_000, "base", "student"),
    ],
)
def test_init_selects_presets_by_corpus_size(tmp_path, pairs, teacher, student):
    prefix = write_corpus(tmp_path / "train", [("a", "b")] * pairs)
    messages = write_project(ProjectOptions(tmp_path, ["en-de"], [str(prefix)]))
    assert ("--teacher" in messages[-1]) == (pairs < 100_000)
    pair = load_experiment([tmp_path / "config.yaml"]).pairs["en-de"]
    assert pair.teacher.preset == f"transformer-{teacher}"
    assert (pair.distill.n_best > 1) == (teacher == "tiny")
    assert (pair.students["student"].initialize_from == "teacher") == (teacher == "tiny")
    assert pair.students["student"].preset == f"transformer-{student}"


def test_init_with_a_teacher_plans_fine_tuning_and_distillation(tmp_path):
    prefix = str(write_corpus(tmp_path / "memory", [("a", "b")] * 10))
    options = ProjectOptions(
        tmp_path, ["en-de"], [prefix], monolingual=[f"{prefix}.en"], teacher="owner/model"
    )
    assert "only 20 source lines" in write_project(options)[-1]
    jobs = (
        load_rules(load_experiment([tmp_path / "config.yaml"])).load_graph("en-de").pair_jobs.jobs
    )

    def get_input_jobs(name):
        return {role: output.job_name for role, output in jobs[name].inputs.items()}

    expected_inputs = {"start": "adopt.teacher", "domain": "mix.R", "dev": "holdout.dev"}
    assert get_input_jobs("train.fine-tuned") == expected_inputs
    settings = jobs["train.fine-tuned"].settings
    assert (settings["further"]["epochs"], settings["generic"]) == (2, 0)
    assert {get_input_jobs(f"merge.{corpus}")["teacher"] for corpus in "AF"} == {"train.fine-tuned"}
    assert get_input_jobs("train.student").keys() >= {"R", "A", "F"}
    assert "evaluate.fine-tuned@holdout" in get_input_jobs("evaluate.student@holdout").values()


def test_init_refuses_a_teacher_that_is_no_model(tmp_path):
    options = ProjectOptions(
        tmp_path / "new", ["en-de"], ["synthetic:small"], teacher=str(tmp_path)
    )
    with pytest.raises(UserError, match="neither the directory of a single model nor a name"):
        write_project(options)
    assert not options.directory.exists()


def test_help_and_planning_import_no_torch():
    code = "import sys, nmtflow.cli, nmtflow.cli.launcher; sys.exit(bool({'torch', 'numba'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
