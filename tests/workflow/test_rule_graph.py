"""What the techniques' settings list_jobs, and what they refuse. Nothing is run."""

import pytest
from project import TINY, Project, write_corpus

from nmtflow.cli.launcher import load_rules
from nmtflow.config.load import load_experiment
from nmtflow.config.merge import merge_configs
from nmtflow.utils.errors import UserError

DOMAIN = {"corpora": {"memory": "data/second"}}
FINE_TUNED = {"teacher": {"huggingface": "some/model"}, "adapted": {"a": {}}}


@pytest.fixture(scope="module")
def list_jobs(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("plans")).create_files()
    base = project.read_config()
    write_corpus(project.directory / "data/edits", [("a", "b")], ("src", "mt"))
    (project.directory / "data/both.tmx").touch()

    def evaluate_rules(**sections):
        project.write_config(merge_configs(base, sections))
        run = load_rules(load_experiment([project.directory / "config.yaml"]))
        return run.load_graph("en-de").pair_jobs.jobs

    return evaluate_rules


def describe_jobs(jobs):
    return {name: (job.settings, job.inputs, job.files) for name, job in jobs.items()}


@pytest.mark.parametrize(
    "sections",
    [
        {"pruned": {"slim": {}}},
        {"quantized": {"small": "student"}},
        {"adapted": {"domain": DOMAIN | {"test": {"own": "data/dev"}}}},
        {"ensembles": {"duo": ["teacher", "student"]}},
        {"fused": {"fluent": {"text": {"text": "data/second.de"}}}},
        {"post_editors": {"editor": TINY | {"drafts_by": "student"}}},
        {"back_translate": {"text": "data/second.de"}, "teacher": {"data": "R"}},
    ],
    ids=lambda sections: next(iter(sections)),
)
def test_adding_a_model_changes_no_other_job(list_jobs, sections):
    before, after = describe_jobs(list_jobs()), describe_jobs(list_jobs(**sections))
    del before["report.html"]
    assert {name: after[name] for name in before} == before
    assert len(after) > len(before) + 1


def test_student_reads_the_model_that_initializes_it(list_jobs):
    jobs = list_jobs(pruned={"slim": {}}, students={"student": {"initialize_from": "slim"}})
    assert jobs["train.student"].inputs["initial"].job_name == "train.slim"
    assert "initial" not in list_jobs()["train.student"].inputs


def test_more_source_text_and_dropping_translate_nothing_again(list_jobs):
    after = list_jobs(forward_translate={"text": "data/second"}, distill={"drop_worst": 0.1})
    assert describe_jobs(after)["merge.A"] == describe_jobs(list_jobs())["merge.A"]
    assert after["tokenize.F"].inputs["corpus"].job_name == "sift.F"
    assert {"A", "F"} <= after["train.student"].inputs.keys()


def test_generated_corpora_are_filtered_against_dev_and_test(list_jobs):
    jobs = list_jobs(
        forward_translate={"text": "data/second"}, back_translate={"text": "data/second.de"}
    )
    for corpus in "ABF":
        inputs = jobs[f"encode.{corpus}.inline-subwords-1000"].inputs
        assert [inputs[f"excluded {index}"].job_name for index in (0, 1)] == [
            "read.dev",
            "read.test.news",
        ]


def test_every_job_follows_those_that_it_needs(list_jobs):
    jobs = list_jobs(
        back_translate={"text": "data/second.de"},
        adapted={"domain": DOMAIN | {"model": "slim"}},
        pruned={"slim": {}, "slimmer": {"model": "domain", "share": 0.8}},
        distill={"teacher": "domain"},
    )
    order = list(jobs)
    assert all(
        order.index(need) < order.index(name) for name in jobs for need in jobs[name].upstream_jobs
    )
    assert jobs["merge.A"].inputs["teacher"].job_name == "train.domain"
    assert {"R", "B"} <= jobs["train.slim"].inputs.keys()
    assert jobs["train.reverse"].settings["model"] == jobs["train.teacher"].settings["model"]


def test_hugging_face_teacher_is_not_trained_and_is_still_scored(list_jobs):
    jobs = list_jobs(teacher={"huggingface": "some/model"})
    assert "train.teacher" not in jobs
    assert jobs["evaluate.teacher@news"].inputs["given"].job_name == "translate.teacher@test.news"


