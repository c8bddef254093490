from nmtflow.corpus.mix import Ingredient, mix
from nmtflow.corpus.sieve import Kept
from nmtflow.corpus.stored import StoredCorpus
from nmtflow.files import write_json
from nmtflow.jobs.task import Task
from nmtflow.settings.data import Mix


def main(task: Task) -> None:
    parts = {
        name: Ingredient(Kept(task.inputs[name]), corpus["weight"], corpus.get("share"))
        for name, corpus in task.settings["corpora"].items()
    }
    figures = mix(parts, Mix(**task.settings["mix"]), StoredCorpus(task.out / "corpus"))
    write_json(task.out / "figures.json", figures)
