# The prepare chain. A wildcard `corpus` ends in `@adopt.<model>` for that model's tokenizers.


def split_corpus_label(label):
    """Return the corpus, its reference corpus, and the adopted model or ""."""
    corpus, _, adopted_model = label.partition("@adopt.")
    return corpus, corpus if corpus.startswith("R@") else "R", adopted_model


def get_tokenizers(w):
    corpus, reference, adopted_model = split_corpus_label(w.corpus)
    if adopted_model:
        return by_role({"model": get_model(w.pair, adopted_model)})
    if corpus == reference:
        return []
    return by_role({"languages": get_output(rules.tokenize, "languages", w.pair, corpus=reference)})


def get_tokenize_settings(w):
    corpus, reference, adopted_model = split_corpus_label(w.corpus)
    languages, text = get_data(w.pair).get_text_settings(reference)
    settings = describe_languages(w.pair, languages)
    if corpus == reference and not adopted_model:
        settings["text"] = dump_settings(text, include={"source", "target"})
    return settings


def get_alignment(pair, label, output_name):
    producer = rules.fast_align if get_settings(pair).align.aligner == "fast_align" else rules.align
    return get_output(producer, output_name, pair, corpus=label)


def get_learned_aligner(w):
    corpus, reference, _ = split_corpus_label(w.corpus)
    reference_label = reference + w.corpus.removeprefix(corpus)
    return [] if corpus == reference else get_alignment(w.pair, reference_label, "aligner")


def get_text_processor(pair, vocabulary, reference="R"):
    """Return the directory that holds a vocabulary and the rest of its text processor."""
    if vocabulary.extended_model:
        return get_output(rules.extend, "model", pair, model=vocabulary.extended_model)
    if vocabulary.adopted_model:
        return get_model(pair, vocabulary.adopted_model)
    return get_output(rules.encode, "text", pair, corpus=reference, vocabulary=vocabulary.suffix)


def get_vocabulary(w):
    return get_catalog(w.pair).vocabularies[w.vocabulary]


def get_tokens_label(w):
    return w.corpus + get_vocabulary(w).tokenizer_suffix


def is_learning_vocabulary(w):
    return bool(get_vocabulary(w).units) and w.corpus == split_corpus_label(w.corpus)[1]


def get_text_inputs(w):
    """Return the text processor, or else what it is learned from besides the corpus."""
    reference = split_corpus_label(w.corpus)[1]
    if not is_learning_vocabulary(w):
        return by_role({"text": get_text_processor(w.pair, get_vocabulary(w), reference)})
    name_lists = get_data(w.pair).get_text_settings(reference)[1].names
    inputs = {entity_type: get_file(w.pair, path) for entity_type, path in name_lists.items()}
    inputs["languages"] = get_output(rules.tokenize, "languages", w.pair, corpus=reference)
    return by_role(inputs)


def get_encode_settings(w):
    languages, text = get_data(w.pair).get_text_settings(split_corpus_label(w.corpus)[1])
    names = {"placeholder_share", "term_share", "phrase_share", "politeness"}
    settings = {"text": dump_settings(text, include=names)} | describe_languages(w.pair, languages)
    if is_learning_vocabulary(w):
        entities = {name: name in text.get_entity_types() for name in get_args(EntityType)}
        settings["text"] |= dump_settings(text, include={"recogniser"}) | {"entities": entities}
        settings["units"] = dump_settings(get_vocabulary(w).units)
    return settings


def get_excluded_sets(w):
    """A model wrote one side of A, B and F, after `dedup` had seen the other."""
    names = get_data(w.pair).held_out_sets if w.corpus in CORPUS_DIRECTORIES else []
    return get_sets("excluded", w.pair, names)
