from nmtflow.corpus.clean import clean_corpus
from nmtflow.corpus.sieve import summary
from nmtflow.jobs.task import Task
from nmtflow.settings.data import Clean


def main(task: Task) -> None:
    name, settings = task.labels["dataset"], Clean(**task.settings["clean"])
    counts = clean_corpus(name, task.units(), task.languages, settings, task.out, task.threads)
    task.report(summary(counts))
