from nmtflow.corpus.stored import StoredCorpus, read_pairs, write_pairs
from nmtflow.jobs.task import Task


def main(task: Task) -> None:
    if folder := task.inputs.get("corpus"):
        corpus = StoredCorpus(folder)
        swapped = ((target, source) for source, target in corpus.pairs())
        StoredCorpus(task.out / "corpus").write(swapped, corpus.repeats())
    else:
        pairs = read_pairs(task.inputs["pairs.tsv"])
        write_pairs(task.out / "pairs.tsv", ((target, source) for source, target in pairs))
