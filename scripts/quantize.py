from nmtflow.folder import SavedModel
from nmtflow.jobs.task import Task


def main(task: Task) -> None:
    SavedModel.load(task.inputs["model"]).save(task.out / "model", int8=True)
