"""Batched language identification with py3langid's model."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.metadata import version
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128_hexdigest

from nmtflow.config.names import get_base_language
from nmtflow.corpus.languages import get_language_name
from nmtflow.utils.errors import UserError
from nmtflow.utils.jit import compile_kernel

DROP_MARGIN = 3.0
"""Score lead of another language above which a line is dropped.

The lead is divided by the square root of the line length, so short lines are rarely dropped.
"""
VOTE_MARGIN = 1.0
"""Score lead above which a line counts as a vote for another language."""
MAX_LINE_LENGTH = 120
# The model cannot reliably distinguish the languages within each group.
_CONFUSABLE_LANGUAGES = [
    set(language_group.split())
    for language_group in (
        "zh yue wuu",
        "ar arz ary",
        "no nb nn da",
        "bs hr sr",
        "id ms",
        "en pcm",
        "tl fil",
    )
]


class LanguagePrediction(NamedTuple):
    """The result of `identify_languages` for a block of lines, in types that JSON can hold."""

    digest: str
    """The result of `hash_language_query` for the block."""
    wrong_language_indices: list[int]
    votes: dict[str, int]


class _LanguageIdModel(NamedTuple):
    transitions: NDArray[np.uint32]
    state_rows: NDArray[np.uint32]
    state_features: NDArray[np.int32]
    weights: NDArray[np.float32]
    priors: NDArray[np.float32]


@cache
def _load_model() -> tuple[_LanguageIdModel, list[str]]:
    from py3langid.langid import MODEL_DIR, MODEL_FILE
    from py3langid.modelio import load_model

    weights, priors, classes, transitions, state_rows, state_features = load_model(
        MODEL_DIR / MODEL_FILE
    )
    arrays = (
        np.asarray(transitions),
        np.asarray(state_rows, np.uint32),
        np.asarray(state_features, np.int32),
    )
    return _LanguageIdModel(
        *arrays, np.asarray(weights, np.float32), np.asarray(priors, np.float32)
    ), list(map(get_base_language, classes))


def identify_languages(
    lines: Sequence[str], expected_language: str
) -> tuple[NDArray[np.bool_], Counter[str]]:
    """Return a mask of the lines clearly not in `expected_language`, and votes per language."""
    model, classes = _load_model()
    base_code = get_base_language(expected_language)
    language_group = next(
        (language_group for language_group in _CONFUSABLE_LANGUAGES if base_code in language_group),
        {base_code},
    )
    expected_indices = [index for index, code in enumerate(classes) if code in language_group]
    if not expected_indices or not lines:
        return np.zeros(len(lines), np.bool_), Counter()
    encoded_lines = [
        (line.lower() if line.isupper() else line)[:MAX_LINE_LENGTH].encode() for line in lines
    ]
    lengths = np.fromiter(map(len, encoded_lines), np.int64, len(encoded_lines))
    scores = _compute_language_scores(
        model, np.frombuffer(b"".join(encoded_lines), np.uint8), np.cumsum(lengths)
    )
    margins = (scores.max(1) - scores[:, expected_indices].max(1)) / np.sqrt(lengths + 1)
    votes = Counter(classes[index] for index in scores.argmax(1)[margins > VOTE_MARGIN])
    votes[base_code] = int((margins == 0).sum())
    return margins > DROP_MARGIN, votes


def hash_language_query(lines: Sequence[str], expected_language: str) -> str:
    """Return a digest of the arguments of `identify_languages`, its model and its thresholds."""
    query = "\n".join([_describe_classifier(), expected_language, *lines])
    return xxh3_128_hexdigest(query.encode())


def predict_languages(
    lines: Sequence[str],
    expected_language: str,
    cached_predictions: Mapping[str, LanguagePrediction],
) -> LanguagePrediction:
    """Call `identify_languages`, unless `cached_predictions` has the digest of its arguments."""
    if (digest := hash_language_query(lines, expected_language)) in cached_predictions:
        return cached_predictions[digest]
    is_wrong_language, votes = identify_languages(lines, expected_language)
    return LanguagePrediction(digest, np.flatnonzero(is_wrong_language).tolist(), dict(votes))


@cache
def _describe_classifier() -> str:
    groups = list(map(sorted, _CONFUSABLE_LANGUAGES))
    return repr([version("py3langid"), DROP_MARGIN, VOTE_MARGIN, MAX_LINE_LENGTH, groups])


def check_languages(
    corpus_name: str, language_codes: tuple[str, str], votes: Sequence[Counter[str]]
) -> None:
    """Raise UserError if `votes` show that a side of the corpus is mostly in another language."""
    detected_codes = []
    for code, side_votes in zip(language_codes, votes, strict=True):
        base_code = get_base_language(code)
        top_code, top_count = max(
            side_votes.items(), key=lambda item: item[1], default=(base_code, 0)
        )
        detected_codes.append(
            top_code
            if top_count >= max(3, 2 * side_votes[base_code], side_votes.total() / 2)
            else base_code
        )
    expected_codes = list(map(get_base_language, language_codes))
    if detected_codes == expected_codes[::-1] != expected_codes:
        raise UserError(
            f"{corpus_name}: the sides seem to be swapped. The {language_codes[0]} side is in "
            f"{get_language_name(detected_codes[0])} and the {language_codes[1]} side in "
            f"{get_language_name(detected_codes[1])}."
        )
    for code, detected_code in zip(language_codes, detected_codes, strict=True):
        if detected_code != get_base_language(code):
            raise UserError(
                f"{corpus_name}: the {code} side is mostly in {get_language_name(detected_code)}, "
                "so it is probably the wrong file or column. To disable this check, set "
                "`clean: {language: false}`."
            )


@compile_kernel
def _compute_language_scores(
    model: _LanguageIdModel, text: NDArray[np.uint8], line_ends: NDArray[np.int64]
) -> NDArray[np.float32]:
    """Return naive Bayes scores [lines, languages] over the byte n-grams the automaton matches.

    `text` holds the concatenated UTF-8 lines, and `line_ends` the end offset of each.
    """
    transitions, state_rows, state_features, weights, priors = model
    scores = np.empty((len(line_ends), len(priors)), np.float32)
    feature_counts = np.zeros(len(weights), np.uint16)
    active_features = np.empty(4 * MAX_LINE_LENGTH, np.uint32)
    log_counts = np.log1p(np.arange(4 * MAX_LINE_LENGTH + 1)).astype(np.float32)
    for line_index in range(len(line_ends)):
        state, active_count = 0, 0
        for position in range(
            line_ends[line_index - 1] if line_index else 0, line_ends[line_index]
        ):
            state = transitions[state_rows[state] * 256 + text[position]]
            feature = state_features[state]
            if feature >= 0:
                active_features[active_count] = feature
                active_count += feature_counts[feature] == 0
                feature_counts[feature] += 1
        for language_index in range(len(priors)):
            scores[line_index, language_index] = priors[language_index]
        for index in range(active_count):
            feature = active_features[index]
            weight = log_counts[feature_counts[feature]]
            feature_counts[feature] = 0
            for language_index in range(len(priors)):
                scores[line_index, language_index] += weight * weights[feature, language_index]
    return scores
