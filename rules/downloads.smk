# The Hugging Face models that jobs load by name. They are not part of any cache key.


include: "inputs/downloads.smk"


localrules:
    download_model,


rule download_model:
    """Fill the Hugging Face cache for COMET or the name tagger. Compute nodes may have no network."""
    output:
        marker=temp("<results>/{pair}/stages/download_model/{model_type,comet|recogniser}/cached"),
    log:
        "<results>/{pair}/stages/download_model/{model_type,comet|recogniser}/job.log",
    conda:
        "../envs/nmtflow.yaml"
    params:
        model=lambda w: get_hub_models(w.pair)[w.model_type],
    script:
        "../scripts/download_model.py"


if workflow.is_main_process and any(map(get_hub_models, PAIRS)):
    add_download_inputs()
