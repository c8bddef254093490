"""Config sections for derived models: adapted, pruned and fused models, and post-editors."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from nmtflow.config.base import BaseConfig, Count, Name, PositiveFloat, Seed
from nmtflow.config.data import CorpusConfig, DatasetConfig, TestSetConfig, check_weights
from nmtflow.config.model import DropoutRate, ModelConfig, WordVectorsConfig

Sparsity = Annotated[float, Field(gt=0, lt=1)]
PRETRAINED_EPOCHS = 2


class FineTuningConfig(BaseConfig):
    """Fine-tuning of a trained model. All other settings are inherited from the base model."""

    epochs: int = Field(6, ge=0)
    """The number of passes over the training data."""
    steps: Count | None = None
    """Train for exactly this many steps, regardless of `epochs`."""
    learning_rate: PositiveFloat | None = None
    """The peak learning rate. By default it is at most half of the base model's, and lower if the
    batch size is smaller.
    """
    batch_size: Count | None = None
    """The batch size in the base model's `batch_unit`. By default it is the base model's, reduced
    if an epoch would have too few steps.
    """
    dropout: DropoutRate | None = None
    """The dropout probability. By default it is the base model's."""
    seed: Seed = 1
    """The random seed for batching and dropout."""


class AdaptationConfig(FineTuningConfig):
    """Domain adaptation, which the paper calls specialization (Systems, 4.6.1)."""

    epochs: Count = 6
    """The number of passes over the in-domain corpus. A Hugging Face model defaults to 2."""
    generic: Annotated[float, Field(ge=0, le=0.95)] = 0.8
    """The fraction of each epoch that consists of generic data, which is resampled every epoch. 0
    trains on in-domain data only, which is the default for a Hugging Face model and without
    `corpora`.
    """
    lora_rank: Count | None = None
    """Train low-rank adapters (LoRA) of this rank, such as 16, and merge them into the saved model.
    It needs less memory than training all weights, and requires a Hugging Face model.
    """

    def apply_defaults(self, **defaults: float) -> Self:
        """Return a copy with `defaults` for the fields that are not set explicitly."""
        names = defaults.keys() - self.model_fields_set
        return self.model_copy(update={name: defaults[name] for name in names})


class AdaptedModelConfig(AdaptationConfig):
    """A model that is fine-tuned on in-domain corpora."""

    model: Name = "teacher"
    """The name of the base model."""
    corpora: dict[Name, CorpusConfig] = {}
    """The in-domain corpora by name. By default the model is fine-tuned on the reference corpus R,
    and validated on the language pair's dev set.
    """
    dev: DatasetConfig | None = None
    """The in-domain validation set. Without one, the weights of the last step are saved."""
    test: dict[Name, TestSetConfig] = {}
    """The in-domain test sets by name. The base model is also scored on them."""
    embeddings: WordVectorsConfig | None = None
    """Word vectors for in-domain words, as `source` and `target` files. These words are added to
    the vocabulary, which requires `vocabulary: words`.
    """

    @model_validator(mode="after")
    def _check_corpora(self) -> Self:
        if self.corpora:
            check_weights(self.corpora.values())
        elif self.dev or self.test:
            raise ValueError("dev and test require corpora; without it, the pair's own are used")
        return self


class PrunedModelConfig(FineTuningConfig):
    """A model that is pruned by weight magnitude and then retrained (Systems, 5.1)."""

    model: Name = "teacher"
    """The name of the model to prune."""
    share: Sparsity = 0.6
    """The sparsity: the fraction of the entries of the weight matrices that is set to zero."""
    epochs: int = Field(4, ge=0)
    """The number of retraining passes over the base model's data. 0 disables retraining."""
    curve: list[Sparsity] = [0.4, 0.5, 0.6, 0.7]
    """The sparsities at which the model is also scored without retraining."""


class FusedModelConfig(BaseConfig):
    """A model that decodes with shallow fusion of an n-gram language model (Systems, 8.1.1)."""

    model: Name = "teacher"
    """The name of the translation model or ensemble."""
    text: dict[Name, CorpusConfig] = {}
    """Monolingual target-language corpora by name. The language model is estimated from them."""
    order: int = Field(4, ge=2, le=8)
    """The n-gram order of the estimated language model."""
    arpa: str | None = None
    """An existing language model in ARPA format, to use instead of `text`."""
    weight: Annotated[float, Field(ge=0)] | None = None
    """The weight of the language model's score. By default it is tuned on the dev set."""
    dev: DatasetConfig | None = None
    """The dataset on which `weight` is tuned. By default it is the language pair's dev set."""

    @model_validator(mode="after")
    def _check_language_model_source(self) -> Self:
        if bool(self.text) == bool(self.arpa):
            raise ValueError("set either text or arpa")
        return self


class PostEditorConfig(ModelConfig):
    """A model that corrects drafts, the translations of another system (Systems, 4.6.2)."""

    multi_source: bool = True
    """Give the model the source sentence in addition to the draft."""
    drafts_by: Name | None = None
    """The name of a model of this language pair. Its translations of R and of the dev and test sets
    are the drafts.
    """
    train: str | None = None
    """The training data, if `drafts_by` is not set: the common prefix of three files that end in
    `.src`, `.mt` and `.pe`.
    """
    dev: str | None = None
    """The validation set, in the same form as `train`. The score threshold for applying an edit is
    tuned on it.
    """
    test: dict[Name, str] = {}
    """The test sets by name, each in the same form as `train`."""

    @model_validator(mode="after")
    def _check_draft_source(self) -> Self:
        if any(
            bool(dataset) == bool(self.drafts_by) for dataset in (self.train, self.dev, self.test)
        ):
            raise ValueError("set either drafts_by, or train, dev and test")
        return self
