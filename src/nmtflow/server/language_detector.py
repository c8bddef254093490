"""Language identification among the served languages, for requests with `source: auto`."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from nmtflow.config.names import get_base_language

MAX_DETECTION_CHARACTERS = 1000
"""Only this prefix of a text is classified."""


class LanguageDetector:
    def __init__(self, language_codes: Sequence[str]) -> None:
        self._language_codes = language_codes

    def __call__(self, text: str, candidates: Sequence[str]) -> dict[str, Any]:
        """Return the most probable of `candidates`, and its probability in percent.

        The probability is normalized over all served languages.
        """
        probabilities = dict(self._model.rank(text[:MAX_DETECTION_CHARACTERS]))
        language = max(candidates, key=lambda code: probabilities.get(get_base_language(code), 0))
        confidence = 100 * float(probabilities.get(get_base_language(language), 0))
        return {"confidence": round(confidence, 1), "language": language}

    @cached_property
    def _model(self) -> Any:
        from py3langid.langid import MODEL_FILE, LanguageIdentifier

        model = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
        model.set_languages(
            set(map(get_base_language, self._language_codes)) & set(model.labels) or None
        )
        return model
