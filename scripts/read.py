from nmtflow.corpus.formats.lines import read_beside
from nmtflow.corpus.identify import check_languages, identify
from nmtflow.corpus.stored import write_pairs
from nmtflow.files import write_lines
from nmtflow.jobs.task import Task


def main(task: Task) -> None:
    pairs = [unit[:2] for unit in task.units() if unit.problem in ("", "broken bytes")]
    if task.settings["check_language"]:
        sides = zip(*pairs[:2000], strict=True)
        votes = [identify(side, code)[1] for side, code in zip(sides, task.languages, strict=True)]
        check_languages(task.labels["dataset"], task.languages, votes)
    write_pairs(task.out / "pairs.tsv", pairs)
    if paths := task.numbered("reference"):
        name, language = task.labels["dataset"], task.languages[1]
        columns = (read_beside(path, len(pairs), name, language) for path in paths)
        write_lines(task.out / "references.tsv", map("\t".join, zip(*columns, strict=True)))
