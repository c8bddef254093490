import time
from pathlib import Path
from typing import Any

from nmtflow.corpus.annotations import without_features
from nmtflow.corpus.stored import Pair, read_pairs
from nmtflow.corpus.terms import read_terms
from nmtflow.evaluate.accuracy import accuracy
from nmtflow.evaluate.comet import comet_score
from nmtflow.evaluate.metrics import score
from nmtflow.evaluate.samples import sampled
from nmtflow.files import read_json, read_lines, write_json, write_lines
from nmtflow.jobs.task import Task

MOST_TIMINGS, ENOUGH_SECONDS = 3, 0.5
"""A short test set is timed several times, since one timing would be mostly chance."""


def main(task: Task) -> None:
    inputs, pairs = task.inputs, list(read_pairs(task.inputs["test"]))
    terms = read_terms(inputs["terms"], *task.languages) if "terms" in inputs else None
    if "model" in inputs:
        translations, links, about = run_model(task, pairs)
    else:
        translations, links, about = list(read_lines(inputs["given"])), {}, {}
    sources = [without_features(source) for source, _ in pairs]
    references = [[without_features(target) for _, target in pairs]]
    if "references" in inputs:
        rows = (row.split("\t") for row in read_lines(inputs["references"]))
        references += map(list, zip(*rows, strict=True))
    baseline = list(read_lines(inputs["baseline"])) if "baseline" in inputs else None
    language, tokenizer = task.languages[1], task.settings["tokenizer"]
    scores = score(translations, references, language, baseline, tokenizer)
    scores |= accuracy(translations, references, sources, terms)
    if model := task.settings.get("comet"):
        scores["comet"] = comet_score(model, sources, translations, references, task.device)
    write_lines(task.out / "translation.txt", translations)
    write_json(task.out / "links.json", links)
    write_json(task.out / "scores.json", scores | about)
    task.report(f"BLEU {scores['bleu']}, chrF {scores['chrf']}, TER {scores['ter']}")


def run_model(task: Task, pairs: list[Pair]) -> tuple[list[str], dict[int, Any], dict[str, Any]]:
    """The translations, the word links of those that the report shows, and the model's figures."""
    from nmtflow.model.hardware import tune_process
    from nmtflow.train.perplexity import perplexity
    from nmtflow.translator import Translator

    folder, sources = task.inputs["model"], [source for source, _ in pairs]
    translator = Translator(
        folder, device=task.device, threads=task.threads, **task.settings["decode"]
    )
    # The samples go first, so that compiling and starting workers are not timed.
    numbers = sampled(sources)
    aligned = list(translator.hypotheses([sources[number] for number in numbers], alignment=True))
    if task.device == "cuda":
        translator.translate(sources)  # It captures the CUDA graphs of these batch sizes.
    timings: list[float] = []
    while len(timings) < MOST_TIMINGS and sum(timings) < ENOUGH_SECONDS:
        start = time.perf_counter()
        translations = translator.translate(sources)
        timings.append(time.perf_counter() - start)
    speed = round(len(sources) / min(timings), 1)
    links = {
        number: best.alignment
        for number, (best,) in zip(numbers, aligned, strict=True)
        if best.text == translations[number]
    }
    about = {"lines_per_second": speed, "device": task.device, "threads": task.threads}
    tune_process(task.threads)
    if surprise := perplexity(folder, pairs, task.device):
        about["perplexity"] = round(surprise, 2)
    return translations, links, about | size_of(folder)


def size_of(folder: Path) -> dict[str, Any]:
    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    parameters = read_json(folder / "model.json")["parameters"]
    return {"parameters": parameters, "megabytes": round(size / 1e6, 2)}
