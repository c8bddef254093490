"""Config sections for one model: its vocabulary, architecture and training."""

from functools import cache
from importlib.resources import files
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import Field, model_validator

from nmtflow.config.base import BaseConfig, Count, Name, PositiveFloat, Proportion, Seed
from nmtflow.config.commands import CommandConfig
from nmtflow.config.text import CaseMode
from nmtflow.utils.errors import UserError

DropoutRate = Annotated[float, Field(ge=0, lt=1)]


@cache
def load_presets() -> dict[str, dict[str, Any]]:
    """Return the settings of each preset in presets.yaml, by preset name."""
    text = files("nmtflow.config").joinpath("presets.yaml").read_text("utf-8")
    return dict(yaml.safe_load(text))


class ArchitectureConfig(BaseConfig):
    """The architecture and the dimensions of the network."""

    architecture: Literal["transformer", "lstm"] = "transformer"
    """The type of encoder-decoder network. The papers use `lstm`."""
    encoder_layers: Count = 6
    """The number of encoder layers."""
    decoder_layers: Count = 6
    """The number of decoder layers."""
    width: Count = 512
    """The dimension of the hidden states."""
    feed_forward: Count = 2048
    """The inner dimension of the feed-forward layers (Transformer only)."""
    heads: Count = 8
    """The number of attention heads (Transformer only)."""
    embedding: Count = 256
    """The dimension of the word embeddings (LSTM only)."""
    bidirectional: bool = True
    """Use a bidirectional encoder, with half of `width` for each direction (LSTM only)."""
    tied_output: bool = True
    """Tie the output projection to the embeddings (LSTM only; the Transformer always does)."""
    dropout: DropoutRate = 0.1
    """The dropout probability on the embeddings and between layers."""
    copying: bool | None = None
    """Train a copy mechanism for source words, instead of replacing unknown words by attention. It
    requires `vocabulary: words`.
    """

    @model_validator(mode="after")
    def _check_width(self) -> Self:
        if self.architecture == "transformer" and self.width % self.heads:
            raise ValueError(f"width {self.width} must be a multiple of heads {self.heads}")
        if self.width % 2:
            raise ValueError(f"width {self.width} must be even")
        return self


class GuidedAlignmentConfig(BaseConfig):
    """An auxiliary loss that trains attention to match the word alignments (Systems, 4.4)."""

    weight: Annotated[float, Field(ge=0, lt=1)] = 0.2
    """The fraction of the total loss that the alignment loss makes up. 0 disables it."""
    decay: Proportion = 1.0
    """The factor by which `weight` is multiplied after each epoch."""
    last_epoch: Count | None = None
    """The last epoch in which the alignment loss is applied. By default it is applied in all."""


class TrainingConfig(BaseConfig):
    """Optimization, batching, validation and checkpoint selection."""

    optimizer: Literal["adam", "sgd"] = "adam"
    """The optimizer. The loss is averaged over tokens with `adam`, and over sentences with `sgd`,
    as in the papers.
    """
    learning_rate: PositiveFloat = 0.0007
    """The peak learning rate."""
    schedule: Literal["linear", "inverse-sqrt", "epoch-decay"] = "linear"
    """The learning rate schedule after warm-up. `linear` decays to zero at the last step,
    `inverse-sqrt` decays with the inverse square root of the step, and `epoch-decay` multiplies the
    rate by `decay` each epoch.
    """
    warmup: int = Field(4000, ge=0)
    """The number of warm-up steps. It is capped at a fifth of all steps."""
    decay: Proportion = 0.5
    """The factor by which `epoch-decay` multiplies the learning rate each epoch."""
    decay_after: Count = 10
    """The last epoch that `epoch-decay` trains at the peak learning rate."""
    weight_decay: float = Field(0.0, ge=0)
    """The weight decay of the weight matrices. With Adam it is decoupled, as in AdamW."""
    clip_norm: PositiveFloat = 1.0
    """The maximum gradient norm. Larger gradients are scaled down to it."""
    label_smoothing: DropoutRate = 0.1
    """The probability mass that label smoothing distributes over the vocabulary."""
    word_dropout: DropoutRate | None = None
    """The probability of masking each token of the source and of the decoder input."""
    consistency: PositiveFloat | None = None
    """The weight of the R-Drop loss, which runs each pair through the network twice and penalizes
    the divergence between the two predictions.
    """
    batch_size: Count = 8192
    """The batch size in `batch_unit`, summed over all GPUs."""
    batch_unit: Literal["tokens", "sentences"] = "tokens"
    """The unit of `batch_size`."""
    accumulate: Count = 1
    """The number of batches whose gradients are accumulated for each optimizer step."""
    max_length: Count = 200
    """The maximum number of subwords on each side. Longer pairs are excluded from training, and
    longer input is split for translation.
    """
    epochs: Count = 20
    """The number of passes over the training data."""
    max_steps: Count | None = None
    """The maximum number of optimizer steps. Training stops there even if epochs remain."""
    stages: Count = 1
    """The number of partitions of the training data. They are trained on in sequence, each for an
    equal fraction of the epochs.
    """
    validate_every: Count = 5000
    """The number of steps between validations. A validation also follows each epoch."""
    metric: Literal["bleu", "perplexity"] = "bleu"
    """The dev set metric that ranks checkpoints: BLEU with greedy decoding, or perplexity."""
    patience: Count | None = 10
    """Stop early after this many validations that improve neither BLEU nor perplexity."""
    average: Count = 5
    """The number of best checkpoints to average. The average is used only if it scores better than
    the best checkpoint.
    """
    guided_alignment: GuidedAlignmentConfig = GuidedAlignmentConfig()
    """Configures the guided alignment loss, as described in its section below."""
    precision: Literal["auto", "bf16", "fp16", "fp32"] = "auto"
    """The floating-point precision of training. `auto` selects bf16 if the hardware supports it,
    and fp16 with loss scaling on older GPUs.
    """
    seed: Seed = 1
    """The random seed for weight initialization, batching and dropout."""


