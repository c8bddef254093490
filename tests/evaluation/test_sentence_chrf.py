import pytest
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu import sentence_chrf

from nmtflow.evaluation.sentence_chrf import compute_sentence_chrf

LINES = st.lists(st.text("aaabB \u00a0好\U0010ffff\0", max_size=30), min_size=1, max_size=3)


@given(LINES, LINES)
def test_scores_equal_those_of_sacrebleu(hypotheses, references):
    expected = [sentence_chrf(hypothesis, references).score for hypothesis in hypotheses]
    assert compute_sentence_chrf(hypotheses, references) == pytest.approx(expected)
