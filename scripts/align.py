from nmtflow.align.aligner import Aligner
from nmtflow.align.links import format_links
from nmtflow.files import write_lines
from nmtflow.jobs.task import Task
from nmtflow.prepare.tokenize import read_words


def main(task: Task) -> None:
    saved = task.inputs.get("aligner")
    kind = task.settings["align"]["aligner"]
    aligner = Aligner.load(saved, task.threads) if saved else Aligner(kind, task.threads)
    links = aligner.align(read_words(task.inputs["tokens"]), learn=not saved)
    write_lines(task.out / "links.txt.zst", map(format_links, links))
    if not saved:
        aligner.save(task.out / "aligner")
