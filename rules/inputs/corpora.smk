# From cleaning to the mix, and where each training corpus comes from.

from nmtflow.pipeline.sharding import STAGE_FUNCTIONS, count_translation_shards


def get_shard_outputs(w):
    return RUN.load_graph(w.pair).declare_shards(RUN.find_job(w))


def find_corpus_path(w):
    return get_data(w.pair).find_corpus(w.corpus)[1]


def get_clean_settings(w):
    group, config_path, corpus = get_data(w.pair).find_corpus(w.corpus)
    later_settings = {"duplicates", "min_alignment_score", "score_filters"}
    filters = dump_settings(corpus.clean, exclude=later_settings)
    if group.is_monolingual:
        filters["copies"] = False
    return get_reader_settings(w.pair, config_path) | {"clean": filters}


def get_held_out_sets(w):
    return get_sets("held out", w.pair, get_data(w.pair).find_corpus(w.corpus)[0].held_out_sets)


def get_dedup_settings(w):
    group, _, corpus = get_data(w.pair).find_corpus(w.corpus)
    return {"duplicates": corpus.clean.duplicates, "holdout": group.holdout_shares}


def get_group(w):
    return get_data(w.pair).groups["R" if w.corpus == "corpora" else w.corpus]


def get_kept_pairs(rule, pair, group):
    """Return the output of `clean` or `dedup` for each corpus of a group."""
    names = group.qualified_names
    return by_role({name: get_output(rule, "kept", pair, corpus=names[name]) for name in names})


def get_mix_corpora(w):
    group, label = get_group(w), "corpora" if w.corpus == "R" else w.corpus
    if group.is_monolingual:
        return get_kept_pairs(rules.dedup, w.pair, group)
    return by_role(
        {
            name: get_output(rules.screen, "result", w.pair, f"kept.{name}", corpus=label)
            for name in group.corpora
        }
    )


def get_screen_settings(w):
    corpora = get_group(w).corpora
    limits = {name: corpora[name].clean.min_alignment_score for name in sorted(corpora)}
    return {"min_alignment_score": limits}


def get_mix_settings(w):
    group = get_group(w)
    weights = {
        name: dump_settings(group.corpora[name], include={"weight", "share"})
        for name in sorted(group.corpora)
    }
    return {"corpora": weights, "mix": dump_settings(group.mix)}


def get_corpus(pair, name):
    """Return a training corpus, as the prepare chain receives it."""
    if name == "R":
        return get_output(rules.mix, "corpus", pair, corpus=name)
    if name in CORPUS_DIRECTORIES and get_settings(pair).distill.drop_worst:
        return get_output(rules.sift, "corpus", pair, corpus=name)
    if name in CORPUS_DIRECTORIES:
        return get_filtered_corpus(pair, name + DISTILL_SUFFIX)
    if name == "R@reverse":
        return get_output(rules.swap, "corpus", pair)
    if name.startswith("R@"):
        return get_output(rules.drafts, "corpus", pair, model=name.removeprefix("R@"))
    return get_output(rules.respell, "corpus", pair, model=name.removeprefix("domain@adapted."))
