import math
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest

from nmtflow.alignment.quantile_filter import find_lowest_scoring_pairs
from nmtflow.corpus.stored_corpus import StoredCorpus
from nmtflow.corpus.synthetic import generate_synthetic_pairs
from nmtflow.corpus.triples import locate_triples, read_triples
from nmtflow.models.huggingface import resolve_language_code
from nmtflow.post_editing.post_editor import Edit, choose_threshold, filter_edits, generate_edits
from nmtflow.utils.errors import UserError

REFERENCES = [target for _, target in generate_synthetic_pairs("dev", "en", "de")]


def corrupt_line(line):
    return "Hm " + line.partition(" ")[2]


def test_threshold_selects_edits_that_improve_dev_bleu():
    drafts = [corrupt_line(line) if index % 2 else line for index, line in enumerate(REFERENCES)]
    edits = [
        Edit(line, -1) if index % 2 else Edit("Unsinn", -2) for index, line in enumerate(REFERENCES)
    ]
    tuning_result = choose_threshold(edits, drafts, REFERENCES, "de")
    assert filter_edits(edits, drafts, tuning_result["threshold"]) == REFERENCES
    assert tuning_result["dev_bleu"]["every_edit"] < tuning_result["dev_bleu"]["drafts"] < 100


def test_insignificant_improvement_disables_editing():
    random = Random(1)
    drafts, edited_lines = (
        [random.choice([str, corrupt_line])(line) for line in REFERENCES] for _ in "ab"
    )
    edits = [Edit(line, -random.random()) for line in edited_lines]
    tuning_result = choose_threshold(edits, drafts, REFERENCES, "de")
    assert tuning_result["threshold"] is None
    assert tuning_result["dev_bleu"]["kept_edits"] == tuning_result["dev_bleu"]["drafts"]


@pytest.mark.parametrize(
    ("source", "draft", "edit", "is_allowed"),
    [
        ("Pay 1,250.", "Zahlt 1.250.", "Zahle 1.250.", True),
        ("Pay 1,250.", "Zahlt 1.260.", "Zahle 1.250.", True),
        ("Pay 1,250.", "Zahlt 1.250.", "Zahle 1.205.", False),
        ("Pay 1,250.", "Zahlt 1.250.", "Zahle 250.1.", False),
        ("See www.a.org", "Sieh www.a.org", "Siehe www.b.org", False),
        ("<b>Go</b>", "<b>Geh</b>", "Gehe", False),
        ("Go", "Geh", "Gehe ‖ Go", False),
        ("Go", " ", "Gehe", False),
        ("Go " * 300, "Geh", "Gehe", False),
    ],
)
def test_edit_must_preserve_numbers_urls_and_tags(teacher, source, draft, edit, is_allowed):
    def hypotheses(lines, split):
        assert not split
        return ([Edit(edit, -0.1)] for _ in lines)

    fake_translator = SimpleNamespace(
        text_processor=teacher.text_processor, max_length=200, hypotheses=hypotheses
    )
    expected = Edit(edit, -0.1) if is_allowed else Edit(draft, -math.inf)
    assert generate_edits(fake_translator, [source], [draft], multi_source=True) == [expected]


def test_triples_are_line_aligned_and_short_file_is_rejected(tmp_path):
    for suffix, text in {"SRC": "a\r\nb\r\n\r\n", "mt.txt": "\nB\n", "pe": "x\ny"}.items():
        (tmp_path / f"set.{suffix}").write_text(text)
    files = locate_triples(tmp_path / "set")
    assert list(read_triples(files, "en", "de")) == [("a", "", "x"), ("b", "B", "y")]
    files["mt"].write_text("A\n")
    with pytest.raises(UserError, match=r"set.pe has 2 lines but .*set.mt.txt has 1"):
        list(read_triples(files, "en", "de"))


def test_repetitions_omissions_and_hallucinations_score_lowest(tmp_path):
    pairs = generate_synthetic_pairs("test", "en", "de")
    bad_translations = {
        3: "und und und und und und und und",
        50: "",
        77: "Ganz etwas anderes steht hier geschrieben.",
        120: pairs[120][1].split()[0],
    }
    corpora = StoredCorpus(tmp_path / "A"), StoredCorpus(tmp_path / "R")
    translated = [
        (source, bad_translations.get(index, target))
        for index, (source, target) in enumerate(pairs)
    ]
    for corpus, corpus_pairs in zip(
        corpora, (translated, generate_synthetic_pairs("small", "en", "de")), strict=True
    ):
        corpus.save_pairs(corpus_pairs, np.ones(len(corpus_pairs), int))
    assert np.flatnonzero(find_lowest_scoring_pairs(*corpora, 0.02, 1)).tolist() == list(
        bad_translations
    )


def test_multilingual_language_codes_are_resolved_unless_ambiguous():
    nllb_vocabulary = dict.fromkeys(
        ["</s>", "eng_Latn", "deu_Latn", "arb_Arab", "zho_Hans", "zho_Hant"], 0
    )
    codes = [
        resolve_language_code(language, nllb_vocabulary)
        for language in ("en", "de", "ar", "zh-Hant", "zho_Hans")
    ]
    assert codes == ["eng_Latn", "deu_Latn", "arb_Arab", "zho_Hant", "zho_Hans"]
    assert resolve_language_code("de", {"en_XX": 0, "de_DE": 1}) == "de_DE"
    with pytest.raises(UserError, match="could be zho_Hans or zho_Hant"):
        resolve_language_code("zh", nllb_vocabulary)
