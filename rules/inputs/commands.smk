# The user's commands: score filters, and a teacher that is a command.

from nmtflow.pipeline.command_files import find_command_files

DISTILL_SUFFIX = "@distill"


def get_command_files(pair, config_path, command):
    with get_data(pair).prefix_errors(config_path):
        paths = find_command_files(command)
        return by_role({f"file {name}": get_file(pair, path) for name, path in paths.items()})


def get_command_labels(command, input_name):
    """These are labels, so that moving the project reruns nothing."""
    return {"working_directory": command.working_directory, "input_name": input_name}


def get_score_filters(pair, corpus):
    """Return the config path of the section that holds a corpus's filters, and the filters."""
    if corpus.endswith(DISTILL_SUFFIX):
        return "distill", get_settings(pair).distill.score_filters or {}
    group, config_path, settings = get_data(pair).find_corpus(corpus)
    filters = None if group.is_monolingual else settings.clean.score_filters
    return f"{config_path}.clean", filters or {}


def find_score_filter(w):
    """Return the filter's config path and its settings."""
    section, filters = get_score_filters(w.pair, w.corpus)
    return f"{section}.score_filters.{w.filter}", filters[w.filter]


def get_score_labels(w):
    name = w.corpus.removesuffix(DISTILL_SUFFIX)
    input_name = f"the corpus {name}" if name != w.corpus else f"the cleaned corpus {name}"
    return get_command_labels(find_score_filter(w)[1], input_name)


def get_unfiltered_corpus(pair, corpus):
    if corpus.endswith(DISTILL_SUFFIX):
        return get_output(rules.merge, "corpus", pair, corpus=corpus.removesuffix(DISTILL_SUFFIX))
    return get_output(rules.dedup, "kept", pair, corpus=corpus)


def get_filtered_corpus(pair, corpus):
    """Return a deduplicated or translated corpus after its score filters, if it has any."""
    if get_score_filters(pair, corpus)[1]:
        return get_output(rules.threshold, "kept", pair, corpus=corpus)
    return get_unfiltered_corpus(pair, corpus)


def get_filtered_group(w):
    names = get_group(w).qualified_names
    return by_role({name: get_filtered_corpus(w.pair, names[name]) for name in names})


def list_score_filtered_corpora(pair):
    jobs = list_reported_jobs(pair)
    return [job.name.partition(".")[2] for job in jobs if job.stage == "threshold"]


def get_scores(w):
    return by_role(
        {
            f"scores {name}": get_output(
                rules.score, "scores", w.pair, filter=name, corpus=w.corpus
            )
            for name in sorted(get_score_filters(w.pair, w.corpus)[1])
        }
    )


def get_threshold_settings(w):
    section, filters = get_score_filters(w.pair, w.corpus)
    limits = {name: score_filter.dump_limits() for name, score_filter in filters.items()}
    return {section.rpartition(".")[2]: {"score_filters": limits}}
