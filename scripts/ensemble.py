from nmtflow.folder import save_ensemble
from nmtflow.jobs.task import Task


def main(task: Task) -> None:
    save_ensemble(task.numbered("member"), task.out / "model")
