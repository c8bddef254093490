import math

import numpy as np
import pytest

from nmtflow import Translator
from nmtflow.corpus.synthetic import generate_synthetic_pairs
from nmtflow.decoding.shallow_fusion import ShallowFusionConfig, ShallowFusionScorer, TokenHashes
from nmtflow.lm import arpa, estimate
from nmtflow.lm.ngrams import NgramModel
from nmtflow.text.processor import TARGET
from nmtflow.training.fusion_weight import build_fused_model
from nmtflow.utils.errors import UserError

ARPA = """a note above the data
\\data\\
ngram 1=5
ngram 2=3

\\1-grams:
-4\t<unk>
-99\t<s>\t-0.5
-1\t</s>
-1.5\tThe\t-0.25
-2\t&amp;

\\2-grams:
-0.1\t<s> The
-0.2\tThe &amp;
-0.3\t&amp; </s>

\\end\\
"""


def test_probabilities_after_any_context_sum_to_one(monkeypatch):
    monkeypatch.setattr(estimate, "SENTENCES_PER_CHUNK", 7)
    random = np.random.default_rng(0)
    sentences = [list(random.choice(list("abcde"), random.integers(1, 7))) for _ in range(60)]
    model = estimate.estimate_from_words(sentences, 3)
    for context in ([], ["a"], ["a", "b"], ["z", "c"], ["e", "e", "z"]):
        scores = [model.score_sentence([*context, word])[-2] for word in "abcdez"]
        assert np.exp([*scores, model.score_sentence(context)[-1]]).sum() == pytest.approx(
            1, abs=1e-5
        )


def test_backoff_uses_continuation_counts():
    sentences = [["san", "francisco"]] * 9 + [[word, "glasses"] for word in "abc"]
    model = estimate.estimate_from_words(sentences, 2)
    assert model.score_sentence(["z", "glasses"])[1] > model.score_sentence(["z", "francisco"])[1]


@pytest.mark.parametrize("text", [ARPA, "\ufeff" + ARPA.replace("\t", " ").replace("\n", " \r\n")])
def test_arpa_model_applies_backoff_weights(tmp_path, text):
    (tmp_path / "lm.arpa").write_bytes(text.encode())
    arpa.convert_arpa(tmp_path / "lm.arpa", tmp_path / "out")
    model = NgramModel.load(tmp_path / "out")
    assert model.score_sentence(["the", "&"]) / math.log(10) == pytest.approx([-0.1, -0.2, -0.3])
    assert model.score_sentence(["x", "the"]) / math.log(10) == pytest.approx([-4.5, -1.5, -1.25])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Some text.\n", "is not an ARPA file"),
        (ARPA[: ARPA.index("-0.3")], "declares 3 2-grams but it has 2"),
        (ARPA.replace("-0.2\t", "x\t"), "line 15: expected a log-probability"),
        (ARPA.replace("<s> The", "The"), "line 14: expected a log-probability"),
    ],
)
def test_invalid_arpa_file_is_rejected(tmp_path, text, message):
    (tmp_path / "lm.arpa").write_text(text)
    with pytest.raises(UserError, match=message):
        arpa.convert_arpa(tmp_path / "lm.arpa", tmp_path / "out")


def test_subword_scores_sum_to_word_scores(teacher):
    text_processor, lines = (
        teacher.text_processor,
        [target for _, target in generate_synthetic_pairs("test", "en", "de")],
    )
    tokenize_line = estimate.make_lm_tokenizer(text_processor)
    model = estimate.estimate_from_words(map(tokenize_line, lines[:100]), 3)
    for line in [*lines[100:130], "Der Xylophonist (überall) repariert die Küchentür!"]:
        scorer, total_score = (
            ShallowFusionScorer(
                ShallowFusionConfig(model, 1, -2),
                TokenHashes.from_vocabulary(text_processor.vocabulary),
                1,
            ),
            0,
        )
        for token_id in text_processor.encode_words(
            TARGET, text_processor.languages[TARGET].tokenizer(line)
        ).ids:
            token_ids = np.array([[token_id]])
            total_score += scorer.rerank_candidates(
                np.zeros((1, 1), np.float32), token_ids, np.zeros(1)
            )[0].item()
            scorer.advance_state(np.array([0]), token_ids[0])
        assert total_score == pytest.approx(
            (model.score_sentence(tokenize_line(line)) + 2).sum(), abs=1e-3
        )


def test_fused_model_prefers_language_model_phrasing(smoke, teacher, tmp_path):
    line = "Can you bring the car every week?"
    baseline = teacher.translate(line)
    (alternative_prefix,) = {"Kannst du", "Können Sie"} - {" ".join(baseline.split()[:2])}
    expected = f"{alternative_prefix} {baseline.split(maxsplit=2)[2]}"
    estimate.estimate_language_model(
        [expected, "die rote Zither."] * 20, teacher.text_processor, 3, tmp_path / "lm"
    )
    fused_directory = tmp_path / "fused"
    result = build_fused_model(
        smoke.results / "models/teacher", tmp_path / "lm", [(line, expected)], fused_directory, None
    )
    assert result["lm_weight"] > 0
    (tmp_path / "terms.tsv").write_text("en\tde\nzither\tHarfe\nzither\tZither\n")
    translator = Translator(fused_directory, dictionary=tmp_path / "terms.tsv")
    assert translator.translate(line) == expected
    assert "Zither" in translator.translate("The driver repairs the red zither.")
