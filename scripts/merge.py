from nmtflow.corpus.stored import StoredCorpus
from nmtflow.distill import automatic_pairs
from nmtflow.files import write_lines
from nmtflow.jobs.task import Task


def main(task: Task) -> None:
    name = task.settings.get("corpus", "A")
    reference, automatic = StoredCorpus(task.inputs["corpus"]), StoredCorpus(task.out / "corpus")
    pairs = automatic_pairs(reference, task.scratch)
    if name == "B":
        pairs = ((translation, text) for text, translation in pairs)
    automatic.write(pairs, reference.repeats())
    for side, code in enumerate(task.languages):
        write_lines(
            task.out / "text" / f"{name}.{code}", (pair[side] for pair in automatic.pairs())
        )
    write_lines(task.out / "text" / f"{name}.repeats", map(str, automatic.repeats()))
