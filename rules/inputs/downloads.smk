# Which jobs wait for `download_model`.


def get_hub_models(pair):
    """Return the names of the pair's Hugging Face models, by model type."""
    settings = get_settings(pair)
    names = {"comet": settings.evaluation.comet, "recogniser": settings.text.recogniser}
    return {model_type: name for model_type, name in names.items() if name}


def get_download_markers(w):
    """Return inputs that hold a pending job back until the models that it loads are cached."""
    # RuleGraph calls this too, before the job has a fingerprint.
    if "fingerprint" not in w.keys():
        return []
    graph, job = RUN.load_graph(w.pair), RUN.find_job(w)
    if graph.stale_paths.isdisjoint(str(job.directory / name) for name in job.outputs):
        return []
    stages = {ancestor.stage for ancestor in graph.pair_jobs.list_ancestors([job.name])}
    is_loaded = {"comet": job.stage == "evaluate", "recogniser": "encode" in stages}
    return [
        f"{RESULTS}/{w.pair}/stages/download_model/{model_type}/cached"
        for model_type in get_hub_models(w.pair)
        if is_loaded[model_type]
    ]


def add_download_inputs():
    for candidate in workflow.rules:
        is_stage = (
            "fingerprint" in candidate.wildcard_names and "request" in candidate.params.keys()
        )
        if is_stage and "hub_models" not in candidate.input.keys():
            candidate.set_input(hub_models=get_download_markers)
