"""A Hugging Face model behind Translator: its speed, and what protection gains and costs.

    python benchmarks/pretrained.py DATA [--model google-t5/t5-small] [--checks speed values]

The model must translate en-fr and en-de. Everything runs on one core, and is timed in CPU seconds.
"""

import argparse
import re
import time
from pathlib import Path
from random import Random

import torch
from lxml import etree
from sacrebleu import corpus_bleu, corpus_chrf

from nmtflow import Translator
from nmtflow.corpus.annotations import strip_annotations
from nmtflow.decoding.generation import (
    GenerationOptions,
    get_max_generation_length,
    split_into_batches,
)
from nmtflow.decoding.generator_factory import open_generator
from nmtflow.evaluation.accuracy import compute_accuracy_metrics, count_tags
from nmtflow.models.huggingface import PretrainedTokenizer, load_network
from nmtflow.text.sentence_splitting import iter_sentence_spans
from nmtflow.utils.files import read_lines


def read_sample(arguments, paths, is_relevant=lambda *row: True):
    """Return the columns of a random sample of the rows of the parallel files at `paths`."""
    rows = zip(*(read_lines(arguments.data / path) for path in paths), strict=True)
    rows = [row for row in rows if is_relevant(*row)]
    return map(list, zip(*Random(1).sample(rows, min(arguments.lines, len(rows))), strict=True))


def load_translator(arguments, pair):
    return Translator(arguments.model, pair=pair, beam=arguments.beam, device="cpu", threads=1)


def time_translation(translate, lines):
    start_time = time.process_time()
    translations = translate(lines)
    return translations, len(lines) / (time.process_time() - start_time)


def translate_by_sentence(translate_sentences, lines):
    """Translate `lines` with sentence splitting as the only text processing."""
    groups = [[line[slice(*span)] for span in iter_sentence_spans(line, "en")] for line in lines]
    translations = iter(translate_sentences([sentence for group in groups for sentence in group]))
    return [" ".join(next(translations) for _ in group) for group in groups]


def translate_unprotected(arguments, translator, lines):
    generator = open_generator(translator.pretrained_model, "cpu", "auto", 1)
    options = GenerationOptions(arguments.beam, 1, 1.0)
    return translate_by_sentence(
        lambda texts: [beam[0].text for beam in generator.generate_texts(texts, options, False)],
        lines,
    )


def format_scores(translations, references):
    bleu, chrf = (metric(translations, [references]).score for metric in (corpus_bleu, corpus_chrf))
    return f"BLEU {bleu:.1f}, chrF {chrf:.1f}"


def check_speed(arguments):
    sources, references = read_sample(arguments, ["tico19/dev.en.gz", "tico19/dev.fr.gz"])
    translator = load_translator(arguments, "en-fr")
    network = load_network(translator.pretrained_model).eval()
    tokenizer = PretrainedTokenizer(translator.pretrained_model)

    def generate_sentences(sentences):
        ids, results = list(map(tokenizer.encode_source, sentences)), {}
        for batch in split_into_batches(list(map(len, ids)), 4000 // arguments.beam):
            output_ids = network.generate(
                **tokenizer.tokenizer.pad(
                    {"input_ids": [ids[index] for index in batch]}, return_tensors="pt"
                ),
                num_beams=arguments.beam,
                forced_bos_token_id=tokenizer.forced_bos_id,
                max_new_tokens=get_max_generation_length(len(ids[batch[0]])),
            )
            texts = tokenizer.tokenizer.batch_decode(output_ids, skip_special_tokens=True)
            results |= dict(zip(batch, texts, strict=True))
        return [results[index] for index in range(len(ids))]

    for name, translate in (
        ("Translator", translator.translate),
        ("transformers.generate", lambda lines: translate_by_sentence(generate_sentences, lines)),
    ):
        translate(["This is the warm-up."])
        translations, speed = time_translation(translate, sources)
        yield name, f"{speed:.2f} lines/s, {format_scores(translations, references)}"


def check_values(arguments):
    paths = ["tico19/test-clean.en.gz", "tico19/test-clean.fr.gz"]
    sources, references = read_sample(arguments, paths, lambda line, _: re.search(r"\d", line))
    translator = load_translator(arguments, "en-fr")
    for name, translations in (
        ("protected", translator.translate(sources)),
        ("unprotected", translate_unprotected(arguments, translator, sources)),
    ):
        metrics = compute_accuracy_metrics(translations, [references], sources)
        accuracy = f"{metrics['number_accuracy']}% of {metrics['numbers']} numbers"
        yield name, f"{accuracy}, {format_scores(translations, references)}"


def check_terms(arguments):
    paths = [f"terminology/iate581.{suffix}.gz" for suffix in ("en", "de", "tsv")]
    sources, references, rows = read_sample(arguments, paths)
    cells = [[cell for cell in row.split("\t")[2:] if cell] for row in rows]
    dictionaries = [dict(zip(row[::2], row[1::2], strict=True)) for row in cells]
    translator = load_translator(arguments, "en-de")
    for name, terms in (("with terms", dictionaries), ("without", None)):
        translations = translator.translate(sources, terms=terms)
        matches = [
            term.lower() in translation.lower()
            for translation, dictionary in zip(translations, dictionaries, strict=True)
            for term in dictionary.values()
        ]
        accuracy = f"{sum(matches)} of {len(matches)} terms"
        yield name, f"{accuracy}, {format_scores(translations, references)}"


def check_tags(arguments):
    paths = ["markup/dev.en.gz", "markup/dev.fr.gz"]
    sources, references = read_sample(arguments, paths, lambda line, _: re.search(r"\w.*<g", line))
    translator = load_translator(arguments, "en-fr")
    translations = translator.translate(sources)

    def read_elements(line):
        elements = etree.fromstring(f"<root>{line}</root>").iter("g")
        return {element.get("id"): "".join(element.itertext()) for element in elements}

    spans = [
        (read_elements(translation).get(key, ""), text)
        for translation, reference in zip(translations, references, strict=True)
        for key, text in read_elements(reference).items()
    ]
    span_chrf = corpus_chrf([span for span, _ in spans], [[span for _, span in spans]]).score
    yield "tag spans", f"chrF {span_chrf:.1f} on {len(spans)}"
    for name, outputs in (
        ("protected", translations),
        ("unprotected", translate_unprotected(arguments, translator, sources)),
    ):
        intact_count = sum(
            count_tags(source) == count_tags(output)
            for source, output in zip(sources, outputs, strict=True)
        )
        texts = [list(map(strip_annotations, lines)) for lines in (outputs, references)]
        yield name, f"all tags in {intact_count} of {len(sources)} lines, {format_scores(*texts)}"


CHECKS = {"speed": check_speed, "values": check_values, "terms": check_terms, "tags": check_tags}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--beam", type=int, default=5)
    parser.add_argument("--lines", type=int, default=200, help="the size of each sample")
    parser.add_argument("--checks", nargs="+", choices=CHECKS, default=list(CHECKS))
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for check_name in arguments.checks:
        for label, result in CHECKS[check_name](arguments):
            print(f"{check_name}, {label}: {result}", flush=True)
