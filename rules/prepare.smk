# The chain that turns a corpus into training examples. What it learns, it learns from R: for any
# other corpus, the learned outputs `languages`, `aligner` and `text` are empty.


rule respell:
    """Replace the punctuation of a domain's corpus that its model cannot write."""
    input:
        corpus=lambda w: get_output(rules.mix, "corpus", w.pair, corpus=f"domain@adapted.{w.model}"),
        text=lambda w: get_training_text_processor(w.pair, get_model_info(w.pair, w.model).parent),
    output:
        corpus=directory(
            "<results>/{pair}/stages/respell/domain@adapted.{model}/{fingerprint}/corpus"
        ),
    log:
        "<results>/{pair}/stages/respell/domain@adapted.{model}/{fingerprint}/job.log",
    benchmark:
        "<results>/{pair}/stages/respell/domain@adapted.{model}/{fingerprint}/benchmark.tsv"
    conda:
        "../envs/nmtflow.yaml"
    threads: THREADS
    resources:
        **RESOURCES,
    params:
        request=create_request,
    script:
        "../scripts/respell.py"


rule tokenize:
    """Split a corpus into words, learning compounds and casing."""
    input:
        corpus=lambda w: get_corpus(w.pair, split_corpus_label(w.corpus)[0]),
        tokenizers=get_tokenizers,
        chunks=get_shard_outputs,
    output:
        tokens="<results>/{pair}/stages/tokenize/{corpus}/{fingerprint}/tokens.tsv.zst",
        languages="<results>/{pair}/stages/tokenize/{corpus}/{fingerprint}/languages.json",
        statistics="<results>/{pair}/stages/tokenize/{corpus}/{fingerprint}/figures.json",
    log:
        "<results>/{pair}/stages/tokenize/{corpus}/{fingerprint}/job.log",
    benchmark:
        "<results>/{pair}/stages/tokenize/{corpus}/{fingerprint}/benchmark.tsv"
    conda:
        "../envs/nmtflow.yaml"
    threads: THREADS
    resources:
        **RESOURCES,
    params:
        settings=get_tokenize_settings,
        request=create_request,
    script:
        "../scripts/tokenize.py"


rule align:
    """Align the words of each pair."""
    input:
        tokens=lambda w: get_output(rules.tokenize, "tokens", w.pair, corpus=w.corpus),
        aligner=get_learned_aligner,
        chunks=get_shard_outputs,
    output:
        links="<results>/{pair}/stages/align/{corpus}/{fingerprint}/links.txt.zst",
        aligner=directory("<results>/{pair}/stages/align/{corpus}/{fingerprint}/aligner"),
    log:
        "<results>/{pair}/stages/align/{corpus}/{fingerprint}/job.log",
    benchmark:
        "<results>/{pair}/stages/align/{corpus}/{fingerprint}/benchmark.tsv"
    conda:
        "../envs/nmtflow.yaml"
    threads: THREADS
    resources:
        **RESOURCES,
    params:
        settings=lambda w: {"align": dump_settings(get_settings(w.pair).align)},
        request=create_request,
    script:
        "../scripts/align.py"


rule fast_align:
    """Align the words of each pair with SYSTRAN's build of fast_align."""
    input:
        tokens=lambda w: get_output(rules.tokenize, "tokens", w.pair, corpus=w.corpus),
        aligner=get_learned_aligner,
    output:
        links="<results>/{pair}/stages/fast_align/{corpus}/{fingerprint}/links.txt.zst",
        aligner=directory("<results>/{pair}/stages/fast_align/{corpus}/{fingerprint}/aligner"),
    log:
        "<results>/{pair}/stages/fast_align/{corpus}/{fingerprint}/job.log",
    benchmark:
        "<results>/{pair}/stages/fast_align/{corpus}/{fingerprint}/benchmark.tsv"
    conda:
        "../envs/fast_align.yaml"
    threads: THREADS
    resources:
        **RESOURCES,
    params:
        settings=lambda w: {"align": dump_settings(get_settings(w.pair).align)},
        labels={"python": sys.executable},
        request=create_request,
    script:
        "../scripts/fast_align.py"


rule encode:
    """Cross-validate entities and write token ids, learning the vocabulary."""
    input:
        corpus=lambda w: get_corpus(w.pair, w.corpus),
        tokens=lambda w: get_output(rules.tokenize, "tokens", w.pair, corpus=get_tokens_label(w)),
        links=lambda w: get_alignment(w.pair, get_tokens_label(w), "links"),
        text=get_text_inputs,
        excluded=get_excluded_sets,
        chunks=get_shard_outputs,
    output:
        examples=directory(
            "<results>/{pair}/stages/encode/{corpus}{vocabulary}/{fingerprint}/examples"
        ),
        text=directory("<results>/{pair}/stages/encode/{corpus}{vocabulary}/{fingerprint}/text"),
        pair_keys="<results>/{pair}/stages/encode/{corpus}{vocabulary}/{fingerprint}/keys.uint64",
        statistics="<results>/{pair}/stages/encode/{corpus}{vocabulary}/{fingerprint}/figures.json",
        counts="<results>/{pair}/stages/encode/{corpus}{vocabulary}/{fingerprint}/counts.json",
    log:
        "<results>/{pair}/stages/encode/{corpus}{vocabulary}/{fingerprint}/job.log",
    benchmark:
        "<results>/{pair}/stages/encode/{corpus}{vocabulary}/{fingerprint}/benchmark.tsv"
    conda:
        "../envs/nmtflow.yaml"
    threads: THREADS
    resources:
        **RESOURCES,
    params:
        settings=get_encode_settings,
        request=create_request,
    script:
        "../scripts/encode.py"


rule shard:
    """Compute some chunks of a large corpus for a rule that has the input `chunks`."""
    input:
        inputs=lambda w: RUN.load_graph(w.pair).declare_inputs(RUN.find_job(w)),
        setup=get_shard_outputs,
    output:
        chunks=temp(directory("<results>/{pair}/stages/{stage}/{shard}/{fingerprint}/chunks")),
    log:
        "<results>/{pair}/stages/{stage}/{shard}/{fingerprint}/job.log",
    benchmark:
        "<results>/{pair}/stages/{stage}/{shard}/{fingerprint}/benchmark.tsv"
    wildcard_constraints:
        stage="|".join(STAGE_FUNCTIONS),
    conda:
        "../envs/nmtflow.yaml"
    threads: THREADS
    resources:
        **RESOURCES,
    params:
        request=create_request,
    script:
        "../scripts/shard.py"
