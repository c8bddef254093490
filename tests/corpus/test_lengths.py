import random

import pytest

from nmtflow.config.data import CleaningConfig
from nmtflow.corpus.clean import clean_corpus
from nmtflow.corpus.filters import PairFilter
from nmtflow.corpus.formats import TranslationUnit
from nmtflow.corpus.lengths import estimate_length_ratio

ENGLISH = "Passengers must show their tickets before boarding."


@pytest.mark.parametrize(
    ("language", "target"),
    [
        ("th", "ผู้โดยสารทุกท่านจะต้องแสดงบัตรโดยสารก่อนขึ้นเครื่องบิน"),
        ("km", "អ្នកដំណើរត្រូវតែបង្ហាញសំបុត្ររបស់ខ្លួនមុនពេលឡើងយន្តហោះ។"),
        ("my", "ခရီးသည်များသည် လေယာဉ်ပေါ်မတက်မီ လက်မှတ်များကို ပြသရမည်။"),
        ("am", "መንገደኞች፡ከመሳፈራቸው፡በፊት፡ትኬታቸውን፡ማሳየት፡አለባቸው።"),
    ],
)
def test_unspaced_scripts_are_measured_in_words_without_a_sample(language, target):
    get_drop_reason = PairFilter(CleaningConfig(), "en", language).get_drop_reason
    assert get_drop_reason(ENGLISH, target) == ""
    assert get_drop_reason(f"{ENGLISH} " * 10, target * 10) == ""
    assert get_drop_reason("Thank you.", target * 3) == "ratio"


def generate_units(ratio, seed):
    """Return pairs of filler words whose length ratio is log-normal around `ratio`."""
    rng = random.Random(seed)
    return [
        TranslationUnit("ab " * length, "cd " * round(length * ratio * rng.lognormvariate(0, 0.2)))
        for length in rng.choices(range(5, 35), k=500)
    ]


def compute_drop_rates(ratio, is_calibrated):
    """Return the fractions of correct and of misaligned pairs that are dropped."""
    correct = generate_units(ratio, 1)
    misaligned = [
        TranslationUnit(first.source, second.target)
        for first, second in zip(correct, generate_units(ratio, 2), strict=True)
    ]
    sample = correct + misaligned[:150] if is_calibrated else []
    get_drop_reason = PairFilter(CleaningConfig(), "en", "de", sample).get_drop_reason
    return [
        sum(bool(get_drop_reason(unit.source, unit.target)) for unit in units) / len(units)
        for units in (correct, misaligned)
    ]


@pytest.mark.parametrize("ratio", [0.3, 0.7, 1, 1.4, 3])
def test_calibration_keeps_correct_pairs_and_drops_misaligned_ones(ratio):
    correct_rate, misaligned_rate = compute_drop_rates(ratio, is_calibrated=True)
    assert correct_rate < 0.03
    assert misaligned_rate >= compute_drop_rates(1, is_calibrated=False)[1]


def test_ratio_near_one_or_from_one_pair_is_not_applied():
    assert estimate_length_ratio(generate_units(1.1, 1)) == 1
    assert estimate_length_ratio([TranslationUnit("a b c d", "e f g h i j k l")]) == 1
    assert estimate_length_ratio([]) == 1


def test_cleaning_calibrates_on_the_corpus(tmp_path):
    settings = CleaningConfig(language=False)
    counts = clean_corpus("news", generate_units(0.3, 1), ("en", "iu-Latn"), settings, tmp_path, 1)
    assert counts["kept"] > 0.97 * counts.total()
