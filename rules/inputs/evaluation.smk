# What each model is scored on and compared with.


def get_test_set(pair, name, test):
    test_sets = get_model_info(pair, name).test_sets
    if test not in test_sets:
        raise UserError(f"{pair}/{name} has no test set {test}. It has {', '.join(test_sets)}.")
    return test_sets[test]


def get_evaluated_languages(pair, name):
    return get_data(pair).languages[:: -1 if get_model_info(pair, name).kind == "reverse" else 1]


def is_run_by_evaluation(model):
    is_external = model.command or model.huggingface is not None
    return model.kind not in ("baseline", "post-editor") and not is_external


def get_evaluated_system(w):
    """Return the model, or its translation if `evaluate` cannot run it."""
    model, set_name = get_model_info(w.pair, w.model), get_test_set(w.pair, w.model, w.test)
    if is_run_by_evaluation(model):
        return by_role({"model": get_model(w.pair, w.model)})
    if model.kind == "baseline":
        return by_role({"given": get_output(rules.drafts_set, "drafts", w.pair, dataset=set_name)})
    wildcards = {"model": w.model, "dataset": f"test.{w.test}"}
    return by_role({"given": get_output(rules.translate, "translation", w.pair, **wildcards)})


def get_extra_references(w):
    name = get_data(w.pair).sets_with_references.get(w.test)
    return get_output(rules.read, "references", w.pair, dataset=name) if name else []


def get_baseline_translation(w):
    name = get_catalog(w.pair).get_baseline(w.model)
    if not name or w.test not in get_model_info(w.pair, name).test_sets:
        return []
    return get_output(rules.evaluate, "translation", w.pair, model=name, test=w.test)


def get_evaluate_settings(w):
    source, target = get_evaluated_languages(w.pair, w.model)
    settings = {"pair": f"{source}-{target}", "tokenizer": select_bleu_tokenizer(target)}
    settings |= dump_settings(get_settings(w.pair).evaluation, exclude={"terms"})
    if is_run_by_evaluation(get_model_info(w.pair, w.model)):
        settings["decode"] = dump_settings(get_settings(w.pair).decode)
    return settings


def get_terms(w):
    path = get_settings(w.pair).evaluation.terms
    return get_file(w.pair, path) if path else []