class VocabularyConfig(BaseConfig):
    """The vocabulary and the representation of letter case."""

    vocabulary: Literal["subwords", "words"] = "subwords"
    """The vocabulary type. `subwords` uses SentencePiece. `words` uses a fixed word list and maps
    all other words to the unknown token, as in the papers.
    """
    vocabulary_size: Count | None = None
    """The number of subwords for both languages together, or of words for each language. By default
    it grows with the corpus size.
    """
    case: CaseMode | None = None
    """The representation of letter case: as a word feature, as inline marker tokens, or unchanged
    in the tokens. The default is `feature` for the LSTM and `inline` for the Transformer.
    """


class WordVectorsConfig(BaseConfig):
    """Pretrained word vectors in the text format of word2vec, fastText or GloVe (Systems, 8.2)."""

    source: str | None = None
    """The file of source-language word vectors, in word2vec, fastText or GloVe text format."""
    target: str | None = None
    """The file of target-language word vectors, in word2vec, fastText or GloVe text format."""


class EmbeddingsConfig(WordVectorsConfig):
    """Word vectors that initialize the embeddings. A saved model does not record their paths."""

    frozen: bool = False
    """Freeze the embeddings that the files initialize. Fine-tuning then freezes all embeddings."""


class ModelConfig(VocabularyConfig, TrainingConfig, ArchitectureConfig):
    """The settings that all trained models share."""

    preset: str | None = None
    """The name of a preset that supplies default values. Explicit settings override it."""
    embeddings: EmbeddingsConfig | None = None
    """Initializes the embeddings from pretrained vectors, as described in its section below."""
    checkpoints: Annotated[int, Field(ge=2)] | None = None
    """Also save this many of the best checkpoints as the ensemble `NAME-checkpoints`."""

    @model_validator(mode="after")
    def _check_copying(self) -> Self:
        if self.copying and self.vocabulary != "words":
            raise ValueError("copying requires `vocabulary: words`; subwords have no unknown words")
        return self

    def get_vocabulary_config(self) -> VocabularyConfig:
        """Return the vocabulary settings, with the architecture's default for `case` applied."""
        default_case: CaseMode = "feature" if self.architecture == "lstm" else "inline"
        return VocabularyConfig(
            vocabulary=self.vocabulary,
            vocabulary_size=self.vocabulary_size,
            case=self.case or default_case,
        )

    def get_architecture_config(self) -> ArchitectureConfig:
        return ArchitectureConfig(**self.model_dump(include=set(ArchitectureConfig.model_fields)))

    def get_training_config(self) -> TrainingConfig:
        return TrainingConfig(**self.model_dump(include=set(TrainingConfig.model_fields)))


class TeacherConfig(CommandConfig, ModelConfig):
    """A teacher or reverse model: trained by the pipeline, pretrained, or a command."""

    data: Literal["R", "R+B"] | None = None
    """The training data. By default it is the reference corpus R, plus the back-translated corpus B
    if there is one.
    """
    folder: str | None = None
    """The directory of a pretrained nmtflow or Hugging Face model to use instead of training."""
    huggingface: str | None = None
    """The name of a translation model on the Hugging Face Hub, optionally with `@revision`."""
    prompt: str | None = None
    """The prefix that a Hugging Face model gets before each sentence. By default it is read from
    the model's config.
    """
    codes: tuple[str, str] | None = None
    """The source and target language codes of a multilingual Hugging Face model. Set them if they
    are not detected.
    """

    @model_validator(mode="after")
    def _check_pretrained_model(self) -> Self:
        sources = [name for name in ("folder", "huggingface", "command") if getattr(self, name)]
        if len(sources) > 1:
            raise ValueError(f"set either {sources[0]} or {sources[1]}, not both")
        if sources and (self.checkpoints or self.embeddings):
            raise ValueError(f"checkpoints and embeddings cannot be set with {sources[0]}")
        return self

    def is_pretrained(self) -> bool:
        return bool(self.folder or self.huggingface or self.command)


class StudentConfig(ModelConfig):
    """A model that is trained on the teacher's translations."""

    data: Literal["A", "R+A", "R", "R+B", "A+B", "R+A+B"] = "A"
    """The training data: the automatic corpus A, the reference corpus R, the back-translated corpus
    B, or a combination.
    """
    initialize_from: Name | None = None
    """The name of a Transformer, such as `teacher`, whose weights the student starts from. Both
    need the same `width`, `heads` and vocabulary. By default the weights start at random.
    """

    def check_initial_architecture(self, initial: ArchitectureConfig) -> None:
        """Raise UserError unless the weights of `initial` can initialize this student."""
        if {self.architecture, initial.architecture} != {"transformer"}:
            raise UserError("both models must be Transformers.")
        for name, is_compatible in {
            "width": self.width == initial.width,
            "heads": self.heads == initial.heads,
            "feed_forward": self.feed_forward <= initial.feed_forward,
        }.items():
            if not is_compatible:
                expected = getattr(initial, name)
                raise UserError(
                    f"{self.initialize_from} has {name} {expected}, and the student "
                    f"{getattr(self, name)}. Set `{name}: {expected}`, or remove initialize_from."
                )