def test_score_filters_apply_to_parallel_corpora_that_keep_them(list_jobs):
    jobs = list_jobs(
        clean={"score_filters": {"labse": {"command": "score", "min_score": 1}}},
        pairs={"en-de": {"corpora": {"first": {"clean": {"score_filters": {"labse": None}}}}}},
        adapted={"legal": DOMAIN},
        back_translate={"text": "data/second.de"},
        teacher={"data": "R+B"},
        reverse={"command": "translate"},
    )
    filtered = [name for name, job in jobs.items() if job.stage == "threshold"]
    assert sorted(filtered) == ["threshold.memory@adapted.legal", "threshold.second"]
    directory = jobs["clean.first"].files["file 0"].path.parents[1]
    assert jobs["score.labse@second"].labels["working_directory"] == str(directory)
    assert "score_filters" not in jobs["clean.second"].settings["clean"]
    assert jobs["merge.B"].settings == {"pair": "en-de", "command": "translate", "corpus": "B"}


def test_fine_tuned_hugging_face_model_is_adapted_again_from_plain_corpora(list_jobs):
    domain = DOMAIN | {"model": "a", "generic": 0.5, "test": {"own": "data/dev"}, "epochs": 6}
    job = list_jobs(**merge_configs(FINE_TUNED, {"adapted": {"b": domain}}))["train.b"]
    assert {role: output.job_name for role, output in job.inputs.items()} == {
        "start": "train.a",
        "domain": "mix.domain@adapted.b",
        "generic": "mix.R",
        "excluded 0": "read.adapted.b.test.own",
    }
    assert job.settings["further"]["epochs"] == 6


def test_adaptation_without_corpora_uses_the_reference_corpus(list_jobs):
    job = list_jobs(adapted={"a": {"model": "student"}})["train.a"]
    assert job.inputs["domain"].job_name == "encode.R.inline-subwords-1000"
    assert (job.inputs["dev"].job_name, job.settings["generic"]) == ("read.dev", 0)


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"pruned": {"slim": {"model": "studnet"}}}, "pruned.slim.model: studnet is not one of"),
        ({"pruned": {"student": {}}}, "cannot be called student"),
        ({"pruned": {"a": {}}, "students": {"teacher-pruned40": TINY}}, "generates a model named 'teacher-pruned40'"),
        ({"distill": {"teacher": "student"}}, "student needs student"),
        ({"ensembles": {"duo": ["teacher", "teacher"]}}, "names teacher twice"),
        ({"ensembles": {"duo": ["teacher", "student"]}, "students": {"student": {"architecture": "lstm"}}}, "student has case feature and teacher has inline"),
        ({"ensembles": {"duo": ["teacher", "student"]}, "adapted": {"a": DOMAIN | {"model": "duo"}}}, "Name a single model"),
        ({"adapted": {"a": DOMAIN | {"test": {"news": "data/dev"}}}}, "two different test sets are called news"),
        ({"adapted": {"a": DOMAIN | {"embeddings": {"source": "data/dev.en"}}}}, "vocabulary: words"),
        ({"adapted": {"a": {"lora_rank": 8}}}, "lora_rank: it requires a Hugging Face model"),
        ({"adapted": {"a": {"dev": "data/dev"}}}, "dev and test require corpora"),
        (FINE_TUNED | {"pruned": {"slim": {"model": "a"}}}, "a is an ensemble, a command, fused or from Hugging Face"),
        (FINE_TUNED | {"ensembles": {"duo": ["a", "student"]}}, "a is a Hugging Face model"),
        ({"adapted": {"a": DOMAIN | {"epocs": 2}}}, "Did you mean adapted.a.epochs?"),
        ({"fused": {"f": {"arpa": "data/dev.de"}}, "ensembles": {"e": ["teacher", "f"]}}, "Fuse the whole ensemble"),
        ({"students": {"student": {"initialize_from": "teacher", "width": 128}}}, "students.student.initialize_from: teacher has width"),
        ({"students": {"student": {"initialize_from": "teacher", "case": "kept"}}}, "teacher has another vocabulary"),
        (FINE_TUNED | {"students": {"student": {"initialize_from": "a"}}}, "from Hugging Face"),
        ({"students": {"student": {"data": "R+B"}}}, "needs target-language text"),
        ({"back_translate": {"text": "data/both.tmx"}}, "plain text in one language"),
        ({"teacher": {"command": "cat"}, "ensembles": {"e": ["teacher", "student"]}}, "en-de/teacher is a command"),
        ({"teacher": {"command": "cat", "files": ["prompt.txt"]}}, "prompt.txt"),
        ({"teacher": {"folder": "data"}}, "has no model.json"),
        ({"teacher": {"embeddings": {"frozen": True}}}, "source or target"),
        ({"post_editors": {"e": {"train": "data/edits"}}}, "either drafts_by, or train, dev and test"),
        ({"post_editors": {"e": {"train": "data/edits", "dev": "data/edits", "test": {"t": "data/edits"}}}}, "edits.pe is missing"),
    ],
)  # fmt: skip
def test_what_cannot_work_is_refused_before_anything_runs(list_jobs, sections, message):
    with pytest.raises(UserError) as error:
        list_jobs(**sections)
    assert message in str(error.value)
