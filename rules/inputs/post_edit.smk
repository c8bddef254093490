# A post-editor's sources, drafts and post-edits.


def get_editor(pair, name):
    return get_settings(pair).post_editors[name.partition("@")[0]]


def get_editor_settings(pair, name):
    return {"multi_source": get_editor(pair, name).multi_source}


def get_triple_files(pair, name, label):
    """`label` is `train`, `dev` or `test.<name>`."""
    editor, (section, _, test) = get_editor(pair, name), label.partition(".")
    with get_data(pair).prefix_errors(f"post_editors.{name}.{label}"):
        paths = locate_triples(Path(editor.test[test] if test else getattr(editor, section)))
    return by_role({role: get_file(pair, path) for role, path in paths.items()})


def get_training_triples(w):
    if not (drafter := get_editor(w.pair, w.model).drafts_by):
        return get_triple_files(w.pair, w.model, "train")
    drafted = get_output(rules.merge, "corpus", w.pair, corpus=f"drafts@{drafter}")
    return by_role({"corpus": get_corpus(w.pair, "R"), "drafted": drafted})


def get_editor_sets(role, w, names):
    """Return the sets that a post-editor's own files are filtered against. R is filtered already."""
    return [] if get_editor(w.pair, w.model).drafts_by else get_sets(role, w.pair, names)


def list_editor_sets(w):
    return [f"{w.model}@dev", *get_model_info(w.pair, w.model).test_sets.values()]


def get_set_triples(w):
    name, _, label = w.dataset.partition("@")
    if not (drafter := get_editor(w.pair, name).drafts_by):
        return get_triple_files(w.pair, name, label)
    drafts = get_output(rules.translate, "translation", w.pair, model=drafter, dataset=label)
    return by_role({"pairs": get_pair_set(w.pair, label), "drafts": drafts})
