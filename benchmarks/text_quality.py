"""Evaluate the text components against public gold data. No check needs a translation model."""

import argparse
import re
import tempfile
from collections import Counter
from itertools import groupby, islice
from pathlib import Path

import numpy as np

from nmtflow.alignment.aligner import Aligner
from nmtflow.alignment.score_filter import drop_misaligned_pairs, score_corpora
from nmtflow.config.data import CleaningConfig
from nmtflow.config.text import LanguageConfig
from nmtflow.corpus.clean import clean_corpus
from nmtflow.corpus.filtered_corpus import FilteredCorpus
from nmtflow.corpus.formats import TranslationUnit
from nmtflow.corpus.normalize import normalize_text
from nmtflow.corpus.read import read_dataset
from nmtflow.text import case, politeness
from nmtflow.text.entities.names import learn_names
from nmtflow.text.entities.recognizer import EntityRecognizer
from nmtflow.text.language import LanguageProcessor
from nmtflow.text.processor import TextProcessor, list_special_tokens
from nmtflow.text.tokenizer import Tokenizer, detokenize
from nmtflow.text.vocabulary import Vocabulary
from nmtflow.utils.files import read_lines
from nmtflow.utils.parallel import count_available_cores

LANGUAGES = "en fr de es it nl pt ar fa zh ja ko".split()
GERMAN_FILES = """multi30k/train.de.gz news/en-de/train.de.xz tatoeba/en-de/train.de.xz
    chat/train.de.xz news/en-de/newstest2013.de.gz news/en-de/newstest2014.de.gz
    post-editing/train.pe.gz markup/dev.de.gz ntrex/test.de.gz""".split()


def format_percentage(count, total):
    return f"{100 * count / max(total, 1):.1f}%"


def filter_corpora(corpora, language_codes):
    """Return each corpus's pairs that pass the filters and the pooled alignment score filter."""
    with tempfile.TemporaryDirectory() as work_directory:
        directories = [Path(work_directory, str(index)) for index in range(len(corpora))]
        for pairs, directory in zip(corpora, directories, strict=True):
            clean_corpus(
                "",
                (TranslationUnit(*pair) for pair in pairs),
                language_codes,
                CleaningConfig(),
                directory,
                count_available_cores(),
            )
        min_score = CleaningConfig().min_alignment_score
        cleaned_corpora = [FilteredCorpus(directory / "kept") for directory in directories]
        order = sorted(cleaned_corpora, key=lambda corpus: -len(corpus))
        scores = score_corpora(order, range(sum(map(len, order))), count_available_cores())
        for corpus in order:
            corpus_scores, scores = np.split(scores, [len(corpus)])
            drop_misaligned_pairs(
                corpus, corpus_scores, min_score, corpus.directory.parent / "last"
            )
        return [
            list(FilteredCorpus(directory / "last/kept").iter_pairs()) for directory in directories
        ]


def check_cleaning(data_directory):
    def read_normalized_pairs(name):
        return [
            (normalize_text(source), normalize_text(target))
            for source, target in read_dataset(data_directory / name, "en", "fr")
        ]

    tico_pairs = read_normalized_pairs("tico19/all.en-fr.tmx.gz")
    test_pairs = set(read_normalized_pairs("tico19/test-clean"))
    misaligned = set(tico_pairs) - test_pairs - set(read_normalized_pairs("tico19/dev"))
    retained = set(
        filter_corpora([tico_pairs, read_normalized_pairs("europarl/train")], ("en", "fr"))[0]
    )
    yield (
        "tico19 with Europarl",
        f"misaligned dropped {format_percentage(len(misaligned - retained), len(misaligned))}",
    )
    yield "", f"test-clean dropped {format_percentage(len(test_pairs - retained), len(test_pairs))}"
    datasets = [("ntrex/test", language_code) for language_code in LANGUAGES[1:]]
    datasets += [
        (name.format(language_code), language_code)
        for language_code in ("de", "fr")
        for name in ("multi30k/train", "tatoeba/en-{}/train")
    ]
    for name, language_code in datasets:
        pairs = list(read_dataset(data_directory / name, "en", language_code))
        (retained,) = filter_corpora([pairs], ("en", language_code))
        yield (
            f"{name} en-{language_code}",
            f"dropped {format_percentage(len(pairs) - len(retained), len(pairs))}",
        )


def check_round_trip(data_directory):
    """Learn a text processor on half of each NTREX file and count the lines that round-trip."""
    for language_code in LANGUAGES:
        lines = [
            line.removesuffix("\r")
            for line in read_lines(data_directory / f"ntrex/test.{language_code}.gz")
        ]
        language = LanguageProcessor.from_corpus(language_code, LanguageConfig(), lines[:500])
        word_counts = Counter(
            case.split_case(word)[0] for line in lines[:500] for word in language.tokenizer(line)
        )
        vocabulary = Vocabulary.build_subword_vocabulary(
            list_special_tokens([]), word_counts, word_counts, 2000
        )
        identical_count = 0
        for case_mode in ("inline", "feature", "kept"):
            text_processor = TextProcessor(
                (language, language),
                EntityRecognizer(language_code, language_code, []),
                vocabulary,
                case_mode,
            )
            for line in lines:
                ids, factors, _ = text_processor.encode_words(1, language.tokenizer(line))
                identical_count += detokenize(
                    text_processor.decode_ids(ids[:-1], factors)[0]
                ) == re.sub(" +", " ", line).strip(" ")
        yield language_code, f"{identical_count} of {3 * len(lines)} lines in three case modes"


