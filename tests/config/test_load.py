import re
import tomllib

import pytest
import yaml
from project import ROOT

from nmtflow.config.experiment import PairConfig
from nmtflow.config.load import load_experiment
from nmtflow.config.merge import parse_overrides
from nmtflow.config.reference import render_reference
from nmtflow.utils.errors import UserError

PAIR_YAML = "pairs:\n  en-de:\n    corpora: {news: data/news}\n"


def load_config_text(tmp_path, text, *assignments):
    (tmp_path / "config.yaml").write_text(text)
    return load_experiment([tmp_path / "config.yaml"], parse_overrides(assignments))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            PAIR_YAML + "teacher: {droput: 0.1}",
            "config.yaml: teacher.droput is not a setting. Did you mean teacher.dropout?",
        ),
        (PAIR_YAML + "clean: {score_filters: {a: {command: x, min_scor: 1}}}", "a.min_score?"),
        (PAIR_YAML + "clean: {score_filters: {a: {command: x}}}", "set min_score, max_score or"),
        (PAIR_YAML + "distill: {score_filters: {kept: {}}}", "cannot be called kept"),
        (PAIR_YAML + "teacher: {command: x, folder: y}", "either folder or command, not both"),
        (PAIR_YAML + "teacher: {command: ' '}", "teacher.command: the command is empty"),
        (PAIR_YAML + "students: {s: {Epochs: 2}}", "Did you mean students.s.epochs?"),
        (PAIR_YAML + "    mix: {sise: 1M}", "Did you mean pairs.en-de.mix.size?"),
        (PAIR_YAML + "reslts: x", "Did you mean results?"),
        (PAIR_YAML + f"teacher: {{seed: {10**22}}}", f"teacher.seed is {10**22}"),
        (PAIR_YAML + f"pruned: {{p: {{seed: {2**64}}}}}", f"pruned.p.seed is {2**64}"),
        (PAIR_YAML + "teacher: {dropout: 2}", "teacher.dropout is 2"),
        (PAIR_YAML + "teacher: {width: 100, heads: 8}", "width 100 must be a multiple of heads 8"),
        (PAIR_YAML + "teacher: {preset: huge}", "teacher.preset is huge"),
        (PAIR_YAML + "students: {teacher: {}}", "cannot be called teacher"),
        (PAIR_YAML + "students: {../up: {}}", "../up"),
        (PAIR_YAML + "mix: {}\nmix: {}", "line 5: mix is a duplicate key"),
        (PAIR_YAML + "\tmix: {}", "line 4"),
        (PAIR_YAML.replace("en-de", "english"), "english is not a language pair"),
        ("pairs: {en-de: {}}", "pairs.en-de.corpora is missing"),
        ("", "pairs must name"),
    ],
)
def test_error_names_the_invalid_setting(tmp_path, text, message):
    with pytest.raises(UserError) as error:
        load_config_text(tmp_path, text)
    assert message in str(error.value)


def test_pair_overrides_shared_section_and_preset(tmp_path):
    text = (
        PAIR_YAML
        + "    teacher: {dropout: 0.4}\nteacher: {preset: smoke, heads: 4}\nmix: {size: 1.5M}"
    )
    pair = load_config_text(tmp_path, text, "teacher.learning_rate=1e-3").pairs["en-de"]
    teacher = pair.teacher
    assert (teacher.dropout, teacher.heads, teacher.width, teacher.learning_rate) == (
        0.4,
        4,
        64,
        0.001,
    )
    assert pair.mix.size == 1_500_000


def test_corpus_inherits_cleaning_settings(tmp_path):
    text = "clean: {max_length: 50}\npairs: {en-de: {corpora: {a: a, b: {path: b, clean: {urls: no}}}}}"
    corpora = load_config_text(tmp_path, text).pairs["en-de"].corpora
    assert [(corpus.clean.max_length, corpus.clean.urls) for corpus in corpora.values()] == [
        (50, True),
        (50, False),
    ]


def test_paths_are_relative_to_the_config_or_to_data(tmp_path):
    def load_corpus_path(text, *assignments):
        return load_config_text(tmp_path, text, *assignments).pairs["en-de"].corpora["news"].path

    assert load_corpus_path(PAIR_YAML) == f"{tmp_path}/data/news"
    assert (
        load_corpus_path(PAIR_YAML + "data: https://example.org/raw/")
        == "https://example.org/raw/data/news"
    )
    assert (
        load_corpus_path(PAIR_YAML + "data: https://example.org", "data=/corpora")
        == "/corpora/data/news"
    )


SHIPPED_CONFIGS = [
    *ROOT.glob("config/*.yaml"),
    *ROOT.glob("benchmarks/*.yaml"),
    *ROOT.glob("benchmarks/techniques/*.yaml"),
]


@pytest.mark.parametrize("config", sorted(SHIPPED_CONFIGS), ids=lambda path: path.name)
def test_shipped_config_is_valid(config):
    assert load_experiment([config]).pairs


def test_settings_reference_is_current():
    assert (ROOT / "docs/settings.md").read_text("utf-8") == render_reference(), "run make docs"


def test_settings_reference_describes_every_section():
    page = render_reference()
    assert [name for name in PairConfig.model_fields if f"| `{name}` |" not in page] == []


def test_conda_environment_lists_all_job_dependencies():
    project_dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "dependencies"
    ]
    environment_dependencies = yaml.safe_load((ROOT / "envs/nmtflow.yaml").read_text())[
        "dependencies"
    ][-1]["pip"]
    without_extras = {re.sub(r"\[.*\]", "", name) for name in environment_dependencies}
    missing = {name.partition(">")[0] for name in set(project_dependencies) - without_extras}
    launcher_packages = {"typer", "rich", "tqdm", "snakemake", "snakemake-executor-plugin-slurm"}
    launcher_packages.add("snakemake-interface-executor-plugins")
    server_packages = {"anyio", "httptools", "python-multipart", "starlette", "uvicorn", "uvloop"}
    assert missing == {
        "torch",
        "prometheus-client",
        "pyromark",
        "python-calamine",
        "xlsxwriter",
        *launcher_packages,
        *server_packages,
    }
