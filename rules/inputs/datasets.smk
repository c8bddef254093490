# Dev and test sets, and the user's files.


def describe_languages(pair, languages):
    return {} if languages == get_data(pair).languages else {"languages": list(languages)}


def locate_files(pair, config_path):
    """Return the local files of a dataset, and its format."""
    dataset, languages = get_data(pair).datasets[config_path]
    if REMOTE_PATH_PATTERN.match(dataset.path):
        return [], dataset.format
    with get_data(pair).prefix_errors(config_path):
        paths = locate_dataset(Path(dataset.path), languages, RUN.load_graph(pair).can_generate)
        return paths, detect_corpus_format(paths, dataset.format)


def get_dataset_files(pair, config_path):
    if REMOTE_PATH_PATTERN.match(get_data(pair).datasets[config_path][0].path):
        return by_role({"download": get_output(rules.download, "files", pair, dataset=config_path)})
    return numbered("file", (get_file(pair, path) for path in locate_files(pair, config_path)[0]))


def get_reader_settings(pair, config_path):
    dataset, languages = get_data(pair).datasets[config_path]
    reading = dump_settings(dataset, include=set(ReaderConfig.model_fields))
    if file_format := locate_files(pair, config_path)[1]:
        reading["format"] = file_format
    return {"reading": reading} | describe_languages(pair, languages)


def get_dataset_label(pair, config_path):
    return {"dataset": f"{config_path} ({get_data(pair).datasets[config_path][0].path})"}


def get_download_settings(w):
    dataset, languages = get_data(w.pair).datasets[w.dataset]
    location = dump_settings(dataset, include={"path", "checksum"})
    return location | describe_languages(w.pair, languages)


def get_reference_files(w):
    paths = getattr(get_data(w.pair).datasets[w.dataset][0], "references", [])
    return numbered("reference", (get_file(w.pair, path) for path in paths), start=1)


def get_read_settings(w):
    corpora = get_settings(w.pair).corpora.values()
    check_language = all(corpus.clean.language for corpus in corpora)
    return get_reader_settings(w.pair, w.dataset) | {"check_language": check_language}


def get_set(pair, name):
    """Return the table of sources and references of a dev or test set."""
    if name.endswith("@reverse"):
        return get_output(rules.swap_set, "pairs", pair, dataset=name.removesuffix("@reverse"))
    if "@" in name:
        return get_output(rules.drafts_set, "pairs", pair, dataset=name)
    if name.startswith("holdout."):
        return get_output(rules.holdout, "pairs", pair, dataset=name.removeprefix("holdout."))
    return get_output(rules.read, "pairs", pair, dataset=name)


def get_sets(role, pair, names):
    return numbered(role, (get_set(pair, name) for name in names))


def get_pair_set(pair, label):
    """Return the pair's set `dev` or `test.<name>`."""
    data = get_data(pair)
    return get_set(pair, data.dev_set if label == "dev" else data.test_sets[label[len("test.") :]])
