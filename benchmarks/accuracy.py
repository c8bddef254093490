"""Measure an en-de model's accuracy on numbers, addresses, quotes, terms, tags and politeness."""

import argparse
import re
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from random import Random

from lxml import etree
from sacrebleu import corpus_bleu, corpus_chrf
from values import match_numbers

from nmtflow import Translator
from nmtflow.corpus.annotations import TAG_PATTERN
from nmtflow.corpus.read import read_dataset
from nmtflow.text.processor import CONTINUED_TOKEN, CONTINUING_TOKEN
from nmtflow.utils.files import read_lines


def compute_bleu(hypotheses, references):
    return round(corpus_bleu(hypotheses, [references]).score, 2)


def format_percentage(flags):
    flags = list(flags)
    return f"{100 * sum(flags) / max(1, len(flags)):.1f}% of {len(flags)}"


def read_parallel_lines(prefix):
    return [list(side) for side in zip(*read_dataset(prefix, "en", "de"), strict=True)]


@contextmanager
def override_attribute(instance, name, value):
    original_value = getattr(instance, name)
    setattr(instance, name, value)
    yield
    setattr(instance, name, original_value)


def check_numbers(translator, data_directory, test_set="newstest2014"):
    sources, references = read_parallel_lines(data_directory / "news/en-de" / test_set)
    recognizer = translator.text_processor.recognizer
    for label, entity_types in (("with placeholders", recognizer.entity_types), ("without", [])):
        with override_attribute(recognizer, "entity_types", entity_types):
            hypotheses = translator.translate(sources)
        number_accuracy = format_percentage(
            is_matched
            for pair in zip(sources, hypotheses, strict=True)
            for _, is_matched in match_numbers(*pair, ("en", "de"))
        )
        yield (
            f"{test_set} {label}",
            f"numbers {number_accuracy}, BLEU {compute_bleu(hypotheses, references)}",
        )
        if entity_types:
            yield from check_delimiters(sources, hypotheses)


def check_delimiters(sources, hypotheses):
    pairs = list(zip(sources, hypotheses, strict=True))
    quoted = [
        hypothesis for source, hypothesis in pairs if len(re.findall('["“”]', source)) in (2, 4, 6)
    ]
    yield (
        "quotes paired, in German style",
        format_percentage(
            bool(re.fullmatch('([^„“"]*„[^„“"]*“)+[^„“"]*', hypothesis)) for hypothesis in quoted
        ),
    )
    bracketed = [
        hypothesis for source, hypothesis in pairs if source.count("(") == source.count(")") > 0
    ]
    yield (
        "brackets paired",
        format_percentage(
            hypothesis.count("(") == hypothesis.count(")") > 0
            and hypothesis.find("(") < hypothesis.find(")")
            for hypothesis in bracketed
        ),
    )


def check_addresses(translator, data_directory):
    rng, sources = Random(1), read_parallel_lines(data_directory / "news/en-de/newstest2014")[0]

    def generate_word():
        return "".join(rng.choices("abcdefghiklmnoprstuw", k=rng.randint(3, 9)))

    generators = [
        lambda: (
            f"https://{generate_word()}.org/{generate_word()}-{generate_word()}"
            f"?page={rng.randint(1, 99)}"
        ),
        lambda: f"www.{generate_word()}.com/{generate_word()}",
        lambda: f"{generate_word()}.{generate_word()}@{generate_word()}.net",
        lambda: f"NL{rng.randint(10**9, 10**10)}",
        lambda: f"{generate_word().upper()}-{rng.randint(100, 9999)}",
    ]
    cases = []
    for source in rng.sample(sources, 300):
        words = source.split()
        inserted_values = [rng.choice(generators)() for _ in range(rng.randint(1, 3))]
        for value in inserted_values:
            words.insert(rng.randint(0, len(words)), value)
        cases.append((" ".join(words), inserted_values))
    hypotheses = translator.translate([line for line, _ in cases])
    intact_flags = (
        len(re.findall(rf"(?<!\w){re.escape(value)}(?![\w/])", hypothesis)) == 1
        for hypothesis, (_, inserted_values) in zip(hypotheses, cases, strict=True)
        for value in inserted_values
    )
    yield "URLs, addresses and codes whole and once", format_percentage(intact_flags)


def check_terms(translator, data_directory):
    sources, references = read_parallel_lines(data_directory / "terminology/iate581")
    rows = [
        [cell for cell in row.split("\t")[2:] if cell]
        for row in read_lines(data_directory / "terminology/iate581.tsv.gz")
    ]
    term_dictionaries = [dict(zip(row[::2], row[1::2], strict=True)) for row in rows]
    for label, terms in (("with terms", term_dictionaries), ("without", None)):
        hypotheses = translator.translate(sources, terms=terms)
        term_accuracy = format_percentage(
            term.lower() in hypothesis.lower()
            for hypothesis, row in zip(hypotheses, term_dictionaries, strict=True)
            for term in row.values()
        )
        yield (
            f"terminology {label}",
            f"terms {term_accuracy}, BLEU {compute_bleu(hypotheses, references)}",
        )


