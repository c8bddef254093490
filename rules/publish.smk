# Copy results to the stable paths that users and their rules read. Each output is a copy of the
# input of the same name. With update(), Snakemake leaves the previous file for the script to check.


localrules:
    publish_model,
    publish_translation,
    publish_corpus,
    publish_sifted_pairs,
    publish_dropped_pairs,
    publish_report,
    index,
    await_predecessor,


rule publish_model:
    """Publish a model's directory, with the `decode` settings as its defaults."""
    input:
        model=lambda w: get_model(w.pair, w.name),
        upstream=lambda w: get_upstream_results(w.pair, get_model(w.pair, w.name)),
    output:
        model=update(directory("<results>/{pair}/models/{name}")),
    log:
        "<results>/{pair}/stages/publish/models.{name}.log",
    conda:
        "../envs/nmtflow.yaml"
    threads: 0
    resources:
        publish_slots=1,
    params:
        decode=lambda w: get_settings(w.pair).decode,
        request=create_publish_request,
    script:
        "../scripts/publish_model.py"


rule publish_translation:
    """Publish a model's translation of a test set."""
    input:
        translation=get_published_translation,
        upstream=lambda w: get_upstream_results(w.pair, get_published_translation(w)),
    output:
        translation=update("<results>/{pair}/translations/{model}/{test}.{target}"),
    log:
        "<results>/{pair}/stages/publish/translations.{model}@{test}.{target}.log",
    conda:
        "../envs/nmtflow.yaml"
    threads: 0
    resources:
        publish_slots=1,
    params:
        request=create_publish_request,
    script:
        "../scripts/publish.py"


rule publish_corpus:
    """Publish the translated corpus A, B or F as plain text."""
    input:
        source=lambda w: get_translated_text(w, w.source),
        target=lambda w: get_translated_text(w, w.target),
        repeats=lambda w: get_translated_text(w, "repeats"),
        upstream=lambda w: get_upstream_results(
            f"{w.source}-{w.target}", get_translated_text(w, "repeats")
        ),
    output:
        source=update("<results>/{source}-{target}/{directory}/{translated}.{source}"),
        target=update("<results>/{source}-{target}/{directory}/{translated}.{target}"),
        repeats=update("<results>/{source}-{target}/{directory}/{translated}.repeats"),
    log:
        "<results>/{source}-{target}/stages/publish/{directory}.{translated}.log",
    conda:
        "../envs/nmtflow.yaml"
    threads: 0
    resources:
        publish_slots=1,
    params:
        request=create_publish_request,
    script:
        "../scripts/publish.py"


rule publish_sifted_pairs:
    """Publish the translations that `distill.drop_worst` dropped."""
    input:
        dropped=lambda w: get_output(rules.sift, "dropped", w.pair, corpus=w.translated),
        upstream=lambda w: get_upstream_results(
            w.pair, get_output(rules.sift, "dropped", w.pair, corpus=w.translated)
        ),
    output:
        dropped=update("<results>/{pair}/{directory}/{translated}.dropped.tsv.gz"),
    log:
        "<results>/{pair}/stages/publish/{directory}.{translated}.dropped.log",
    conda:
        "../envs/nmtflow.yaml"
    threads: 0
    resources:
        publish_slots=1,
    params:
        request=create_publish_request,
    script:
        "../scripts/publish.py"


rule publish_dropped_pairs:
    """Publish the pairs that cleaning dropped from a corpus, with the reasons."""
    input:
        dropped=lambda w: get_output(rules.report, "dropped", w.pair, f"{w.corpus}.tsv.gz"),
        upstream=lambda w: get_upstream_results(w.pair, get_output(rules.report, "page", w.pair)),
    output:
        dropped=update("<results>/{pair}/dropped/{corpus}.tsv.gz"),
    log:
        "<results>/{pair}/stages/publish/dropped.{corpus}.log",
    conda:
        "../envs/nmtflow.yaml"
    threads: 0
    resources:
        publish_slots=1,
    params:
        request=create_publish_request,
    script:
        "../scripts/publish.py"


rule publish_report:
    """Publish the scores and the report."""
    input:
        page=lambda w: get_output(rules.report, "page", w.pair),
        scores=lambda w: get_output(rules.report, "scores", w.pair),
        summary=lambda w: get_output(rules.report, "summary", w.pair),
        upstream=lambda w: get_upstream_results(w.pair, get_output(rules.report, "page", w.pair)),
    output:
        page=update(
            report(
                "<results>/{pair}/report.html", "../workflow/report/page.rst", category="{pair}"
            )
        ),
        scores=update(
            report(
                "<results>/{pair}/scores.tsv", "../workflow/report/scores.rst", category="{pair}"
            )
        ),
        summary=update("<results>/{pair}/summary.json"),
    log:
        "<results>/{pair}/stages/publish/report.log",
    conda:
        "../envs/nmtflow.yaml"
    threads: 0
    resources:
        publish_slots=1,
    params:
        request=create_publish_request,
    script:
        "../scripts/publish.py"


rule index:
    """List the pairs on one page. Any run that changes a pair's results also rewrites it."""
    input:
        summaries=expand("<results>/{pair}/summary.json", pair=PAIRS),
    output:
        page="<results>/index.html",
    log:
        "<results>/.index.log",
    conda:
        "../envs/nmtflow.yaml"
    script:
        "../scripts/index.py"


rule await_predecessor:
    """On a cluster, wait on the submit host for a job that an earlier run left in the queue."""
    output:
        marker=temp("<results>/{pair}/stages/{stage}/{dataset}/{fingerprint}/predecessor"),
    log:
        "<results>/{pair}/stages/{stage}/{dataset}/{fingerprint}/predecessor.log",
    conda:
        "../envs/nmtflow.yaml"
    threads: 0
    params:
        job=RUN.find_job,
        lock_path=lambda w: RUN.predecessor_locks[w.fingerprint],
    script:
        "../scripts/await_predecessor.py"
