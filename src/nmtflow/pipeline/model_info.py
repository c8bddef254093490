"""The description of one model in a config: its origin, its data and its vocabulary."""

from dataclasses import dataclass, field
from typing import Any

from nmtflow.config.commands import CommandConfig
from nmtflow.config.derived_models import FineTuningConfig
from nmtflow.config.model import ModelConfig, VocabularyConfig
from nmtflow.utils.errors import UserError


@dataclass(frozen=True)
class VocabularySource:
    units: VocabularyConfig | None = None
    """The settings of a vocabulary that is learned from the reference corpus."""
    adopted_model: str | None = None
    """An existing model whose tokenizers and vocabulary are used instead."""
    extended_model: str | None = None
    """An adapted model whose words are added to either."""

    @property
    def suffix(self) -> str:
        """The end of the name of an `encode` job."""
        if self.extended_model:
            return f"@extend.{self.extended_model}"
        if self.units:
            size = self.units.vocabulary_size or "auto"
            return f".{self.units.case}-{self.units.vocabulary}-{size}"
        return self.tokenizer_suffix

    @property
    def tokenizer_suffix(self) -> str:
        """The end of the name of a `tokenize` or `align` job."""
        return f"@adopt.{self.adopted_model}" if self.adopted_model else ""


@dataclass(frozen=True)
class TrainingData:
    """What a model is trained on, and is retrained on after pruning."""

    corpora: dict[str, str]
    """By their role in the `train` job."""
    vocabulary: VocabularySource
    dev_set: str | None
    reference: str = "R"
    settings: dict[str, Any] = field(default_factory=dict)
    excluded_sets: list[str] = field(default_factory=list)
    """A domain's sets, which the generic corpus was not filtered against."""

    @property
    def is_encoded(self) -> bool:
        """False for a Hugging Face model, whose `train` job applies the model's own tokenizer."""
        return "pretrained" not in self.settings


@dataclass(frozen=True)
class ModelInfo:
    kind: str
    """teacher, reverse, student, ensemble, pruned, adapted, quantized, fused, post-editor, or
    baseline for a post-editor's unedited drafts."""
    stage: str | None
    """The stage that writes the model's directory."""
    data_label: str
    test_sets: dict[str, str]
    parent: str | None = None
    settings: ModelConfig | FineTuningConfig | None = None
    """Of its own training, if it has one."""
    training_data: TrainingData | None = None
    """None if the model cannot be trained further."""
    huggingface: dict[str, Any] | None = None
    """For a Hugging Face model: the keyword arguments of its translator."""
    facts: dict[str, Any] = field(default_factory=dict)
    """For the report, such as the pruned fraction."""
    command: CommandConfig | None = None
    """The program that translates in place of a model directory."""

    @property
    def is_from_huggingface(self) -> bool:
        """Whether it is a Hugging Face model, as adopted or after fine-tuning."""
        data = self.training_data
        return self.huggingface is not None or bool(data and not data.is_encoded)


def check_ensemble_members(members: dict[str, ModelInfo]) -> None:
    vocabulary_settings = {}
    for name, model in members.items():
        if model.is_from_huggingface:
            raise UserError(f"{name} is a Hugging Face model, which cannot be in an ensemble.")
        if model.kind == "fused":
            raise UserError(f"{name} has a language model. Fuse the whole ensemble instead.")
        if model.training_data and (units := model.training_data.vocabulary.units):
            vocabulary_settings[name] = units.model_dump()
    for name, settings in vocabulary_settings.items():
        first_name, first_settings = next(iter(vocabulary_settings.items()))
        for key, value in settings.items():
            if value != first_settings[key]:
                raise UserError(
                    f"{name} has {key} {value} and {first_name} has {first_settings[key]}. "
                    "The models of an ensemble need the same."
                )
