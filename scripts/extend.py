from nmtflow.corpus.stored import read_pairs
from nmtflow.folder import SavedModel
from nmtflow.jobs.task import Task
from nmtflow.train.embeddings import extend, files_by_side


def main(task: Task) -> None:
    model = SavedModel.load(task.inputs["model"])
    wider = extend(model, files_by_side(task.inputs), read_pairs(task.inputs["tokens"]))
    wider.save(task.out / "model")
    before, after = (len(one.text.vocabulary.pieces) for one in (model, wider))
    task.report(f"the vocabulary grows from {before:,} to {after:,} words")
