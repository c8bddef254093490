# Partitions, the account and each rule's resources are in site.yaml, beside your config.
executor: slurm
jobs: 64
cores: 256
latency-wait: 60
# The interval of squeue calls. A job's success is seen sooner, in its status file.
seconds-between-status-checks: 20
# Lets SLURM restart a job after pre-emption or a node failure. It resumes from its checkpoint.
slurm-requeue: true
