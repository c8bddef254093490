from nmtflow.folder import SavedModel
from nmtflow.jobs.task import Task
from nmtflow.train.pruning import prune


def main(task: Task) -> None:
    prune(SavedModel.load(task.inputs["model"]), task.settings["share"]).save(task.out / "model")