def check_tags(translator, data_directory):
    sources, references = read_parallel_lines(data_directory / "markup/dev")
    hypotheses = translator.translate(sources)

    def parse_markup(line):
        return etree.fromstring(f"<root>{line}</root>")

    def has_same_tags(source, hypothesis):
        try:
            parse_markup(hypothesis)
        except etree.XMLSyntaxError:
            return False
        return sorted(match[0] for match in TAG_PATTERN.finditer(source)) == sorted(
            match[0] for match in TAG_PATTERN.finditer(hypothesis)
        )

    yield (
        "well-formed with the same tags",
        format_percentage(map(has_same_tags, sources, hypotheses)),
    )
    predicted_spans, baseline_spans, reference_spans = [], [], []
    for source, hypothesis, reference in zip(sources, hypotheses, references, strict=True):
        spans = [
            {
                element.get("id"): "".join(element.itertext())
                for element in parse_markup(line).iter("g")
            }
            for line in (source, hypothesis, reference)
        ]
        source_text = "".join(parse_markup(source).itertext())
        hypothesis_words = "".join(parse_markup(hypothesis).itertext()).split()
        for tag_id, span in spans[0].items():
            # Skip a tag around the entire line: every method positions it identically.
            if tag_id in spans[2] and span.strip() != source_text.strip():
                start = len(source_text[: source_text.find(span)].split())
                first_index, end_index = (
                    round(position * len(hypothesis_words) / len(source_text.split()))
                    for position in (start, start + len(span.split()))
                )
                baseline_spans.append(
                    " ".join(hypothesis_words[first_index : max(end_index, first_index + 1)])
                )
                predicted_spans.append(spans[1][tag_id])
                reference_spans.append(spans[2][tag_id])
    chrf, baseline_chrf = (
        corpus_chrf(spans, [reference_spans]).score for spans in (predicted_spans, baseline_spans)
    )
    yield (
        f"chrF of {len(reference_spans)} inner spans",
        f"{chrf:.1f}, by position {baseline_chrf:.1f}",
    )


def check_politeness(translator, data_directory):
    directory = data_directory / "formality/en-de"
    sources = list(read_lines(directory / "train.en.gz"))
    phrases = {
        mode: [
            set(re.findall(r"\[F\](.*?)\[/F\]", line))
            for line in read_lines(directory / f"train.{mode}.annotated.de.gz")
        ]
        for mode in ("formal", "informal")
    }

    def contains_phrase(text, candidates):
        return any(re.search(rf"(?<!\w){re.escape(phrase)}(?!\w)", text) for phrase in candidates)

    for mode, opposite_mode in (("formal", "informal"), ("informal", "formal")):
        hypotheses = translator.translate(sources, politeness=mode)
        phrase_matches = [
            (
                contains_phrase(text, requested_phrases - opposite_phrases),
                contains_phrase(text, opposite_phrases - requested_phrases),
            )
            for text, requested_phrases, opposite_phrases in zip(
                hypotheses, phrases[mode], phrases[opposite_mode], strict=True
            )
        ]
        match_rate = format_percentage(
            has_requested and not has_opposite
            for has_requested, has_opposite in phrase_matches
            if has_requested or has_opposite
        )
        yield f"{mode} obeyed", f"{match_rate} judged, out of {len(sources)}"


def check_tuning(translator, data_directory):
    """Measure the effect of each name type and of continuation tokens on dev set BLEU."""
    sources, references = (
        side[::5] for side in read_parallel_lines(data_directory / "news/en-de/newstest2013")
    )
    recognizer = translator.text_processor.recognizer
    pattern_types = [
        entity_type
        for entity_type in recognizer.entity_types
        if entity_type not in ("person", "organization", "location")
    ]
    for name_types in ([], ["person"], ["organization"], ["location"]):
        with override_attribute(recognizer, "entity_types", pattern_types + name_types):
            yield (
                f"patterns + {name_types}",
                f"BLEU {compute_bleu(translator.translate(sources), references)}",
            )
    without_continuation = replace(
        translator.text_processor,
        trained_special_tokens=translator.text_processor.trained_special_tokens
        - {CONTINUED_TOKEN, CONTINUING_TOKEN},
    )
    for label, text_processor in (
        ("with continuation tokens", translator.text_processor),
        ("without", without_continuation),
    ):
        line_translator = translator._line_translator
        with (
            override_attribute(line_translator, "max_length", 25),
            override_attribute(line_translator, "text_processor", text_processor),
        ):
            yield (
                f"cut at 25 subwords, {label}",
                f"BLEU {compute_bleu(translator.translate(sources), references)}",
            )


CHECKS = {
    "numbers": check_numbers,
    "addresses": check_addresses,
    "terms": check_terms,
    "tags": check_tags,
    "politeness": check_politeness,
    "tuning": check_tuning,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("checks", nargs="*", help=f"by default all: {', '.join(CHECKS)}")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--beam", type=int, default=5)
    arguments = parser.parse_args()
    # threads=1, because worker processes would not see the checks' attribute overrides.
    model = Translator(arguments.model, beam=arguments.beam, threads=1)
    for name in arguments.checks or CHECKS:
        for row in CHECKS[name](model, arguments.data):
            print(*row, sep=": ", flush=True)
