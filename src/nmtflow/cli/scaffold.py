"""Write a new project: a config for the user's corpora, site.yaml and a Snakefile."""

import os
import re
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import yaml

from nmtflow.config.data import REMOTE_PATH_PATTERN, ReaderConfig
from nmtflow.config.merge import ConfigTree, merge_configs
from nmtflow.config.model import load_presets
from nmtflow.config.names import split_language_pair
from nmtflow.corpus.locate import FORMATS_BY_SUFFIX, get_format_suffix
from nmtflow.corpus.read import read_units
from nmtflow.pipeline.user_files import locate_dataset
from nmtflow.utils.errors import UserError, redact_urls

TEACHER_PRESETS = {0: "transformer-tiny", 50_000: "transformer-small", 300_000: "transformer-base"}
"""The default teacher preset, by minimum number of training pairs."""
STUDENT_PRESETS = {
    "transformer-base": "transformer-student",
    "transformer-small": "transformer-small-student",
    "transformer-tiny": "transformer-tiny-student",
    "lstm-paper": "lstm-paper-student",
}
RECIPE_OVERRIDES: dict[str, ConfigTree] = {
    # A long n-best list gives better students, and takes only minutes on a small corpus.
    "transformer-tiny": {
        "distill": {"n_best": 35},
        "students": {"student": {"initialize_from": "teacher"}},
    },
    # This undertrained model generates up to the length limit, which is slow with a wide beam.
    "smoke": {"distill": {"beam": 1}, "decode": {"beam": 2}},
}
MIN_LINES_FROM_SCRATCH = 100_000
"""With fewer source lines, `init` advises against relying on a model trained from scratch."""
FINE_TUNED_NAME = "fine-tuned"
CONFIG_HEADER = (
    "# Paths are relative to this file. `nmtflow run -n` says what a change would redo.\n"
)
SITE_TEMPLATE = """\
# Settings of this machine or cluster. None of them makes a result stale.
# account: my-lab
# cpu_partition: cpu
# gpu_partition: gpu
# qos: normal
# setup: ["module load cuda"]
# rules:
#   train: {gpus: 4, minutes: 720, memory_gb: 64}
"""
SNAKEFILE_TEMPLATE = """\
# `snakemake {pair} --cores 2` and `nmtflow run` both run this file, with config.yaml.
from nmtflow import SNAKEFILE


module nmtflow:
    snakefile:
        SNAKEFILE


use rule * from nmtflow


# Your own rules go here. They can read any result, such as results/{pair}/scores.tsv,
# and can write a corpus that the config names.
"""


@dataclass(frozen=True)
class ProjectOptions:
    """The arguments of `nmtflow init`."""

    directory: Path
    pairs: list[str]
    train: list[str]
    dev: str | None = None
    test: Sequence[str] = ()
    monolingual: Sequence[str] = ()
    preset: str | None = None
    teacher: str | None = None


def write_project(options: ProjectOptions) -> list[str]:
    """Return the messages for the user. Existing files are not overwritten."""
    directory, preset = options.directory, options.preset
    config_path = directory / "config.yaml"
    if config_path.exists():
        raise UserError(f"{config_path} exists already. Edit it, or choose another directory.")
    if preset and preset not in load_presets():
        raise UserError(f"{preset} is not a preset. The presets are {', '.join(load_presets())}.")
    config: dict[str, Any] = {"pairs": {}}
    recipes, notes = {}, []
    for pair in options.pairs:
        config["pairs"][pair] = _describe_datasets(options, pair)
        describe_recipe = _describe_fine_tuning if options.teacher else _describe_training
        recipes[pair], note = describe_recipe(options, pair)
        notes.append(note)
    is_shared = all(recipe == recipes[options.pairs[0]] for recipe in recipes.values())
    for pair, recipe in recipes.items():
        (config if is_shared else config["pairs"][pair]).update(recipe)
    directory.mkdir(parents=True, exist_ok=True)
    config_text = CONFIG_HEADER + yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
    texts = {
        "site.yaml": SITE_TEMPLATE,
        "Snakefile": SNAKEFILE_TEMPLATE.format(pair=options.pairs[0]),
        "config.yaml": config_text,
    }
    for name, text in texts.items():
        if not (directory / name).exists():
            (directory / name).write_text(text, "utf-8")
    if options.teacher:
        summary = f"which fine-tunes {options.teacher} and distills it into a student"
    else:
        presets = dict.fromkeys(recipe["teacher"]["preset"] for recipe in recipes.values())
        summary = f"with the preset {' and '.join(presets)}"
    return [f"Wrote {config_path}, {summary}.", *filter(None, notes)]


def _describe_datasets(options: ProjectOptions, pair: str) -> dict[str, Any]:
    """Return the dataset sections of `pair`, after checking that their local files exist."""
    directory, (source, target) = options.directory, split_language_pair(pair)
    _locate_local_files(
        [*options.train, *options.test, *filter(None, [options.dev])], source, target
    )
    _locate_local_files(options.monolingual, source, source)
    sections = {
        "corpora": _assign_dataset_names(options.train, directory),
        "dev": options.dev and _make_relative_path(directory, options.dev),
        "test": _assign_dataset_names(options.test, directory),
        "forward_translate": _assign_dataset_names(options.monolingual, directory),
    }
    return {name: section for name, section in sections.items() if section}


