from nmtflow.corpus.download import fetch
from nmtflow.jobs.task import Task


def main(task: Task) -> None:
    fetch(task.settings["path"], task.settings.get("checksum"), *task.languages, task.out / "files")
