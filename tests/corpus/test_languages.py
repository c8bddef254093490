import pytest

from nmtflow.config.data import CleaningConfig
from nmtflow.config.names import get_base_language, split_language_pair
from nmtflow.corpus.filters import PairFilter
from nmtflow.corpus.languages import find_best_language_matches, score_language_match


@pytest.mark.parametrize(
    ("language", "matching_labels", "other_labels"),
    [
        ("zh-Hant", ["zh_TW", "zh-HK", "zho_Hant", "zh-CHT", "Chinese (Traditional)", "zh"], ["zh_CN", "zh-Hans", "Simplified Chinese"]),
        ("zh-CN", ["zh-Hans", "cmn", "zh-Hans-CN", "chi"], ["zh-TW", "zh-Hant", "yue"]),
        ("sr-Latn", ["sr@latin", "sr_RS@latin", "sr-Latn-RS", "srp_Latn"], ["sr-Cyrl", "sr_RS", "hr"]),
        ("uz-Cyrl", ["uz@cyrillic", "uzb"], ["uz-Latn"]),
        ("deu", ["de", "DE-ch", "ger", "de_DE.UTF-8", "de_DE@euro", "Deutsch", "allemand"], ["nl", "", "x-default", "1", "de facto"]),
        ("pt-BR", ["pt", "por", "Portuguese (Brazil)"], ["pt-PT", "Portuguese (Portugal)"]),
        ("he", ["iw", "heb", "עברית"], ["yi"]),
        ("no", ["nb-NO", "nob"], ["nn"]),
    ],
)  # fmt: skip
def test_labels_match_by_language_script_and_region(language, matching_labels, other_labels):
    labels = matching_labels + other_labels
    assert [label for label in labels if score_language_match(label, language)] == matching_labels


@pytest.mark.parametrize(
    ("language", "labels"),
    [
        ("zh", ["zh-TW", "zh-CN"]),
        ("zh-Hant", ["zh", "zh-TW"]),
        ("zh-TW", ["zh-Hant", "zh-Hant-TW"]),
        ("sr", ["sr@latin", "sr-RS"]),
        ("de", ["deu", "de"]),
    ],
)
def test_closest_label_is_preferred(language, labels):
    assert find_best_language_matches(labels, language) == [1]


def test_any_code_gives_the_same_base_language():
    assert set(map(get_base_language, ["zh", "zho", "cmn", "chi", "zho_Hans", "ZH-tw"])) == {"zh"}
    assert split_language_pair("zh-Hant-TW-eng") == ("zh-Hant-TW", "eng")


@pytest.mark.parametrize(
    ("language", "expected"),
    [("sr", ["", ""]), ("sr-Latn", ["", "script"]), ("srp_Cyrl", ["script", ""])],
)
def test_script_subtag_restricts_the_script(language, expected):
    pair_filter = PairFilter(CleaningConfig(), "en", language)
    targets = ["Dobar dan svima", "Добар дан свима"]
    assert [pair_filter.get_drop_reason("Hello all", target) for target in targets] == expected
