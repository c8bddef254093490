from nmtflow.corpus.stored import StoredCorpus
from nmtflow.files import write_json
from nmtflow.jobs.task import Task
from nmtflow.prepare.tokenize import (
    learn_languages,
    load_languages,
    save_languages,
    tokenize_corpus,
)
from nmtflow.settings.text import Text
from nmtflow.text.model import TextModel


def main(task: Task) -> None:
    corpus = StoredCorpus(task.inputs["corpus"])
    if "model" in task.inputs:
        languages = TextModel.load(task.inputs["model"]).languages
    elif "languages" in task.inputs:
        languages = load_languages(task.inputs["languages"])
    else:
        settings = Text(**task.settings["text"])
        languages = learn_languages(corpus, task.languages, (settings.source, settings.target))
        save_languages(languages, task.out / "languages.json")
    figures = tokenize_corpus(corpus, languages, task.out / "tokens.tsv.zst", task.threads)
    write_json(task.out / "figures.json", figures)
