from nmtflow.corpus.stored import StoredCorpus
from nmtflow.folder import members_of
from nmtflow.jobs.task import Task
from nmtflow.lm.arpa import convert
from nmtflow.lm.estimate import estimate
from nmtflow.text.model import TextModel


def main(task: Task) -> None:
    if arpa := task.inputs.get("arpa"):
        convert(arpa, task.out / "ngrams")
        return
    corpus, folder = StoredCorpus(task.inputs["corpus"]), task.inputs["text"]
    text = TextModel.load(folder if (folder / "text.json").exists() else members_of(folder)[0])
    weighted = zip(corpus.pairs(), corpus.repeats(), strict=True)
    lines = (line for (line, _), repeats in weighted for _ in range(repeats))
    estimate(lines, text, task.settings["order"], task.out / "ngrams")
