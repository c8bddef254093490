from nmtflow.corpus.stored import StoredCorpus
from nmtflow.jobs.task import Task
from nmtflow.prepare.typography import respell
from nmtflow.text.vocabulary import Vocabulary


def main(task: Task) -> None:
    corpus, vocabulary = StoredCorpus(task.inputs["corpus"]), Vocabulary.load(task.inputs["text"])
    respell(corpus, vocabulary, StoredCorpus(task.out / "corpus"))
