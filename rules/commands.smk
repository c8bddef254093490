# Score filters. A corpus is named as in `clean`, or is `A@distill`, `B@distill` or `F@distill`.


rule score:
    """Score a corpus's pairs with the command of one score filter."""
    input:
        corpus=lambda w: get_unfiltered_corpus(w.pair, w.corpus),
        files=lambda w: get_command_files(w.pair, *find_score_filter(w)),
        chunks=get_shard_outputs,
    output:
        scores="<results>/{pair}/stages/score/{filter}@{corpus}/{fingerprint}/scores.txt.zst",
    log:
        "<results>/{pair}/stages/score/{filter}@{corpus}/{fingerprint}/job.log",
    benchmark:
        "<results>/{pair}/stages/score/{filter}@{corpus}/{fingerprint}/benchmark.tsv"
    wildcard_constraints:
        filter=NAME_PATTERN,
    conda:
        "../envs/nmtflow.yaml"
    threads: THREADS
    resources:
        **RESOURCES,
    params:
        settings=lambda w: {"command": find_score_filter(w)[1].command},
        labels=get_score_labels,
        request=create_request,
    script:
        "../scripts/score.py"


rule threshold:
    """Drop the pairs whose scores are outside the limits of a corpus's score filters."""
    input:
        corpus=lambda w: get_unfiltered_corpus(w.pair, w.corpus),
        scores=get_scores,
    output:
        kept=directory("<results>/{pair}/stages/threshold/{corpus}/{fingerprint}/kept"),
        dropped="<results>/{pair}/stages/threshold/{corpus}/{fingerprint}/dropped.tsv.zst",
        counts="<results>/{pair}/stages/threshold/{corpus}/{fingerprint}/counts.json",
    log:
        "<results>/{pair}/stages/threshold/{corpus}/{fingerprint}/job.log",
    benchmark:
        "<results>/{pair}/stages/threshold/{corpus}/{fingerprint}/benchmark.tsv"
    conda:
        "../envs/nmtflow.yaml"
    threads: THREADS
    resources:
        **RESOURCES,
    params:
        settings=get_threshold_settings,
        request=create_request,
    script:
        "../scripts/threshold.py"
