from nmtflow.pipeline.execution import run_cached

# On several GPUs, each further process imports this file again.
if __name__ == "__main__":
    run_cached(snakemake, "nmtflow.pipeline.stages.train:train_model")
