# The rules that make or change a model without training it.


localrules:
    adopt,


rule adopt:
    """Check and store an existing model, which may need a download."""
    input:
        folder=lambda w: get_file(w.pair, path) if (path := get_existing_model(w).folder) else [],
    output:
        model=directory("<results>/{pair}/stages/adopt/{model}/{fingerprint}/model"),
    log:
        "<results>/{pair}/stages/adopt/{model}/{fingerprint}/job.log",
    benchmark:
        "<results>/{pair}/stages/adopt/{model}/{fingerprint}/benchmark.tsv"
    conda:
        "../envs/nmtflow.yaml"
    threads: THREADS
    resources:
        **RESOURCES,
    params:
        settings=get_adopt_settings,
        request=create_request,
    script:
        "../scripts/adopt.py"


rule ensemble:
    """Put several models into one directory."""
    input:
        members=lambda w: numbered(
            "member", (get_model(w.pair, name) for name in get_settings(w.pair).ensembles[w.model])
        ),
    output:
        model=directory("<results>/{pair}/stages/ensemble/{model}/{fingerprint}/model"),
    log:
        "<results>/{pair}/stages/ensemble/{model}/{fingerprint}/job.log",
    benchmark:
        "<results>/{pair}/stages/ensemble/{model}/{fingerprint}/benchmark.tsv"
    conda:
        "../envs/nmtflow.yaml"
    threads: THREADS
    resources:
        **RESOURCES,
    params:
        request=create_request,
    script:
        "../scripts/ensemble.py"


rule prune:
    """Set a model's smallest weights to zero."""
    input:
        model=get_parent_model,
    output:
        model=directory("<results>/{pair}/stages/prune/{model}/{fingerprint}/model"),
    log:
        "<results>/{pair}/stages/prune/{model}/{fingerprint}/job.log",
    benchmark:
        "<results>/{pair}/stages/prune/{model}/{fingerprint}/benchmark.tsv"
    conda:
        "../envs/nmtflow.yaml"
    threads: THREADS
    resources:
        **RESOURCES,
    params:
        settings=lambda w: {"share": get_model_info(w.pair, w.model).facts["pruned"]},
        request=create_request,
    script:
        "../scripts/prune.py"


rule quantize:
    """Store a model's weights in int8."""
    input:
        model=get_parent_model,
    output:
        model=directory("<results>/{pair}/stages/quantize/{model}/{fingerprint}/model"),
    log:
        "<results>/{pair}/stages/quantize/{model}/{fingerprint}/job.log",
    benchmark:
        "<results>/{pair}/stages/quantize/{model}/{fingerprint}/benchmark.tsv"
    conda:
        "../envs/nmtflow.yaml"
    threads: THREADS
    resources:
        **RESOURCES,
    params:
        request=create_request,
    script:
        "../scripts/quantize.py"


rule embed:
    """Select the vectors of a vocabulary's words from files of word vectors."""
    input:
        text=lambda w: get_training_text_processor(w.pair, w.model),
        vectors=get_vector_files,
    output:
        vectors="<results>/{pair}/stages/embed/{model}/{fingerprint}/vectors.safetensors",
    log:
        "<results>/{pair}/stages/embed/{model}/{fingerprint}/job.log",
    benchmark:
        "<results>/{pair}/stages/embed/{model}/{fingerprint}/benchmark.tsv"
    conda:
        "../envs/nmtflow.yaml"
    threads: THREADS
    resources:
        **RESOURCES,
    params:
        settings=get_embed_settings,
        request=create_request,
    script:
        "../scripts/embed.py"


rule extend:
    """Add a domain's words to a model's vocabulary."""
    input:
        model=get_parent_model,
        tokens=get_domain_tokens,
        vectors=get_vector_files,
    output:
        model=directory("<results>/{pair}/stages/extend/{model}/{fingerprint}/model"),
    log:
        "<results>/{pair}/stages/extend/{model}/{fingerprint}/job.log",
    benchmark:
        "<results>/{pair}/stages/extend/{model}/{fingerprint}/benchmark.tsv"
    conda:
        "../envs/nmtflow.yaml"
    threads: THREADS
    resources:
        **RESOURCES,
    params:
        request=create_request,
    script:
        "../scripts/extend.py"


rule ngrams:
    """Estimate a language model, or read one in ARPA format."""
    input:
        sources=get_ngram_sources,
    output:
        ngrams=directory("<results>/{pair}/stages/ngrams/{model}/{fingerprint}/ngrams"),
    log:
        "<results>/{pair}/stages/ngrams/{model}/{fingerprint}/job.log",
    benchmark:
        "<results>/{pair}/stages/ngrams/{model}/{fingerprint}/benchmark.tsv"
    conda:
        "../envs/nmtflow.yaml"
    threads: THREADS
    resources:
        **RESOURCES,
    params:
        settings=get_ngram_settings,
        request=create_request,
    script:
        "../scripts/ngrams.py"


rule fuse:
    """Tune the language model's weight, and store it with the translation model."""
    input:
        model=get_parent_model,
        ngrams=lambda w: get_output(rules.ngrams, "ngrams", w.pair, model=w.model),
        dev=get_fusion_dev_set,
    output:
        model=directory("<results>/{pair}/stages/fuse/{model}/{fingerprint}/model"),
    log:
        "<results>/{pair}/stages/fuse/{model}/{fingerprint}/job.log",
    benchmark:
        "<results>/{pair}/stages/fuse/{model}/{fingerprint}/benchmark.tsv"
    conda:
        "../envs/nmtflow.yaml"
    threads: THREADS
    resources:
        **RESOURCES,
    params:
        settings=lambda w: {"weight": get_settings(w.pair).fused[w.model].weight}
        | get_decode_settings(w.pair),
        request=create_request,
    script:
        "../scripts/fuse.py"
