from collections import Counter

import numpy as np
import pytest

from nmtflow.alignment.score_filter import compute_alignment_scores
from nmtflow.config.data import CleaningConfig, HoldoutConfig, MixConfig
from nmtflow.corpus import clean, dedup, filtered_corpus, language_id
from nmtflow.corpus.dedup import (
    compute_held_out_keys,
    find_duplicates,
    find_overlap,
    get_holdout_mask,
    select_holdout_pairs,
)
from nmtflow.corpus.filtered_corpus import FilteredCorpus, compute_pair_keys
from nmtflow.corpus.filters import PairFilter
from nmtflow.corpus.formats import TranslationUnit
from nmtflow.corpus.mix import WeightedCorpus, write_weighted_mix
from nmtflow.corpus.normalize import normalize_text
from nmtflow.corpus.stored_corpus import StoredCorpus
from nmtflow.corpus.synthetic import generate_synthetic_pairs
from nmtflow.utils.errors import UserError
from nmtflow.utils.files import read_lines

ENGLISH = "We would like to thank all of you for coming to our small meeting today."
GERMAN = "Wir möchten Ihnen allen danken, dass Sie heute zu unserem kleinen Treffen gekommen sind."
FRENCH = "Nous tenons à vous remercier tous d'être venus à notre petite réunion aujourd'hui."


def clean_pairs(directory, pairs, worker_count=1, **settings):
    units = (TranslationUnit(*pair) for pair in pairs)
    counts = clean.clean_corpus(
        "news", units, ("en", "de"), CleaningConfig(**settings), directory, worker_count
    )
    return FilteredCorpus(directory / "kept"), counts


def build_numbered_corpus(directory, name, pair_count):
    return clean_pairs(
        directory / name,
        [(f"{name} {index}", f"{index} {name}x") for index in range(pair_count)],
        language=False,
    )[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("l&apos;eau &amp;amp; R&D &notaword; ?a=1&copy=2", "l'eau & R&D &notaword; ?a=1&copy=2"),
        ("GrÃ¼ÃŸe, cafe\u0301", "Grüße, café"),
        ("a\u200bb\x07 &#10; c\xad", "ab c"),
        ("می\u200cخواهم\u00a0! 5 m² …", "می\u200cخواهم\u00a0! 5 m² …"),
    ],
)
def test_normalization_repairs_text_and_keeps_valid_characters(text, expected):
    assert normalize_text(text) == expected


@pytest.mark.parametrize(
    ("language", "source", "target", "reason"),
    [
        ("de", ENGLISH, GERMAN, ""),
        ("de", "Go!", "Geh schon weg!", ""),
        ("zh", ENGLISH, "我们要感谢各位今天来参加我们的小型会议。", ""),
        ("ja", ENGLISH, "本日は私たちの小さな会合にお越しいただき、ありがとうございます。", ""),
        ("ko", "It has 1.4 billion people", "인구는 14억 명이다", ""),
        ("fa", "Page 25", "صفحه ۲۵", ""),
        ("de", "At 3 pm", "Um 15 Uhr", ""),
        ("de", "See https://example.org/" + "a" * 90, "Siehe https://example.org/" + "a" * 90, ""),
        ("de", "<b></b>", "<b>x</b>", "empty"),
        ("de", "word " * 151, "Wort " * 150, "length"),
        ("de", ENGLISH, "Danke.", "ratio"),
        ("de", "a" * 61, "Wort", "long word"),
        ("de", ENGLISH, ENGLISH.upper(), "copy"),
        ("de", "Thank you all", "Спасибо вам всем", "script"),
        ("de", "Page 25", "Seite 73", "numbers"),
        ("de", "See www.example.org", "Siehe dort", "urls"),
        ("de", "A <b>dog</b>", "Ein Hund", "markup"),
    ],
)
def test_filter_returns_expected_drop_reason(language, source, target, reason):
    assert PairFilter(CleaningConfig(), "en", language).get_drop_reason(source, target) == reason


def test_dropped_pairs_are_written_with_their_reasons(tmp_path):
    pairs = [(ENGLISH, GERMAN), ("No.", "Nein."), (ENGLISH, FRENCH), ("Hello", "\u200b")]
    corpus, counts = clean_pairs(tmp_path, pairs)
    assert list(corpus.iter_pairs()) == pairs[:2]
    assert counts == {"kept": 2, "language": 1, "empty": 1}
    assert list(read_lines(tmp_path / "dropped.tsv.zst")) == [
        f"language\t{ENGLISH}\t{FRENCH}",
        "empty\tHello\t",
    ]


def test_language_scores_match_py3langid():
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    expected = LanguageIdentifier.from_model_file(MODEL_FILE)._raw_score(GERMAN.encode())
    text = np.frombuffer(GERMAN.encode(), np.uint8)
    actual = language_id._compute_language_scores(
        language_id._load_model()[0], text, np.array([len(text)])
    )
    np.testing.assert_allclose(actual[0], expected, rtol=1e-3)


@pytest.mark.parametrize(
    ("languages", "message"),
    [
        (("de", "en"), "news: the sides seem to be swapped"),
        (("en", "fr"), "de side is mostly in French"),
    ],
)
def test_wrong_language_raises_error_with_corpus_name(tmp_path, languages, message):
    with pytest.raises(UserError, match=message):
        clean_pairs(tmp_path, generate_synthetic_pairs("dev", *languages))


def test_cleaning_output_is_independent_of_worker_count(tmp_path, monkeypatch):
    monkeypatch.setattr(clean, "BLOCK_SIZE", 300)
    directories = [
        clean_pairs(
            tmp_path / str(worker_count),
            generate_synthetic_pairs("small", "en", "de"),
            worker_count,
        )[0].directory
        for worker_count in (1, 2)
    ]
    assert len({(directory / "pairs.tsv.zst").read_bytes() for directory in directories}) == 1


