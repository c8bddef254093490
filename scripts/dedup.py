from nmtflow.corpus.dedup import held_out_keys, overlapping, repeated, set_aside
from nmtflow.corpus.sieve import Kept, drop, summary
from nmtflow.corpus.stored import read_pairs
from nmtflow.jobs.task import Task


def main(task: Task) -> None:
    corpus = Kept(task.inputs.pop("corpus"))
    keys = corpus.keys()
    held_out = held_out_keys(pair for path in task.inputs.values() for pair in read_pairs(path))
    shares = task.settings["holdout"]
    faults = {
        f"set aside for {name}": set_aside(keys, name, shares[name]) for name in sorted(shares)
    }
    faults["in dev or test"] = overlapping(keys, held_out)
    faults["duplicate"] = repeated(keys, task.settings["duplicates"])
    task.report(summary(drop(corpus, faults, task.out)))
