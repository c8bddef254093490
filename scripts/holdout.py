from nmtflow.corpus.dedup import split_off
from nmtflow.corpus.sieve import Kept
from nmtflow.corpus.stored import write_pairs
from nmtflow.jobs.task import Task
from nmtflow.settings.data import Holdout


def main(task: Task) -> None:
    corpora = [Kept(task.inputs[name]) for name in sorted(task.inputs)]
    pairs = split_off(corpora, task.settings["set"], Holdout(**task.settings["holdout"]))
    write_pairs(task.out / "pairs.tsv", pairs)
    task.report(f"{len(pairs):,} pairs")
