from itertools import compress

from nmtflow.align.worst import worst
from nmtflow.corpus.stored import StoredCorpus, write_pairs
from nmtflow.jobs.task import Task


def main(task: Task) -> None:
    corpus, reference = StoredCorpus(task.inputs["corpus"]), StoredCorpus(task.inputs["reference"])
    dropped = worst(corpus, reference, task.settings["distill"]["drop_worst"], task.threads)
    kept = ~dropped
    StoredCorpus(task.out / "corpus").write(compress(corpus.pairs(), kept), corpus.repeats()[kept])
    write_pairs(task.out / "dropped.tsv.gz", compress(corpus.pairs(), dropped))
    task.report(f"kept {kept.sum():,} of {len(corpus):,} pairs")
