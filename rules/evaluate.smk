# Scores and the report.


rule translate:
    """Translate a dev or test set for drafts, or with a model that `evaluate` cannot run."""
    input:
        model=lambda w: get_model_or_command_files(w.pair, w.model),
        pairs=get_set_to_translate,
        drafts=get_drafts_to_edit,
    output:
        translation="<results>/{pair}/stages/translate/{model}@{dataset}/{fingerprint}/translation.txt",
    log:
        "<results>/{pair}/stages/translate/{model}@{dataset}/{fingerprint}/job.log",
    benchmark:
        "<results>/{pair}/stages/translate/{model}@{dataset}/{fingerprint}/benchmark.tsv"
    conda:
        "../envs/nmtflow.yaml"
    threads: THREADS
    resources:
        **RESOURCES,
    params:
        settings=lambda w: get_translator_settings(w.pair, w.model, get_decode_settings(w.pair)),
        labels=lambda w: get_translator_labels(w.pair, w.model, w.dataset),
        request=create_request,
    script:
        "../scripts/translate.py"


rule evaluate:
    """Translate and score one test set with one model."""
    input:
        system=get_evaluated_system,
        test=lambda w: get_set(w.pair, get_test_set(w.pair, w.model, w.test)),
        references=get_extra_references,
        baseline=get_baseline_translation,
        terms=get_terms,
    output:
        scores="<results>/{pair}/stages/evaluate/{model}@{test}/{fingerprint}/scores.json",
        translation="<results>/{pair}/stages/evaluate/{model}@{test}/{fingerprint}/translation.txt",
        links="<results>/{pair}/stages/evaluate/{model}@{test}/{fingerprint}/links.json",
    log:
        "<results>/{pair}/stages/evaluate/{model}@{test}/{fingerprint}/job.log",
    benchmark:
        "<results>/{pair}/stages/evaluate/{model}@{test}/{fingerprint}/benchmark.tsv"
    conda:
        "../envs/nmtflow.yaml"
    threads: THREADS
    resources:
        **RESOURCES,
    params:
        settings=get_evaluate_settings,
        request=create_request,
    script:
        "../scripts/evaluate.py"


rule report:
    """Write the table of scores and the HTML report."""
    input:
        statistics=get_job_statistics,
        corpora=get_compared_corpora,
        histories=get_histories,
        test_sets=get_reported_test_sets,
        dev_sets=get_reported_dev_sets,
    output:
        page="<results>/{pair}/stages/report/html/{fingerprint}/report.html",
        scores="<results>/{pair}/stages/report/html/{fingerprint}/scores.tsv",
        summary="<results>/{pair}/stages/report/html/{fingerprint}/summary.json",
        dropped=directory("<results>/{pair}/stages/report/html/{fingerprint}/dropped"),
    log:
        "<results>/{pair}/stages/report/html/{fingerprint}/job.log",
    benchmark:
        "<results>/{pair}/stages/report/html/{fingerprint}/benchmark.tsv"
    conda:
        "../envs/nmtflow.yaml"
    threads: THREADS
    resources:
        **RESOURCES,
    params:
        settings=get_report_settings,
        labels=get_report_labels,
        request=create_request,
    script:
        "../scripts/report.py"
