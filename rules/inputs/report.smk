# What the report reads. Its roles are `<job name>/<entry>`.

from nmtflow.pipeline.revisions import REPORT_REVISION
from nmtflow.pipeline.rule_graph import shorten_path


def list_evaluations(pair):
    models = get_catalog(pair).models
    return [{"model": name, "test": test} for name in models for test in models[name].test_sets]


def list_reported_jobs(pair):
    """Return the jobs upstream of the scores, and those that describe R even if no model uses it."""
    outputs = [get_output(rules.evaluate, "scores", pair, **w) for w in list_evaluations(pair)]
    outputs.append(get_output(rules.tokenize, "tokens", pair, corpus="R"))
    job_names = (output.sources[""].job_name for output in outputs)
    return [
        job for job in RUN.load_graph(pair).pair_jobs.list_ancestors(job_names) if not job.shard
    ]


def get_job_statistics(w):
    entries_by_stage = {
        "threshold": ["counts.json", "dropped.tsv.zst"],
        "tokenize": ["figures.json"],
        "encode": ["figures.json", "counts.json"],
        "evaluate": ["scores.json", "translation.txt", "links.json"],
    }
    entries_by_job = {"mix.R": ["figures.json", "corpus"], "tokenize.R": ["languages.json"]}
    for name in get_settings(w.pair).corpora:
        for stage in ("clean", "dedup"):
            entries_by_job[f"{stage}.{name}"] = ["counts.json", "dropped.tsv.zst"]
    inputs = {
        f"{job.name}/{entry}": RUN.load_graph(w.pair).declare_output(job, entry)
        for job in list_reported_jobs(w.pair)
        for entry in (*entries_by_job.get(job.name, ()), *entries_by_stage.get(job.stage, ()))
    }
    dropped = get_output(rules.screen, "result", w.pair, "dropped", corpus="corpora")
    return by_role(inputs | {"screen.corpora/dropped": dropped})


def get_compared_corpora(w):
    """Return R and A, as far as the models' training has prepared them."""
    job_names, inputs = {job.name for job in list_reported_jobs(w.pair)}, {}
    for corpus in "RA":
        if f"tokenize.{corpus}" in job_names:
            inputs[f"{corpus}/corpus"] = get_corpus(w.pair, corpus)
            inputs[f"{corpus}/tokens"] = get_output(rules.tokenize, "tokens", w.pair, corpus=corpus)
        if job_names & {f"align.{corpus}", f"fast_align.{corpus}"}:
            inputs[f"{corpus}/links"] = get_alignment(w.pair, corpus, "links")
    return by_role(inputs)


def get_histories(w):
    names = [name for name, model in get_catalog(w.pair).models.items() if model.settings]
    return by_role(
        {
            f"history/{name}": get_output(rules.train, "history", w.pair, model=name)
            for name in names
        }
    )


def get_reported_test_sets(w):
    inputs = {}
    for model in get_catalog(w.pair).models.values():
        for test, name in model.test_sets.items():
            inputs.setdefault(f"test/{test}", get_set(w.pair, name))
    for test, name in get_data(w.pair).sets_with_references.items():
        inputs[f"references/{test}"] = get_output(rules.read, "references", w.pair, dataset=name)
    return by_role(inputs)


def get_reported_dev_sets(w):
    """Return the pair's dev set, and the other dev sets by model, to tell them from test sets."""
    data = get_data(w.pair)
    names = {"dev": data.dev_set}
    for name, model in get_catalog(w.pair).models.items():
        if f"fused.{name}.dev" in data.datasets:
            names[f"dev/{name}"] = f"fused.{name}.dev"
        elif model.training_data and model.stage != "adopt":
            if model.training_data.dev_set not in (None, data.dev_set):
                names[f"dev/{name}"] = model.training_data.dev_set
    return by_role({role: get_set(w.pair, name) for role, name in names.items()})


def get_report_settings(w):
    settings, catalog = get_settings(w.pair), get_catalog(w.pair)
    datasets = [*settings.corpora.values(), *settings.test.values()]
    return {
        "revision": REPORT_REVISION,
        "corpora": sorted(settings.corpora),
        "systems": [
            {"name": name, "kind": model.kind, "data": model.data_label}
            | {"tests": list(model.test_sets), "parent": catalog.get_baseline(name)}
            | {"facts": model.facts}
            for name, model in catalog.models.items()
        ],
        "note": settings.note,
        "synthetic": any(dataset.path.startswith("synthetic:") for dataset in datasets),
    }


def get_report_labels(w):
    """These are labels, so that moving a file or changing the shard count reruns nothing."""
    return {
        "settings": dump_settings(get_settings(w.pair)),
        "config_paths": get_catalog(w.pair).config_paths,
        "pair_directory": Path(shorten_path(RUN.experiment.results / w.pair)),
        "huggingface": get_model_info(w.pair, "teacher").huggingface,
        "jobs": list_reported_jobs(w.pair),
    }