def check_compounds(data_directory):
    """Yield the precision and recall of compound splitting.

    A word is correct only if all its split points are. The rules were developed on the even rows.
    """
    lines = (line for name in GERMAN_FILES for line in read_lines(data_directory / name))
    splitter = LanguageProcessor.from_corpus(
        "de", LanguageConfig(), lines
    ).tokenizer.compound_splitter
    gold_rows = [line.split("\t") for line in read_lines(data_directory / "compounds/gold.de.tsv")]
    for label, rows in (("all rows", gold_rows), ("odd rows", gold_rows[1::2])):
        correct_count = split_count = 0
        for word, annotation in rows:
            letter_runs = re.findall(r"[^\W\d]+", word)
            part_lengths = [
                len(part) for letters in letter_runs for part in splitter.split_word(letters)
            ]
            expected_lengths = [
                len(re.sub("[|()]", "", part)) for part in re.split("[+-]", annotation)
            ]
            split_count += len(part_lengths) > len(letter_runs)
            correct_count += (
                len(part_lengths) > len(letter_runs) and part_lengths[:-1] == expected_lengths[:-1]
            )
        compound_count = sum("+" in annotation for _, annotation in rows)
        yield (
            label,
            f"precision {format_percentage(correct_count, split_count)}, "
            f"recall {format_percentage(correct_count, compound_count)}",
        )


def check_politeness_labels(data_directory):
    for language_code in ("de", "fr", "es", "ja", "ko"):
        directory, label_counts = data_directory / f"formality/en-{language_code}", Counter()
        for mode in ("formal", "informal"):
            for source, line in zip(
                read_lines(directory / "train.en.gz"),
                read_lines(directory / f"train.{mode}.{language_code}.gz"),
                strict=True,
            ):
                predicted_label = politeness.classify_politeness(line, language_code, source)
                label_counts[
                    "none" if predicted_label == "neutral" else predicted_label == mode
                ] += 1
        labeled_count = label_counts[True] + label_counts[False]
        yield (
            language_code,
            f"labels {format_percentage(labeled_count, label_counts.total())}, "
            f"right {format_percentage(label_counts[True], labeled_count)}",
        )


def read_gold_names(path):
    """Yield each sentence of an IOB2 file with its (entity type, start, end) spans."""
    entity_types = {"PER": "person", "ORG": "organization", "LOC": "location"}
    for is_sentence, rows in groupby(read_lines(path), bool):
        rows = list(rows)
        if is_sentence:
            text = next(row for row in rows if row.startswith("# text = ")).removeprefix(
                "# text = "
            )
            spans, end = [], 0
            for _, word, tag, *_ in (row.split("\t") for row in rows if not row.startswith("#")):
                # German contractions are split into words that do not occur in `text`.
                if 0 <= (start := text.find(word, end)) <= end + 6:
                    end = start + len(word)
                    if tag[0] == "B" or (tag[0] == "I" and spans):
                        spans.append(
                            (
                                entity_types.get(tag[2:]),
                                spans.pop()[1] if tag[0] == "I" else start,
                                end,
                            )
                        )
            yield text, {span for span in spans if span[0]}


def check_names(data_directory, tagger=None):
    for source, target in (("en", "de"), ("de", "en"))[: 1 if tagger else 2]:
        source_tokenizer, target_tokenizer = Tokenizer(source), Tokenizer(target)
        pairs = [
            (source_tokenizer(source_line), target_tokenizer(target_line))
            for source_line, target_line in islice(
                read_dataset(data_directory / "news/en-de/train", source, target),
                10 if tagger else None,
            )
        ]
        links = Aligner(thread_count=count_available_cores()).align_pairs(
            [[token.strip("￭") for token in side] for side in pair] for pair in pairs
        )
        learned_names = learn_names(
            (*pair, pair_links) for pair, pair_links in zip(pairs, links, strict=True)
        )
        recognizer = EntityRecognizer(source, target, [], learned_names, tagger=tagger)
        predicted_names = set()
        gold_names = set()
        for line_index, (text, spans) in enumerate(
            read_gold_names(data_directory / f"names/pud.{source}.iob2.gz")
        ):
            predicted_names |= {(*name[:3], line_index) for name in recognizer.find_names(text)}
            gold_names |= {(*span, line_index) for span in spans}
        for entity_type in ("person", "organization", "location", "any type"):
            predicted, expected = (
                {name[1:] for name in side if entity_type in (name[0], "any type")}
                for side in (predicted_names, gold_names)
            )
            yield (
                f"{source} {entity_type}",
                f"precision {format_percentage(len(predicted & expected), len(predicted))}, "
                f"recall {format_percentage(len(predicted & expected), len(expected))}",
            )


def check_tagged_names(data_directory):
    """Run `check_names` with a pretrained tagger. Requires the `names` extra."""
    return check_names(data_directory, "dslim/bert-base-NER")


CHECKS = {
    "cleaning": check_cleaning,
    "round_trip": check_round_trip,
    "compounds": check_compounds,
    "labeller": check_politeness_labels,
    "names": check_names,
    "tagged_names": check_tagged_names,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="+", choices=CHECKS)
    parser.add_argument("--data", type=Path, required=True)
    arguments = parser.parse_args()
    for name in arguments.checks:
        for row in CHECKS[name](arguments.data):
            print(*row, sep=": ", flush=True)
