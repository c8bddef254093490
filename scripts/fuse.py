from nmtflow.corpus.stored import read_pairs
from nmtflow.fusion import fuse
from nmtflow.jobs.task import Task


def main(task: Task) -> None:
    inputs, dev = task.inputs, list(read_pairs(task.inputs["dev"]))
    options = task.settings["decode"] | {"device": task.device, "threads": task.threads}
    weight = task.settings["weight"]
    found = fuse(inputs["model"], inputs["ngrams"], dev, task.out / "model", weight, **options)
    tried = (f"{bleu} at {own}" for own, bleu in found["dev_bleu_by_weight"].items())
    task.report(f"weight {found['lm_weight']}; dev BLEU {', '.join(tried) or 'not measured'}")
