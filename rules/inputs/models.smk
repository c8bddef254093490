# Which rule writes each model, and what it is made from.


def get_model_info(pair, name):
    if name not in get_catalog(pair).models:
        raise UserError(
            f"{pair} has no model {name}. It has {', '.join(get_catalog(pair).models)}."
        )
    return get_catalog(pair).models[name]


def get_model(pair, name):
    """Return a model's directory, from whichever rule writes it."""
    model = get_model_info(pair, name)
    if model.command:
        raise UserError(f"{pair}/{name} is a command, so it has no model directory to use.")
    if model.stage == "train" and model.kind == "ensemble":
        return get_output(rules.train, "checkpoints", pair, model=model.parent)
    return get_output(getattr(rules, model.stage), "model", pair, model=name)


def get_parent_model(w):
    return get_model(w.pair, get_model_info(w.pair, w.model).parent)


def get_training_data(w):
    return get_model_info(w.pair, w.model).training_data


def get_training_text_processor(pair, name):
    data = get_model_info(pair, name).training_data
    return get_text_processor(pair, data.vocabulary, data.reference)


def get_encoded(w, role, output_name):
    data = get_training_data(w)
    wildcards = {"corpus": data.corpora[role], "vocabulary": data.vocabulary.suffix}
    return get_output(rules.encode, output_name, w.pair, **wildcards)


def get_training_corpora(w):
    """Return each role's examples or, for a Hugging Face model, its corpus."""
    data = get_training_data(w)
    if data.is_encoded:
        return by_role({role: get_encoded(w, role, "examples") for role in data.corpora})
    return by_role(
        {
            role: get_output(rules.mix, "corpus", w.pair, corpus=name)
            for role, name in data.corpora.items()
        }
    )


def get_training_text_input(w):
    return get_training_text_processor(w.pair, w.model) if get_training_data(w).is_encoded else []


def get_training_dev_set(w):
    name = get_training_data(w).dev_set
    if get_model_info(w.pair, w.model).kind == "post-editor":
        return get_output(rules.drafts_set, "joined", w.pair, dataset=name)
    return get_set(w.pair, name) if name else []


def get_generic_exclusions(w):
    """Return a domain's dev and test sets, and the keys to find them among the generic examples."""
    if not (names := get_training_data(w).excluded_sets):
        return []
    sets = {f"excluded {index}": get_set(w.pair, name) for index, name in enumerate(names)}
    if get_training_data(w).is_encoded:
        sets["excluded by keys"] = get_encoded(w, "generic", "pair_keys")
    return by_role(sets)


def get_start_model(w):
    model = get_model_info(w.pair, w.model)
    if model.kind == "pruned":
        return get_output(rules.prune, "model", w.pair, model=w.model)
    if model.kind == "adapted" and model.settings.embeddings:
        return get_output(rules.extend, "model", w.pair, model=w.model)
    return get_parent_model(w) if model.kind == "adapted" else []


def get_initial_model(w):
    name = getattr(get_model_info(w.pair, w.model).settings, "initialize_from", None)
    return get_model(w.pair, name) if name else []


def get_start_vectors(w):
    settings = get_model_info(w.pair, w.model).settings
    has_vectors = isinstance(settings, ModelConfig) and settings.embeddings
    return get_output(rules.embed, "vectors", w.pair, model=w.model) if has_vectors else []


def get_train_settings(w):
    model = get_model_info(w.pair, w.model)
    if isinstance(model.settings, FineTuningConfig):
        further = dump_settings(model.settings, include=set(FineTuningConfig.model_fields))
        return {"further": further} | model.training_data.settings
    names = set(ModelConfig.model_fields) - {"preset", "embeddings"}
    settings = dump_settings(model.settings, include=names)
    if model.settings.embeddings:
        settings["embeddings"] = {"frozen": model.settings.embeddings.frozen}
    return {"model": settings} | model.training_data.settings


def get_vector_files(w):
    vectors = get_model_info(w.pair, w.model).settings.embeddings
    paths = {side: path for side in ("source", "target") if (path := getattr(vectors, side))}
    with get_data(w.pair).prefix_errors(f"{get_catalog(w.pair).config_paths[w.model]}.embeddings"):
        if not paths:
            raise UserError("give a file as source or target.")
    return by_role({side: get_file(w.pair, path) for side, path in paths.items()})


def get_embed_settings(w):
    model = get_model_info(w.pair, w.model).settings
    return {"width": model.embedding if model.architecture == "lstm" else model.width}


def get_domain_tokens(w):
    data = get_training_data(w)
    label = data.corpora["domain"] + data.vocabulary.tokenizer_suffix
    return get_output(rules.tokenize, "tokens", w.pair, corpus=label)


def get_existing_model(w):
    settings = get_settings(w.pair)
    return settings.teacher if w.model == "teacher" else settings.reverse


def get_adopt_settings(w):
    languages = get_data(w.pair).languages[:: 1 if w.model == "teacher" else -1]
    options = get_model_info(w.pair, w.model).huggingface
    settings = {"name": get_existing_model(w).huggingface, "huggingface": options}
    return settings | describe_languages(w.pair, languages)


def get_ngram_sources(w):
    fused = get_settings(w.pair).fused[w.model]
    if fused.arpa:
        return by_role({"arpa": get_file(w.pair, fused.arpa)})
    # Only the tokenizer counts, so a model that is trained again keeps its language model.
    has_text_processor = get_model_info(w.pair, fused.model).training_data
    text = (
        get_training_text_processor(w.pair, fused.model)
        if has_text_processor
        else get_parent_model(w)
    )
    corpus = get_output(rules.mix, "corpus", w.pair, corpus=f"text@fused.{w.model}.text")
    return by_role({"corpus": corpus, "text": text})


def get_ngram_settings(w):
    fused = get_settings(w.pair).fused[w.model]
    return {} if fused.arpa else {"order": fused.order}


def get_fusion_dev_set(w):
    has_dev_set = get_settings(w.pair).fused[w.model].dev
    return get_set(w.pair, f"fused.{w.model}.dev" if has_dev_set else get_data(w.pair).dev_set)
