# Training, and the re-translation that gives the students their data.


rule train:
    """Train a model, from scratch or from `start`. `checkpoints` is empty unless configured."""
    input:
        examples=get_training_corpora,
        text=get_training_text_input,
        dev=get_training_dev_set,
        start=get_start_model,
        initial=get_initial_model,
        vectors=get_start_vectors,
        excluded=get_generic_exclusions,
    output:
        model=directory("<results>/{pair}/stages/train/{model}/{fingerprint}/model"),
        history="<results>/{pair}/stages/train/{model}/{fingerprint}/history.json",
        checkpoints=directory("<results>/{pair}/stages/train/{model}/{fingerprint}/checkpoints"),
    log:
        "<results>/{pair}/stages/train/{model}/{fingerprint}/job.log",
    benchmark:
        "<results>/{pair}/stages/train/{model}/{fingerprint}/benchmark.tsv"
    conda:
        "../envs/nmtflow.yaml"
    threads: THREADS
    resources:
        **RESOURCES,
    params:
        settings=get_train_settings,
        labels=lambda w: {"config_path": get_catalog(w.pair).config_paths[w.model]},
        request=create_request,
    script:
        "../scripts/train.py"


rule retranslate:
    """Translate one shard of R's source, or of text in one language, in chunks."""
    input:
        teacher=lambda w: get_translator(w.pair, get_shard_corpus(w)),
        corpus=lambda w: get_untranslated_corpus(w.pair, get_shard_corpus(w)),
    output:
        chunks=temp(directory("<results>/{pair}/stages/retranslate/{shard}/{fingerprint}/chunks")),
    log:
        "<results>/{pair}/stages/retranslate/{shard}/{fingerprint}/job.log",
    benchmark:
        "<results>/{pair}/stages/retranslate/{shard}/{fingerprint}/benchmark.tsv"
    conda:
        "../envs/nmtflow.yaml"
    threads: THREADS
    resources:
        **RESOURCES,
    params:
        settings=lambda w: get_retranslation_settings(w.pair, get_shard_corpus(w)),
        labels=get_shard_labels,
        request=create_request,
    script:
        "../scripts/retranslate.py"


rule merge:
    """Join the translated chunks into a corpus, such as A. It shares its shards' cache key."""
    input:
        shards=get_shards,
        teacher=lambda w: get_translator(w.pair, w.corpus),
        corpus=lambda w: get_untranslated_corpus(w.pair, w.corpus),
    output:
        corpus=directory("<results>/{pair}/stages/merge/{corpus}/{fingerprint}/corpus"),
        text=directory("<results>/{pair}/stages/merge/{corpus}/{fingerprint}/text"),
    log:
        "<results>/{pair}/stages/merge/{corpus}/{fingerprint}/job.log",
    benchmark:
        "<results>/{pair}/stages/merge/{corpus}/{fingerprint}/benchmark.tsv"
    conda:
        "../envs/nmtflow.yaml"
    threads: THREADS
    resources:
        **RESOURCES,
    params:
        settings=lambda w: get_retranslation_settings(w.pair, w.corpus),
        request=create_request,
    script:
        "../scripts/merge.py"


rule sift:
    """Drop the translations with the lowest alignment scores."""
    input:
        corpus=lambda w: get_filtered_corpus(w.pair, w.corpus + DISTILL_SUFFIX),
        reference=lambda w: get_corpus(w.pair, "R"),
    output:
        corpus=directory("<results>/{pair}/stages/sift/{corpus}/{fingerprint}/corpus"),
        dropped="<results>/{pair}/stages/sift/{corpus}/{fingerprint}/dropped.tsv.gz",
    log:
        "<results>/{pair}/stages/sift/{corpus}/{fingerprint}/job.log",
    benchmark:
        "<results>/{pair}/stages/sift/{corpus}/{fingerprint}/benchmark.tsv"
    conda:
        "../envs/nmtflow.yaml"
    threads: THREADS
    resources:
        **RESOURCES,
    params:
        settings=lambda w: {"distill": {"drop_worst": get_settings(w.pair).distill.drop_worst}},
        request=create_request,
    script:
        "../scripts/sift.py"
