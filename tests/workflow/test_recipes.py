import pandas as pd
import pytest
import yaml
from project import ROOT, TINY, Project, run_nmtflow

from nmtflow.cli.launcher import load_rules
from nmtflow.config.load import load_experiment

RECIPES = ROOT / "config/papers"


@pytest.mark.parametrize(
    ("recipe", "pairs", "models"),
    [("simplification", 2, 4), ("distillation", 1, 3), ("production", 32, 1)],
)
def test_recipe_plans_every_pair(recipe, pairs, models):
    experiment = load_experiment([RECIPES / f"{recipe}.yaml"])
    plans = [
        graph.pair_jobs.jobs for graph in map(load_rules(experiment).load_graph, experiment.pairs)
    ]
    assert [sum(job.stage == "train" for job in plan.values()) for plan in plans] == [
        models
    ] * pairs


@pytest.mark.slow
@pytest.mark.parametrize(
    ("recipe", "pair"),
    [("simplification", "en-de"), ("distillation", "en-fr"), ("production", "en-fr")],
)
def test_recipe_runs_scaled_down(tmp_path, recipe, pair):
    config = yaml.safe_load((RECIPES / f"{recipe}.yaml").read_text())
    pair_config = config["pairs"][pair] | {
        "corpora": {"small": "synthetic:small"},
        "evaluate": {},
        "mix": {"size": 300},
    }
    small = {"width": 16, "embedding": 16, "max_steps": TINY["max_steps"]}
    pair_config["teacher"] = pair_config.get("teacher", {}) | small
    pair_config["students"] = dict.fromkeys(config.get("students", ()), small)
    project = Project(tmp_path)
    project.write_config(
        config | {"pairs": {pair: pair_config | {"distill": {"shards": 1}}}, "results": "results"}
    )
    project.write_site()
    run_nmtflow("run", "--", "--cores", "1", cwd=tmp_path)
    scores = pd.read_csv(tmp_path / "results" / pair / "scores.tsv", sep="\t")
    assert list(scores.model) == ["teacher", *sorted(pair_config["students"])]
