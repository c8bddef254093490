from safetensors.numpy import save_file

from nmtflow.jobs.task import Task
from nmtflow.text.model import TextModel
from nmtflow.train.embeddings import files_by_side, starting_embeddings


def main(task: Task) -> None:
    text = TextModel.load(task.inputs["text"])
    ids, vectors = starting_embeddings(text, files_by_side(task.inputs), task.settings["width"])
    save_file({"ids": ids, "vectors": vectors}, task.out / "vectors.safetensors")
    task.report(f"{len(ids):,} of {len(text.vocabulary.pieces):,} ids have a vector")