def _describe_training(options: ProjectOptions, pair: str) -> tuple[dict[str, Any], str]:
    """Return the sections that train a teacher and a student from scratch, and a note or ""."""
    preset, note = options.preset, ""
    if not preset:
        pair_count = _count_lines(options.train, *split_language_pair(pair))
        preset = _select_teacher_preset(pair_count)
        if 0 < pair_count < MIN_LINES_FROM_SCRATCH:
            note = (
                f"{pair} has only {pair_count:,} pairs. At that size, fine-tuning a pretrained "
                "model is better than training from scratch: run init with --teacher and an "
                f"OPUS-MT, NLLB, M2M-100 or T5 model, as in --teacher Helsinki-NLP/opus-mt-{pair}."
            )
    student = {"preset": STUDENT_PRESETS.get(preset, preset), "data": "A"}
    models = {"teacher": {"preset": preset}, "students": {"student": student}}
    return merge_configs(models, deepcopy(RECIPE_OVERRIDES.get(preset, {}))), note


def _describe_fine_tuning(options: ProjectOptions, pair: str) -> tuple[dict[str, Any], str]:
    """Return the sections that fine-tune `options.teacher` and distill it, and a note or ""."""
    source, target = split_language_pair(pair)
    line_count = _count_lines(options.train, source, target)
    line_count += _count_lines(options.monolingual, source, source)
    preset = options.preset or STUDENT_PRESETS[_select_teacher_preset(line_count)]
    recipe = {
        "teacher": _describe_teacher(str(options.teacher), (source, target), options.directory),
        "adapted": {FINE_TUNED_NAME: {"model": "teacher"}},
        "distill": {"teacher": FINE_TUNED_NAME},
        "students": {"student": {"preset": preset, "data": "R+A"}},
    }
    if not (options.dev and options.test):
        # The default share would leave a translation memory with a few dozen pairs in each set.
        recipe["holdout"] = {"share": 0.05, "size": 1000}
    note = (
        f"{pair} has only {line_count:,} source lines, so the student will score below the "
        f"model `{FINE_TUNED_NAME}`. Add in-domain text with --monolingual, or build that model "
        f"alone with `nmtflow run {pair}/{FINE_TUNED_NAME}`."
    )
    return recipe, note if 0 < line_count < MIN_LINES_FROM_SCRATCH else ""


def _describe_teacher(name: str, languages: tuple[str, str], directory: Path) -> dict[str, str]:
    """Return the `teacher` section for a model directory or a Hub name. Nothing is downloaded."""
    from nmtflow.models.pretrained import PretrainedModel, is_pretrained_model

    if not is_pretrained_model(name) and not (Path(name) / "text.json").is_file():
        raise UserError(
            f"--teacher {name} is neither the directory of a single model nor a name on Hugging "
            "Face, such as google-t5/t5-small."
        )
    if not Path(name).is_dir():
        return {"huggingface": name}
    if is_pretrained_model(name):
        PretrainedModel.from_name_or_path(name, languages)
    return {"folder": _make_relative_path(directory, name)}


def _locate_local_files(paths: Sequence[str], source: str, target: str) -> list[list[Path]]:
    local_paths = (path for path in paths if not REMOTE_PATH_PATTERN.match(path))
    return [locate_dataset(Path(path), (source, target)) for path in local_paths]


def _count_lines(paths: Sequence[str], source: str, target: str) -> int:
    """Return the line count of the corpora `paths`, up to the largest key of TEACHER_PRESETS."""
    max_count = max(TEACHER_PRESETS)
    # The size of a download is not known yet.
    if any(REMOTE_PATH_PATTERN.match(path) and not path.startswith("synthetic:") for path in paths):
        return max_count
    units = (
        unit
        for files in _locate_local_files(paths, source, target)
        for unit in read_units(files, source, target, ReaderConfig(unconfirmed=True))
    )
    return sum(1 for _ in islice(units, max_count))


def _select_teacher_preset(pair_count: int) -> str:
    return TEACHER_PRESETS[max(count for count in TEACHER_PRESETS if count <= pair_count)]


def _assign_dataset_names(paths: Sequence[str], config_directory: Path) -> dict[str, str]:
    """Map a unique dataset name, derived from each file name, to its path in the config."""
    paths_by_name: dict[str, str] = {}
    for path in paths:
        stem = Path(redact_urls(path)).name
        stem = (
            stem[: stem.lower().rindex(get_format_suffix(stem))]
            if get_format_suffix(stem) in FORMATS_BY_SUFFIX
            else stem
        )
        name = base_name = re.sub(r"[^A-Za-z0-9_.+-]+", "-", stem).strip("-_.+") or "corpus"
        while name in paths_by_name:
            name = f"{base_name}-{len(paths_by_name) + 1}" if name == base_name else f"{name}+"
        paths_by_name[name] = _make_relative_path(config_directory, path)
    return paths_by_name


def _make_relative_path(config_directory: Path, path: str) -> str:
    """Return `path` relative to `config_directory`, unless it is remote or absolute."""
    if REMOTE_PATH_PATTERN.match(path) or Path(path).is_absolute():
        return path
    return os.path.relpath(Path(path).absolute(), config_directory.resolve())
