"""Generate docs/settings.md from the config classes and the docstrings of their fields."""

import json
from collections.abc import Iterator
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

from nmtflow.config import commands, data, derived_models, evaluation, model, site, text
from nmtflow.config.experiment import PairConfig, SharedConfig

INTRODUCTION = """\
# Settings

Generated from `src/nmtflow/config/` by `make docs`.

A config contains `pairs` and any of the [sections](#sections) below. Each language pair can
override any section. Paths are relative to the config file, except that paths given with `--set` or
`--config` are relative to the working directory. Counts accept suffixes, as in `50k` or `1M`.

| Top-level key | Default | Meaning |
|---|---|---|
| `pairs` | required | The language pairs by name, such as `en-de` or `en-pt-BR`. |
| `data` | the config's directory | The base directory or URL of relative dataset paths. |
| `results` | `results` | The output directory. |
| `site` | `site.yaml` | The optional file with the settings of the machine or cluster. |
"""
TABLES: list[tuple[str, type[BaseModel], type[BaseModel] | None]] = [
    ("Sections", SharedConfig, None),
    ("A pair", PairConfig, SharedConfig),
    ("A dataset: `dev`, and each of `corpora`, `test` and `evaluate`", data.DatasetConfig, None),
    ("A test set, in addition", data.TestSetConfig, data.DatasetConfig),
    (
        "A corpus, also in `back_translate` and `forward_translate`, in addition",
        data.CorpusConfig,
        data.DatasetConfig,
    ),
    ("`clean`", data.CleaningConfig, None),
    ("Each of `score_filters`, in `clean` and `distill`", commands.ScoreFilterConfig, None),
    ("`holdout`", data.HoldoutConfig, None),
    ("`mix`", data.MixConfig, None),
    ("`text`", text.TextConfig, None),
    ("`text.source` and `text.target`", text.LanguageConfig, None),
    ("`align`", data.AlignmentConfig, None),
    (
        "A model: `teacher`, `reverse`, and each of `students` and `post_editors`",
        model.ModelConfig,
        None,
    ),
    ("`teacher` and `reverse`, in addition", model.TeacherConfig, model.ModelConfig),
    ("A student, in addition", model.StudentConfig, model.ModelConfig),
    ("A post-editor, in addition", derived_models.PostEditorConfig, model.ModelConfig),
    ("A model's `embeddings`", model.EmbeddingsConfig, None),
    ("A model's `guided_alignment`", model.GuidedAlignmentConfig, None),
    ("`distill`", data.DistillationConfig, None),
    ("Each of `adapted`", derived_models.AdaptedModelConfig, None),
    ("Each of `pruned`", derived_models.PrunedModelConfig, None),
    ("Each of `fused`", derived_models.FusedModelConfig, None),
    ("`decode`", evaluation.DecodingConfig, None),
    ("`evaluation`", evaluation.EvaluationConfig, None),
    ("site.yaml", site.SiteConfig, None),
    ("Each of `rules` in site.yaml", site.ResourcesConfig, None),
]
"""The title and config class of each table, and the base class whose fields it omits."""


def render_reference() -> str:
    return "\n".join(_iter_lines()) + "\n"


def _iter_lines() -> Iterator[str]:
    yield INTRODUCTION.rstrip()
    for title, config_class, base_class in TABLES:
        yield f"\n## {title}\n\n| Setting | Default | Meaning |\n|---|---|---|"
        for name, field in config_class.model_fields.items():
            if not base_class or name not in base_class.model_fields:
                default = "required" if field.is_required() else _format_value(field.default)
                description = " ".join(str(field.description).split())
                yield f"| `{name}` | {default} | {description}{_format_choices(field.annotation)} |"
    yield "\n## Presets\n\n| Preset | Settings that differ from the defaults |\n|---|---|"
    for name, values in model.load_presets().items():
        overrides = ", ".join(f"{key} {_format_value(value)}" for key, value in values.items())
        yield f"| `{name}` | {overrides} |"
    yield "\n## Default resources\n"
    yield "| Rule | Threads | Memory (GB) | Minutes | GPUs |\n|---|---|---|---|---|"
    for name, resources in [
        *site.DEFAULT_RESOURCES.items(),
        ("all other rules", site.ResourcesConfig()),
    ]:
        numbers = (resources.threads, resources.memory_gb, resources.minutes, resources.gpus)
        cells = " | ".join(f"{value:g}" for value in numbers)
        yield f"| {name} | {cells} |"


def _format_value(value: Any) -> str:
    return "" if isinstance(value, BaseModel) else f"`{json.dumps(value).replace(chr(34), '')}`"


def _format_choices(annotation: Any) -> str:
    """Return a sentence that lists the values of a Literal `annotation`, or an empty string."""
    literal_types = (
        candidate
        for candidate in (annotation, *get_args(annotation))
        if get_origin(candidate) is Literal
    )
    values = get_args(next(literal_types, None)) if get_origin(annotation) is not dict else ()
    return f" Allowed values: {', '.join(f'`{value}`' for value in values)}." if values else ""


if __name__ == "__main__":
    print(render_reference(), end="")
