# From the user's files to R, the reference corpus, and to the dev and test sets.


localrules:
    download,
    read,


rule download:
    """Fetch a dataset. Compute nodes may have no network."""
    output:
        files=directory("<results>/{pair}/stages/download/{dataset}/{fingerprint}/files"),
    log:
        "<results>/{pair}/stages/download/{dataset}/{fingerprint}/job.log",
    benchmark:
        "<results>/{pair}/stages/download/{dataset}/{fingerprint}/benchmark.tsv"
    conda:
        "../envs/nmtflow.yaml"
    threads: THREADS
    resources:
        **RESOURCES,
    params:
        settings=get_download_settings,
        labels={"results": RESULTS},
        request=create_request,
    script:
        "../scripts/download.py"


rule read:
    """Read a dev or test set, keeping every line."""
    input:
        files=lambda w: get_dataset_files(w.pair, w.dataset),
        references=get_reference_files,
    output:
        pairs="<results>/{pair}/stages/read/{dataset}/{fingerprint}/pairs.tsv",
        references="<results>/{pair}/stages/read/{dataset}/{fingerprint}/references.tsv",
    log:
        "<results>/{pair}/stages/read/{dataset}/{fingerprint}/job.log",
    benchmark:
        "<results>/{pair}/stages/read/{dataset}/{fingerprint}/benchmark.tsv"
    conda:
        "../envs/nmtflow.yaml"
    threads: THREADS
    resources:
        **RESOURCES,
    params:
        settings=get_read_settings,
        labels=lambda w: get_dataset_label(w.pair, w.dataset),
        request=create_request,
    script:
        "../scripts/read.py"


rule clean:
    """Read one corpus, normalize it, and filter its pairs one by one."""
    input:
        files=lambda w: get_dataset_files(w.pair, find_corpus_path(w)),
        chunks=get_shard_outputs,
    output:
        kept=directory("<results>/{pair}/stages/clean/{corpus}/{fingerprint}/kept"),
        dropped="<results>/{pair}/stages/clean/{corpus}/{fingerprint}/dropped.tsv.zst",
        counts="<results>/{pair}/stages/clean/{corpus}/{fingerprint}/counts.json",
    log:
        "<results>/{pair}/stages/clean/{corpus}/{fingerprint}/job.log",
    benchmark:
        "<results>/{pair}/stages/clean/{corpus}/{fingerprint}/benchmark.tsv"
    conda:
        "../envs/nmtflow.yaml"
    threads: THREADS
    resources:
        **RESOURCES,
    params:
        settings=get_clean_settings,
        labels=lambda w: get_dataset_label(w.pair, find_corpus_path(w)) | {"results": RESULTS},
        request=create_request,
    script:
        "../scripts/clean.py"


rule holdout:
    """Split a dev or test set off the corpora."""
    input:
        corpora=lambda w: get_kept_pairs(rules.clean, w.pair, get_data(w.pair).groups["R"]),
    output:
        pairs="<results>/{pair}/stages/holdout/{dataset}/{fingerprint}/pairs.tsv",
    log:
        "<results>/{pair}/stages/holdout/{dataset}/{fingerprint}/job.log",
    benchmark:
        "<results>/{pair}/stages/holdout/{dataset}/{fingerprint}/benchmark.tsv"
    conda:
        "../envs/nmtflow.yaml"
    threads: THREADS
    resources:
        **RESOURCES,
    params:
        settings=lambda w: {
            "set": w.dataset,
            "holdout": dump_settings(get_settings(w.pair).holdout),
        },
        request=create_request,
    script:
        "../scripts/holdout.py"


rule dedup:
    """Drop duplicates, and pairs that overlap with a dev or test set."""
    input:
        corpus=lambda w: get_output(rules.clean, "kept", w.pair, corpus=w.corpus),
        held_out=get_held_out_sets,
    output:
        kept=directory("<results>/{pair}/stages/dedup/{corpus}/{fingerprint}/kept"),
        dropped="<results>/{pair}/stages/dedup/{corpus}/{fingerprint}/dropped.tsv.zst",
        counts="<results>/{pair}/stages/dedup/{corpus}/{fingerprint}/counts.json",
    log:
        "<results>/{pair}/stages/dedup/{corpus}/{fingerprint}/job.log",
    benchmark:
        "<results>/{pair}/stages/dedup/{corpus}/{fingerprint}/benchmark.tsv"
    conda:
        "../envs/nmtflow.yaml"
    threads: THREADS
    resources:
        **RESOURCES,
    params:
        settings=get_dedup_settings,
        request=create_request,
    script:
        "../scripts/dedup.py"


rule screen:
    """Drop the pairs that are not translations, by one aligner for all of a group's corpora."""
    input:
        corpora=get_filtered_group,
        chunks=get_shard_outputs,
    output:
        result=directory("<results>/{pair}/stages/screen/{corpus}/{fingerprint}/result"),
    log:
        "<results>/{pair}/stages/screen/{corpus}/{fingerprint}/job.log",
    benchmark:
        "<results>/{pair}/stages/screen/{corpus}/{fingerprint}/benchmark.tsv"
    conda:
        "../envs/nmtflow.yaml"
    threads: THREADS
    resources:
        **RESOURCES,
    params:
        settings=get_screen_settings,
        request=create_request,
    script:
        "../scripts/screen.py"


rule mix:
    """Weight and sample a group's corpora into one, such as R."""
    input:
        corpora=get_mix_corpora,
    output:
        corpus=directory("<results>/{pair}/stages/mix/{corpus}/{fingerprint}/corpus"),
        statistics="<results>/{pair}/stages/mix/{corpus}/{fingerprint}/figures.json",
    log:
        "<results>/{pair}/stages/mix/{corpus}/{fingerprint}/job.log",
    benchmark:
        "<results>/{pair}/stages/mix/{corpus}/{fingerprint}/benchmark.tsv"
    conda:
        "../envs/nmtflow.yaml"
    threads: THREADS
    resources:
        **RESOURCES,
    params:
        settings=get_mix_settings,
        request=create_request,
    script:
        "../scripts/mix.py"


rule swap:
    """Exchange the sides of R, for the reverse model."""
    input:
        corpus=lambda w: get_corpus(w.pair, "R"),
    output:
        corpus=directory("<results>/{pair}/stages/swap/R/{fingerprint}/corpus"),
    log:
        "<results>/{pair}/stages/swap/R/{fingerprint}/job.log",
    benchmark:
        "<results>/{pair}/stages/swap/R/{fingerprint}/benchmark.tsv"
    conda:
        "../envs/nmtflow.yaml"
    threads: THREADS
    resources:
        **RESOURCES,
    params:
        request=create_request,
    script:
        "../scripts/swap.py"


rule swap_set:
    """Exchange the sides of a dev or test set, for the reverse model."""
    input:
        pairs=lambda w: by_role({"pairs.tsv": get_pair_set(w.pair, w.dataset)}),
    output:
        pairs="<results>/{pair}/stages/swap/{dataset}/{fingerprint}/pairs.tsv",
    log:
        "<results>/{pair}/stages/swap/{dataset}/{fingerprint}/job.log",
    benchmark:
        "<results>/{pair}/stages/swap/{dataset}/{fingerprint}/benchmark.tsv"
    conda:
        "../envs/nmtflow.yaml"
    threads: THREADS
    resources:
        **RESOURCES,
    params:
        request=create_request,
    script:
        "../scripts/swap_set.py"
