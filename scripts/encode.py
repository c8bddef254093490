from typing import get_args

from nmtflow.corpus.stored import StoredCorpus
from nmtflow.corpus.terms import read_names
from nmtflow.files import write_json
from nmtflow.jobs.task import Task
from nmtflow.prepare.encode import AlignedCorpus, encode_corpus, learn_text_model, with_learned
from nmtflow.prepare.tokenize import load_languages
from nmtflow.settings.model import Units
from nmtflow.settings.text import NameType, Text
from nmtflow.text.model import TextModel


def main(task: Task) -> None:
    inputs, settings = task.inputs, Text(**task.settings["text"])
    data = AlignedCorpus(StoredCorpus(inputs["corpus"]), inputs["tokens"], inputs["links"])
    if "text" in inputs:
        model = TextModel.load(inputs["text"])
    else:
        listed = [kind for kind in get_args(NameType) if kind in inputs]
        names = {kind: read_names(inputs[kind], *task.languages) for kind in listed}
        units = Units(**task.settings["units"])
        model = learn_text_model(data, load_languages(inputs["languages"]), settings, units, names)
    counts = encode_corpus(data, model, settings, task.out / "examples", task.threads)
    write_json(task.out / "figures.json", dict(sorted(counts.items())))
    if "text" not in inputs:
        with_learned(model, counts).save(task.out / "text")
