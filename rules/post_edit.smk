# A post-editor's data, and its threshold. The `train` rule trains it.


rule drafts:
    """Join sources and drafts into a post-editor's training corpus."""
    input:
        triples=get_training_triples,
        held_out=lambda w: get_editor_sets("held out", w, list_editor_sets(w)),
        excluded=lambda w: get_editor_sets("excluded", w, get_data(w.pair).held_out_sets),
    output:
        corpus=directory("<results>/{pair}/stages/drafts/{model}@train/{fingerprint}/corpus"),
    log:
        "<results>/{pair}/stages/drafts/{model}@train/{fingerprint}/job.log",
    benchmark:
        "<results>/{pair}/stages/drafts/{model}@train/{fingerprint}/benchmark.tsv"
    conda:
        "../envs/nmtflow.yaml"
    threads: THREADS
    resources:
        **RESOURCES,
    params:
        settings=lambda w: get_editor_settings(w.pair, w.model) | {"training": True},
        request=create_request,
    script:
        "../scripts/drafts.py"


rule drafts_set:
    """Join sources and drafts into a post-editor's dev or test set."""
    input:
        triples=get_set_triples,
    output:
        pairs="<results>/{pair}/stages/drafts/{dataset}/{fingerprint}/pairs.tsv",
        drafts="<results>/{pair}/stages/drafts/{dataset}/{fingerprint}/drafts.txt",
        joined="<results>/{pair}/stages/drafts/{dataset}/{fingerprint}/joined.tsv",
    log:
        "<results>/{pair}/stages/drafts/{dataset}/{fingerprint}/job.log",
    benchmark:
        "<results>/{pair}/stages/drafts/{dataset}/{fingerprint}/benchmark.tsv"
    conda:
        "../envs/nmtflow.yaml"
    threads: THREADS
    resources:
        **RESOURCES,
    params:
        settings=lambda w: get_editor_settings(w.pair, w.dataset),
        request=create_request,
    script:
        "../scripts/drafts_set.py"


rule gate:
    """Tune on the dev set the score above which a post-editor's edits are applied."""
    input:
        model=lambda w: get_output(rules.train, "model", w.pair, model=w.model),
        pairs=lambda w: get_set(w.pair, f"{w.model}@dev"),
        drafts=lambda w: get_output(rules.drafts_set, "drafts", w.pair, dataset=f"{w.model}@dev"),
    output:
        model=directory("<results>/{pair}/stages/gate/{model}/{fingerprint}/editor"),
    log:
        "<results>/{pair}/stages/gate/{model}/{fingerprint}/job.log",
    benchmark:
        "<results>/{pair}/stages/gate/{model}/{fingerprint}/benchmark.tsv"
    conda:
        "../envs/nmtflow.yaml"
    threads: THREADS
    resources:
        **RESOURCES,
    params:
        settings=lambda w: get_editor_settings(w.pair, w.model) | get_decode_settings(w.pair),
        request=create_request,
    script:
        "../scripts/gate.py"
