"""Measure BLEU on a test set whose source is rewritten without a change of meaning."""

import argparse
import re
import textwrap
import time
import unicodedata
from pathlib import Path
from random import Random

from nmtflow import Translator
from nmtflow.evaluation.metrics import create_bleu_metric
from nmtflow.utils.files import read_lines

MINOR_WORDS = set("a an and as at but by for from if in of on or the to with".split())
EMOJI = ["👍", "👩‍👩‍👧", "🇨🇭", "❤️", "👋🏽", "✓", "★"]


def insert_soft_hyphens(line, rng):
    return re.sub(r"([^\W\d_]{3})(?=[^\W\d_]{3})", "\\1\u00ad", line)


def capitalize_words(line, rng, minor_words=()):
    return re.sub(
        r"(?<![\w'’])[^\W\d_]+",
        lambda match: match[0] if match[0] in minor_words else match[0][0].upper() + match[0][1:],
        line,
    )


def insert_emoji(line, rng):
    words = line.split(" ")
    words.insert(rng.randint(0, len(words)), rng.choice(EMOJI))
    return " ".join(words)


def insert_markdown(line, rng):
    matches = list(re.finditer(r"(?<!\S)[^\W\d_]{4,}(?!\S)", line))
    if not matches:
        return f"## {line}"
    match = rng.choice(matches)
    return f"## {line[: match.start()]}**{match[0]}**{line[match.end() :]}"


def wrap_line(line, rng):
    return textwrap.fill(line, 45, break_long_words=False, break_on_hyphens=False)


# Each variant has its rewriting function, and a pattern for the syntax that must be in the output.
VARIANTS = {
    "plain": (lambda line, rng: line, None),
    "soft hyphens": (insert_soft_hyphens, None),
    "no-break spaces": (lambda line, rng: line.replace(" ", "\u00a0"), None),
    "NFD": (lambda line, rng: unicodedata.normalize("NFD", line), None),
    "Title Case": (capitalize_words, None),
    "English headline case": (lambda line, rng: capitalize_words(line, rng, MINOR_WORDS), None),
    "str.title()": (lambda line, rng: line.title(), None),
    "curly apostrophes": (lambda line, rng: line.replace("'", "’"), None),
    "emoji": (insert_emoji, "|".join(EMOJI)),
    "Markdown": (insert_markdown, r"^## |\*\*"),
    "hard-wrapped": (wrap_line, r"(?=\n)"),
}


def main(model, source_path, reference_path, line_count, variant_names):
    translator = Translator(model, threads=1)
    sources, references = (
        list(read_lines(path))[:line_count] for path in (source_path, reference_path)
    )
    metric = create_bleu_metric(translator.target, [references])
    translator.translate(sources[:20])
    print("| Source | Changed lines | BLEU | Syntax intact | Lines per CPU second |")
    print("|---|---|---|---|---|")
    for name in variant_names:
        rewrite_line, syntax_pattern = VARIANTS[name]
        rng = Random(1)
        lines = [rewrite_line(line, rng) for line in sources]
        start_time = time.process_time()
        translations = translator.translate(lines)
        speed = len(lines) / (time.process_time() - start_time)
        intact_fraction = ""
        if syntax_pattern:
            intact_count = sum(
                re.findall(syntax_pattern, line) == re.findall(syntax_pattern, translation)
                for line, translation in zip(lines, translations, strict=True)
            )
            intact_fraction = f"{intact_count / len(lines):.1%}"
            translations = [
                " ".join(re.sub(syntax_pattern, "", text).split()) for text in translations
            ]
        changed_count = sum(map(str.__ne__, lines, sources))
        bleu = metric.corpus_score(translations, None).score
        print(
            f"| {name} | {changed_count} | {bleu:.1f} | {intact_fraction} | {speed:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a model directory")
    parser.add_argument("source", type=Path)
    parser.add_argument("reference", type=Path)
    parser.add_argument("--count", type=int, help="use only the first lines")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    arguments = parser.parse_args()
    main(
        arguments.model, arguments.source, arguments.reference, arguments.count, arguments.variants
    )
