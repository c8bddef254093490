# Re-translation of corpora, and translation of dev and test sets.


def get_decode_settings(pair):
    return {"decode": dump_settings(get_settings(pair).decode, include={"beam", "length_penalty"})}


def get_huggingface_settings(pair, name):
    options = get_model_info(pair, name).huggingface
    return {} if options is None else {"huggingface": options}


def get_model_or_command_files(pair, name):
    command = get_model_info(pair, name).command
    return get_command_files(pair, name, command) if command else get_model(pair, name)


def get_translator_settings(pair, name, search_settings):
    """A command has no search, so it runs again only if the command itself changes."""
    if command := get_model_info(pair, name).command:
        return {"command": command.command}
    return get_huggingface_settings(pair, name) | search_settings


def get_translator_labels(pair, name, input_name):
    command = get_model_info(pair, name).command
    return get_command_labels(command, input_name) if command else {}


def get_translator(pair, corpus):
    return get_model_or_command_files(pair, get_catalog(pair).translated_corpora[corpus])


def get_untranslated_corpus(pair, corpus):
    name = {"B": "text@back_translate", "F": "text@forward_translate"}.get(corpus, "R")
    return get_output(rules.mix, "corpus", pair, corpus=name)


def get_retranslation_settings(pair, corpus):
    search = dump_settings(get_settings(pair).distill, include={"beam", "n_best", "length_penalty"})
    name = get_catalog(pair).translated_corpora[corpus]
    if corpus == "A":
        return get_translator_settings(pair, name, {"distill": search})
    # Only A has references to select a hypothesis by.
    settings = get_translator_settings(pair, name, {"distill": search | {"n_best": 1}})
    return settings | {"corpus": corpus.partition("@")[0]}


def get_shard_corpus(w):
    """`shard` is `<i>-of-<n>` for A, and `<corpus>.<i>-of-<n>` for the other corpora."""
    return w.shard.rpartition(".")[0] or "A"


def get_shard_labels(w):
    number, count = map(int, w.shard.rpartition(".")[2].split("-of-"))
    corpus = get_shard_corpus(w)
    name = get_catalog(w.pair).translated_corpora[corpus]
    labels = get_translator_labels(w.pair, name, f"the input of {corpus}")
    return labels | {"shard": (number - 1, count), "merge": f"merge.{corpus}"}


def get_shards(w):
    corpus_job_name = get_untranslated_corpus(w.pair, w.corpus).sources[""].job_name
    corpus_job = RUN.load_graph(w.pair).pair_jobs.jobs[corpus_job_name]
    count = count_translation_shards(get_settings(w.pair).distill, corpus_job)
    prefix = "" if w.corpus == "A" else f"{w.corpus}."
    shards = (f"{prefix}{index + 1}-of-{count}" for index in range(count))
    return numbered(
        "shard", (get_output(rules.retranslate, "chunks", w.pair, shard=s) for s in shards)
    )


def get_set_to_translate(w):
    model = get_model_info(w.pair, w.model)
    if w.dataset == "dev":
        return get_pair_set(w.pair, "dev")
    return get_set(w.pair, model.test_sets[w.dataset.removeprefix("test.")])


def get_drafts_to_edit(w):
    if get_model_info(w.pair, w.model).kind != "post-editor":
        return []
    return get_output(rules.drafts_set, "drafts", w.pair, dataset=f"{w.model}@{w.dataset}")
