from collections import Counter

import numpy as np
import pytest

from nmtflow.alignment.aligner import Aligner
from nmtflow.alignment.links import format_links
from nmtflow.config.model import VocabularyConfig
from nmtflow.config.text import LanguageConfig, TextConfig
from nmtflow.corpus.dedup import compute_held_out_keys, find_overlap
from nmtflow.corpus.filtered_corpus import FilteredCorpus
from nmtflow.corpus.stored_corpus import StoredCorpus
from nmtflow.corpus.synthetic import generate_synthetic_pairs
from nmtflow.data import encode, tokenize
from nmtflow.data.dataset import read_examples
from nmtflow.data.examples import ExampleBuilder
from nmtflow.data.fragments import AlignedPair
from nmtflow.utils.files import read_json, write_lines


@pytest.fixture(scope="module")
def corpus_and_processor(tmp_path_factory):
    directory = tmp_path_factory.mktemp("prepared")
    corpus = StoredCorpus(directory)
    corpus.save_pairs(generate_synthetic_pairs("train", "en", "de")[:4500], np.ones(4500))
    aligned_corpus = encode.AlignedCorpus(corpus, directory / "tokens", directory / "links")
    languages = tokenize.learn_languages(corpus, ("en", "de"), (LanguageConfig(), LanguageConfig()))
    tokenize.tokenize_corpus(corpus, languages, aligned_corpus.tokens_path, 1)
    write_lines(
        aligned_corpus.links_path,
        map(
            format_links,
            Aligner().align_pairs(tokenize.read_token_pairs(aligned_corpus.tokens_path)),
        ),
    )
    return aligned_corpus, encode.learn_text_processor(
        aligned_corpus, languages, TextConfig(), VocabularyConfig(case="inline"), {}
    )


def test_alignment_is_preserved_through_placeholders_case_marks_and_subwords(corpus_and_processor):
    _, processor = corpus_and_processor
    lines = ("Bring 1,250 books, can you?", "Kannst du 1.250 BÜCHER bringen?")
    source, target = (
        language.tokenizer(line) for language, line in zip(processor.languages, lines, strict=True)
    )
    links = [(0, 6), (1, 2), (2, 3), (3, 4), (4, 5), (7, 1)]
    builder = ExampleBuilder(
        processor, TextConfig(placeholder_share=1, term_share=0, phrase_share=0), ()
    )
    (example,) = builder.iter_examples(lines, AlignedPair(source, target, links), 1, Counter())
    pieces = processor.vocabulary.pieces
    aligned_source = {
        pieces[target_id]: "".join(pieces[source_id] for source_id in example.source.ids[start:end])
        for target_id, start, end in zip(example.target.ids, *example.alignment_spans, strict=True)
    }
    (number_placeholder,) = (piece for piece in aligned_source if piece.startswith("⦅number"))
    assert aligned_source[number_placeholder] == number_placeholder
    assert aligned_source["⦅U⦆"] == aligned_source["▁bücher"] == "▁books"
    assert (aligned_source["▁du"], aligned_source["▁kannst"], aligned_source["⦅end⦆"]) == (
        "▁you",
        "",
        "⦅end⦆",
    )


def test_encoding_replaces_a_fraction_of_entities_for_any_core_count(
    corpus_and_processor, tmp_path
):
    aligned_corpus, processor = corpus_and_processor
    counts = [
        encode.encode_corpus(
            aligned_corpus, processor, TextConfig(), tmp_path / str(core_count), core_count
        )
        for core_count in (1, 2)
    ]
    assert (
        len(
            {
                (tmp_path / str(core_count) / "examples/target.int32").read_bytes()
                for core_count in (1, 2)
            }
        )
        == 1
    )
    url_count = sum(
        "https" in source and "https" in target
        for source, target in aligned_corpus.corpus.iter_pairs()
    )
    replaced_count = sum(count for name, count in counts[0].items() if "url" in name)
    assert 0.6 * url_count < replaced_count < 0.9 * url_count
    assert min(counts[0][name] for name in ("phrases", "⦅formal⦆", "⦅informal⦆", "⦅term8⦆")) > 5


def test_excluded_pairs_are_counted_and_produce_no_examples(corpus_and_processor, tmp_path):
    aligned_corpus, processor = corpus_and_processor
    target = next(aligned_corpus.corpus.iter_pairs())[1]
    excluded_keys = compute_held_out_keys([("Another source.", target.upper())])
    encode.encode_corpus(aligned_corpus, processor, TextConfig(), tmp_path, 1, excluded_keys)
    counts, examples = (
        read_json(tmp_path / "counts.json"),
        read_examples(tmp_path / "examples").examples,
    )
    assert counts["excluded"] == sum(
        pair[1] == target for pair in aligned_corpus.corpus.iter_pairs()
    )
    assert (
        examples[:, 2].sum()
        == counts["pairs"] - counts["excluded"] - counts["empty"] + counts["fragments"]
    )
    example_keys = FilteredCorpus(tmp_path).map_keys(np.asarray)
    assert len(example_keys) == len(examples)
    assert not find_overlap(example_keys, excluded_keys).any()
