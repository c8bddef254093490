"""The top-level config: the shared sections and the settings of each language pair."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from nmtflow.config.base import BaseConfig, Name
from nmtflow.config.data import (
    AlignmentConfig,
    CleaningConfig,
    CorpusConfig,
    DatasetConfig,
    DistillationConfig,
    HoldoutConfig,
    MixConfig,
    TestSetConfig,
    check_weights,
)
from nmtflow.config.derived_models import (
    AdaptedModelConfig,
    FusedModelConfig,
    PostEditorConfig,
    PrunedModelConfig,
)
from nmtflow.config.evaluation import DecodingConfig, EvaluationConfig
from nmtflow.config.model import ModelConfig, StudentConfig, TeacherConfig
from nmtflow.config.site import SiteConfig
from nmtflow.config.text import TextConfig
from nmtflow.utils.errors import UserError

MODEL_SECTIONS = (
    "students",
    "ensembles",
    "pruned",
    "adapted",
    "quantized",
    "fused",
    "post_editors",
)
"""The sections that map model names to model settings."""
CHECKPOINT_ENSEMBLE_SUFFIX = "-checkpoints"


class SharedConfig(BaseConfig):
    """The sections at the top level of the config. Each language pair can override them."""

    clean: CleaningConfig = CleaningConfig()
    """Configures the normalization and filtering of the corpora."""
    holdout: HoldoutConfig = HoldoutConfig()
    """Configures the dev and test sets that are split off the corpora."""
    mix: MixConfig = MixConfig()
    """Configures how the reference corpus R is sampled from the corpora."""
    text: TextConfig = TextConfig()
    """Configures tokenization, entity placeholders and politeness."""
    align: AlignmentConfig = AlignmentConfig()
    """Configures word alignment."""
    teacher: TeacherConfig = TeacherConfig()
    """Defines the model that is trained on the reference corpus."""
    distill: DistillationConfig = DistillationConfig()
    """Configures the re-translation that produces the automatic corpus A."""
    students: dict[Name, StudentConfig] = {}
    """Defines student models by name. A language pair removes one by setting it to `null`."""
    decode: DecodingConfig = DecodingConfig()
    """Configures the beam search that translates the test sets."""
    evaluation: EvaluationConfig = EvaluationConfig()
    """Configures metrics in addition to those of sacreBLEU."""
    back_translate: dict[Name, CorpusConfig] = {}
    """Lists monolingual target-language corpora by name. The `reverse` model translates them, which
    produces the back-translated corpus B.
    """
    reverse: TeacherConfig | None = None
    """Defines the model for the opposite direction. By default it has the teacher's settings."""
    forward_translate: dict[Name, CorpusConfig] = {}
    """Lists monolingual source-language corpora by name. Their translation, the corpus F, is added
    to the training data wherever A is used.
    """
    adapted: dict[Name, AdaptedModelConfig] = {}
    """Defines domain-adapted models by name."""
    pruned: dict[Name, PrunedModelConfig] = {}
    """Defines pruned models by name."""
    ensembles: dict[Name, Annotated[list[Name], Field(min_length=2)]] = {}
    """Defines ensembles by name, as in `{both: [teacher, student]}`. Each lists two or more models
    with the same vocabulary and case mode.
    """
    quantized: dict[Name, Name] = {}
    """Defines copies of models with int8 weights, which take a quarter of the size. It maps the
    name of each copy to its source model, as in `{small: student}`.
    """
    fused: dict[Name, FusedModelConfig] = {}
    """Defines models with shallow fusion of an n-gram language model, by name."""
    post_editors: dict[Name, PostEditorConfig] = {}
    """Defines automatic post-editing models by name."""

    @model_validator(mode="after")
    def _check_model_names(self) -> Self:
        self.get_model_config_paths()
        return self

    def get_model_config_paths(self) -> dict[str, str]:
        """Map each model name to its config path. Raise ValueError if a name is used twice."""
        config_paths = {"teacher": "teacher"}
        if self.back_translate or self.reverse:
            config_paths["reverse"] = "reverse"
        trained_models: dict[str, ModelConfig] = {"teacher": self.teacher, **self.students}
        names_by_section = {section: getattr(self, section) for section in MODEL_SECTIONS}
        names_by_section["checkpoints"] = [
            name + CHECKPOINT_ENSEMBLE_SUFFIX
            for name in trained_models
            if trained_models[name].checkpoints
        ]
        for section, names in names_by_section.items():
            for name in sorted(names):
                if name in config_paths:
                    raise ValueError(
                        f"a model in {section} cannot be called {name}: the name is already in use"
                    )
                config_paths[name] = f"{section}.{name}"
        return config_paths


class PairConfig(SharedConfig):
    """The settings of one language pair: an entry of `pairs`."""

    corpora: dict[Name, CorpusConfig] = Field(min_length=1)
    """The training corpora by name."""
    dev: DatasetConfig | None = None
    """The validation set. By default it is split off the corpora."""
    test: dict[Name, TestSetConfig] = {}
    """The test sets by name. They are scored, and their sentences are removed from the training
    data. By default one test set is split off the corpora.
    """
    evaluate: dict[Name, TestSetConfig] = {}
    """Additional test sets by name. They are scored but not removed from the training data, so
    adding one causes no retraining.
    """
    note: str = ""
    """A text that is shown at the top of the report."""

    @model_validator(mode="after")
    def _check_datasets(self) -> Self:
        check_weights(self.corpora.values())
        if duplicate_names := sorted(set(self.test or ["holdout"]) & set(self.evaluate)):
            raise ValueError(
                f"{duplicate_names[0]} is the name of a set under both test and evaluate"
            )
        test_sets: dict[str, object] = {**(self.test or {"holdout": None}), **self.evaluate}
        models: list[AdaptedModelConfig | PostEditorConfig] = [
            *self.adapted.values(),
            *self.post_editors.values(),
        ]
        for name, test_set in (item for model in models for item in model.test.items()):
            if test_sets.setdefault(name, test_set) != test_set:
                raise ValueError(f"two different test sets are called {name}")
        return self


class ExperimentConfig(BaseConfig):
    """A loaded config, with the shared sections merged into each pair and all paths absolute."""

    results: Path
    pairs: dict[str, PairConfig]
    site: SiteConfig

    def list_targets(self) -> list[str]:
        """Return the name of each language pair, and of each model as `pair/model`."""
        model_targets = (
            f"{name}/{model}"
            for name, pair in self.pairs.items()
            for model in pair.get_model_config_paths()
        )
        return [*self.pairs, *model_targets]

    def select_pairs(self, targets: list[str] | None) -> list[str]:
        """Return the language pairs that `targets` refer to, or all pairs if there are no
        targets.
        """
        for target in targets or ():
            if target not in self.list_targets():
                valid_targets = self.list_targets() if "/" in target else self.pairs
                raise UserError(
                    f"{target} is not in the config. Valid targets: {', '.join(valid_targets)}."
                )
        return list(dict.fromkeys(target.partition("/")[0] for target in targets or self.pairs))
