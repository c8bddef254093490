"""Check jobs against a SLURM cluster, submit them and follow them."""
