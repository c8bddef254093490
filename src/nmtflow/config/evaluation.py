"""Config sections for decoding and evaluating the test sets."""

from nmtflow.config.base import BaseConfig, Count, PositiveFloat


class DecodingConfig(BaseConfig):
    """Beam search options for translating the test sets."""

    beam: Count = 5
    """The beam size."""
    length_penalty: PositiveFloat = 1.0
    """The exponent of length normalization: scores are divided by the length to this power."""


class EvaluationConfig(BaseConfig):
    """Metrics in addition to those of sacreBLEU."""

    terms: str | None = None
    """A terminology file (CSV, TSV or TBX) for term accuracy, which measures how often a model
    produces these terms without being given the dictionary.
    """
    comet: str | None = None
    """The name of a COMET model, such as `Unbabel/wmt22-comet-da`. It requires the `comet-score`
    program.
    """
