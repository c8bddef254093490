# The published files, and the targets that stand for them.


def get_translated_text(w, suffix):
    pair, corpus = f"{w.source}-{w.target}", w.translated
    is_configured = corpus in get_catalog(pair).translated_corpora
    if not is_configured or CORPUS_DIRECTORIES[corpus] != w.directory:
        raise UserError(f"{pair} has no corpus {w.directory}/{corpus}.")
    return get_output(rules.merge, "text", pair, f"{corpus}.{suffix}", corpus=corpus)


def get_published_translation(w):
    if w.target != get_evaluated_languages(w.pair, w.model)[1]:
        raise UserError(f"{w.pair}/{w.model} does not translate into {w.target}.")
    return get_output(rules.evaluate, "translation", w.pair, model=w.model, test=w.test)


def get_upstream_results(pair, source):
    """Return the published files that `source` was derived from. They are published first."""
    return RUN.load_graph(pair).list_upstream_results(source)


def list_results(pair):
    """Return every published file of a pair."""
    graph, settings, paths = RUN.load_graph(pair), get_settings(pair), []

    def add_outputs(rule, **wildcards):
        paths.extend(graph.add_publications(rule, {"pair": pair, **wildcards}))

    for name in graph.catalog.config_paths:
        if not graph.catalog.models[name].command:
            add_outputs(rules.publish_model, name=name)
    for wildcards in list_evaluations(pair):
        target = get_evaluated_languages(pair, wildcards["model"])[1]
        add_outputs(rules.publish_translation, target=target, **wildcards)
    for corpus in sorted(graph.catalog.translated_corpora.keys() & CORPUS_DIRECTORIES):
        wildcards = {"directory": CORPUS_DIRECTORIES[corpus], "translated": corpus}
        source, target = graph.data.languages
        add_outputs(rules.publish_corpus, source=source, target=target, **wildcards)
        if settings.distill.drop_worst:
            add_outputs(rules.publish_sifted_pairs, **wildcards)
    add_outputs(rules.publish_report)
    for name in sorted({*settings.corpora, *list_score_filtered_corpora(pair)}):
        add_outputs(rules.publish_dropped_pairs, corpus=name)
    return paths


def get_target_files(target):
    """Return an input function for the target `<pair>` or `<pair>/<model>`."""
    pair = target.partition("/")[0]
    return lambda w: [
        f"{RESULTS}/{pair}/{publication.path}"
        for publication in RUN.load_graph(pair).pair_jobs.list_publications(target)
    ]
