import os
import re
import sys

import pytest
from project import Project

from nmtflow.evaluation.comet import compute_comet_score
from nmtflow.utils.errors import UserError

# It fills its cache only when it is online.
FAKE_COMET = f"""#!{sys.executable}
import json, os, pathlib, sys
cache, options = pathlib.Path(__file__).with_name("cache"), dict(zip(sys.argv, sys.argv[1:]))
if "--model=absent" in sys.argv:
    sys.exit("Model 'absent' not supported by COMET.")
if not os.environ.get("HF_HUB_OFFLINE"):
    cache.open("a").write("download ")
cache.read_text()
pairs = zip(open(options["--translations"]), open(options["--references"]))
json.dump({{"x": [{{"COMET": float(a == b)}} for a, b in pairs]}}, open(options["--to_json"], "w"))
"""


@pytest.fixture
def comet_cache(tmp_path, monkeypatch):
    (tmp_path / "comet-score").write_text(FAKE_COMET)
    (tmp_path / "comet-score").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    return tmp_path / "cache"


def test_comet_uses_its_cache_and_skips_blank_references(comet_cache):
    for _ in range(2):
        assert compute_comet_score("wmt22", ["s", "t"], ["a", "b"], [["a", "b"], [" ", "c"]]) == 75
    assert comet_cache.read_text() == "download "
    with pytest.raises(UserError, match="'absent' not supported"):
        compute_comet_score("absent", ["s"], ["a"], [["a"]])


@pytest.mark.slow
def test_a_local_rule_downloads_each_model_for_the_jobs_that_load_it(tmp_path, comet_cache):
    sections = {"evaluation": {"comet": "wmt22"}, "text": {"recogniser": "dslim/bert-base-NER"}}
    project = Project(tmp_path).create_files(**sections)
    inputs_by_rule = dict(
        re.findall(r"rule (\w+):\n +input: (.*)", project.run_snakemake("-n").stdout)
    )
    comet_rules, tagger_rules = (
        {rule for rule, inputs in inputs_by_rule.items() if f"/{model_type}/cached" in inputs}
        for model_type in ("comet", "recogniser")
    )
    assert comet_rules == {"evaluate"}
    assert {
        "encode",
        "train",
        "retranslate",
        "evaluate",
    } <= tagger_rules and "clean" not in tagger_rules
    markers = [
        f"results/en-de/stages/download_model/{name}/cached" for name in ("comet", "recogniser")
    ]
    terminal = project.run_snakemake(*markers).stderr
    assert terminal.count("localrule download_model") == 2 and comet_cache.exists()