def test_duplicates_and_overlap_ignore_case_and_spacing(tmp_path):
    keys = compute_pair_keys(
        [
            ("A dog.", "Ein Hund."),
            ("a  DOG", "„ein Hund“"),
            ("A dog.", "Ein Hund."),
            ("Cat", "Katze"),
        ]
    )
    keys.tofile(tmp_path / "keys.uint64")
    corpus = FilteredCorpus(tmp_path)
    assert find_duplicates(corpus, "near").tolist() == [False, True, True, False]
    assert find_duplicates(corpus, "exact").tolist() == [False, False, True, False]
    assert not find_duplicates(corpus, "keep").any()
    assert find_overlap(keys, compute_held_out_keys([("A DOG !", "Der Köter")])).tolist() == [
        True
    ] * 3 + [False]


def test_holdout_assignment_is_stable_as_corpus_grows(tmp_path):
    small, large = (
        build_numbered_corpus(tmp_path / "then", "w", 1000),
        build_numbered_corpus(tmp_path / "now", "w", 3000),
    )
    sets = {
        name: set(select_holdout_pairs([large], name, HoldoutConfig())) for name in ("dev", "test")
    }
    assert sets["dev"].isdisjoint(sets["test"])
    for name, pairs in sets.items():
        assert set(select_holdout_pairs([small], name, HoldoutConfig())) < pairs
        assert get_holdout_mask(large.map_keys(np.asarray), name, 0.01).sum() == len(pairs)


@pytest.mark.parametrize(
    ("weight", "fraction", "size", "expected"),
    [
        (1, None, None, (100, 400)),
        (2, None, None, (200, 400)),
        (2, None, 300, (100, 200)),
        (1, 0.5, 1000, (500, 500)),
        (0, None, None, (0, 400)),
    ],
)
def test_mix_has_the_configured_size_and_proportions(tmp_path, weight, fraction, size, expected):
    corpora = {
        "a": WeightedCorpus(build_numbered_corpus(tmp_path, "a", 100), weight, fraction),
        "b": WeightedCorpus(build_numbered_corpus(tmp_path, "b", 400), 1, None),
    }
    mixed_corpus = StoredCorpus(tmp_path / "R")
    write_weighted_mix(corpora, MixConfig(size=size), mixed_corpus)
    repeats = dict(zip(mixed_corpus.iter_pairs(), mixed_corpus.load_repeats(), strict=True))
    assert (
        tuple(sum(count for pair, count in repeats.items() if pair[0][0] == name) for name in "ab")
        == expected
    )


def test_pair_in_two_corpora_is_assigned_to_the_higher_weight(tmp_path):
    corpora = {
        "a": WeightedCorpus(build_numbered_corpus(tmp_path / "1", "w", 30), 1, None),
        "b": WeightedCorpus(build_numbered_corpus(tmp_path / "2", "w", 10), 3, None),
    }
    write_weighted_mix(corpora, MixConfig(), StoredCorpus(tmp_path / "R"))
    assert sorted(StoredCorpus(tmp_path / "R").load_repeats()) == [1] * 20 + [3] * 10


@pytest.mark.parametrize("seed", range(4))
def test_partitioned_dedup_and_mix_match_a_simple_version(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(dedup, "PARTITION_SIZE", 20)
    monkeypatch.setattr(filtered_corpus, "KEY_BLOCK_SIZE", 32)
    rng, corpora, pairs = np.random.default_rng(seed), {}, {}
    for name, weight in (("a", 1), ("b", 2.5)):
        pairs[name] = [(f"w {index}", f"{index} x") for index in rng.integers(150, size=100)]
        corpus = clean_pairs(tmp_path / name, pairs[name], language=False)[0]
        corpora[name] = WeightedCorpus(corpus, weight, None)
        expected = [pair in pairs[name][:index] for index, pair in enumerate(pairs[name])]
        assert find_duplicates(corpus, "near").tolist() == expected
    mixed_corpus = StoredCorpus(tmp_path / "R")
    write_weighted_mix(corpora, MixConfig(), mixed_corpus)
    repeats = dict(zip(mixed_corpus.iter_pairs(), mixed_corpus.load_repeats(), strict=True))
    only_a, b = Counter(pair for pair in pairs["a"] if pair not in pairs["b"]), Counter(pairs["b"])
    assert list(repeats) == [*only_a, *b]
    assert {pair: repeats[pair] for pair in only_a} == only_a
    assert all(2 * count <= repeats[pair] <= 3 * count for pair, count in b.items())
    assert sum(repeats[pair] for pair in b) == 250
    keys = FilteredCorpus(mixed_corpus.directory).map_keys(np.asarray)
    assert np.array_equal(keys, compute_pair_keys(repeats))


def test_misaligned_pairs_score_low_and_tiny_corpus_is_not_filtered():
    test_pairs = generate_synthetic_pairs("test", "en", "de")
    misaligned_pairs = [
        (first[0], second[1])
        for first, second in zip(test_pairs[:50], test_pairs[50:100], strict=True)
    ]
    min_score = CleaningConfig().min_alignment_score
    scores = np.array(
        list(
            compute_alignment_scores(
                [
                    *misaligned_pairs,
                    *test_pairs[100:],
                    *generate_synthetic_pairs("small", "en", "de"),
                ],
                1,
            )
        )
    )
    assert (scores[:50] < min_score).mean() > 0.6
    assert (scores[50:150] < min_score).mean() < 0.02
    assert min(compute_alignment_scores(test_pairs[:10], 1)) > min_score
