"""Value protection, with generators that have the faults of pretrained models."""

import re
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nmtflow.decoding.generation import Generation, split_into_batches
from nmtflow.decoding.line_translator import Line, LineTranslator, TranslationBatch
from nmtflow.decoding.pretrained_search import PretrainedSearcher
from nmtflow.decoding.search import BeamSearchConfig


class RewritingGenerator:
    """Each of `rewrites` maps a source to one hypothesis of the beam."""

    pieces = ["▁the", "▁file", "▁Paris"]
    characters = string.ascii_letters + string.digits + ".,:;!?'\"()%$/@-«»"
    split_subwords = staticmethod(str.split)

    def __init__(self, *rewrites):
        self.rewrites, self.texts = rewrites, []

    def generate_texts(self, texts, options, return_attention):
        self.texts += texts
        return [
            [
                Generation(rewrite(text), -rank, 5, None)
                for rank, rewrite in enumerate(self.rewrites)
            ]
            for text in texts
        ]


def translate_line(generator, line, terms=None):
    searcher = PretrainedSearcher(generator, ("en", "fr"))
    translator = LineTranslator(searcher.text_processor, searcher, 200, {}, None)
    batch = TranslationBatch([Line(line, terms, "neutral")], BeamSearchConfig())
    return translator(batch)[0][0].text


def make_replacement(old, new):
    return lambda text: re.sub(old, new, text)


@pytest.mark.parametrize(
    ("line", "old", "new", "expected"),
    [
        ("It has 1,250 rooms.", "rooms", "salles", "It has 1\u202f250 salles."),
        ("It weighs 2.5 kg now.", r"2\.5", "2,5", "It weighs 2,5 kg now."),
        ("Come on March 5, 2021.", "March 5, 2021", "5 mars 2021", "Come on 5 mars 2021."),
        ("Use 5 of 5 or 15.", "Use", "Prends", "Prends 5 of 5 or 15."),
    ],
)
def test_model_reads_real_values_and_is_not_retried_if_they_survive(line, old, new, expected):
    generator = RewritingGenerator(make_replacement(old, new))
    assert translate_line(generator, line).replace("\xa0", " ") == expected
    assert generator.texts == [line]


def test_lower_hypothesis_with_the_value_is_preferred():
    generator = RewritingGenerator(
        make_replacement("4571", "4517"), make_replacement("Pay", "Paie")
    )
    assert translate_line(generator, "Pay AB4571 now.") == "Paie AB4571 now."
    assert len(generator.texts) == 1


def test_only_the_changed_value_is_retried_with_a_surrogate():
    generator = RewritingGenerator(make_replacement("help@", "aide@"))
    line = "Write to help@example.org within 3 weeks."
    assert translate_line(generator, line) == line
    assert generator.texts == [line, "Write to X17 within 3 weeks."]


def test_miscopied_value_is_replaced_when_every_attempt_fails():
    generator = RewritingGenerator(make_replacement(r"\d+", "99"))
    assert translate_line(generator, "Take bus 731 home.") == "Take bus 731 home."


def test_number_inside_a_longer_number_is_not_a_match():
    generator = RewritingGenerator(make_replacement(r"\b5\b", "1,5"))
    assert translate_line(generator, "Take bus 5 home.") == "Take bus 5 home."


def test_term_is_tried_unconstrained_then_in_the_source_then_as_a_surrogate():
    generator = RewritingGenerator(make_replacement("dog|toutou", "chien"))
    assert translate_line(generator, "The dog runs.", {"dog": "toutou"}) == "The toutou runs."
    assert generator.texts == ["The dog runs.", "The toutou runs.", "The X17 runs."]


def test_inflected_term_is_accepted_without_a_retry():
    generator = RewritingGenerator(make_replacement("dog", "toutous"))
    assert translate_line(generator, "The dog runs.", {"dog": "toutou"}) == "The toutous runs."
    assert len(generator.texts) == 1


def test_model_never_reads_tags_or_unknown_characters():
    generator = RewritingGenerator(str)
    line = "<b>Dvořák</b> has {count} files 😀"
    assert translate_line(generator, line) == line
    assert generator.texts == ["X17 has X18 files"]


VALUES = ["ZX81", "https://a.org/b?c=1", "{name}", "%s", "731", "17", "X18", "Łódź"]
FAULTS = [
    str,
    make_replacement(r"\S*[\d%]\S*", ""),
    make_replacement(r"(X\d+)", r"\1 \1"),
    make_replacement(r"\d", "0"),
    lambda text: " ".join(reversed(text.split())),
    lambda text: "",
]


@settings(max_examples=60)
@given(st.lists(st.sampled_from(VALUES), unique=True), st.sampled_from(FAULTS))
def test_every_value_survives_any_fault(values, fault):
    line = " and ".join(["See this", *values, "that"])
    words = translate_line(RewritingGenerator(fault), line).split()
    assert [value for value in values if value not in words] == []


@given(st.lists(st.integers(1, 50)), st.integers(1, 200))
def test_batches_hold_every_index_once_within_the_token_limit(lengths, max_tokens):
    batches = split_into_batches(lengths, max_tokens)
    assert sorted(index for batch in batches for index in batch) == list(range(len(lengths)))
    for batch in batches:
        assert len(batch) == 1 or len(batch) * max(lengths[i] for i in batch) <= max_tokens
