"""Validation of config values, with error messages that name the invalid key."""

import difflib
from collections.abc import Sequence
from types import UnionType
from typing import Any, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError

from nmtflow.utils.errors import UserError

ConfigT = TypeVar("ConfigT", bound=BaseModel)


def validate_config(
    config_class: type[ConfigT],
    values: Any,
    source_name: str,
    key_prefix: Sequence[str] = (),
    extra_keys: Sequence[str] = (),
) -> ConfigT:
    """Return `values` as a `config_class`, or raise a UserError with one line per problem.

    Each line starts with `source_name`, the file or option that supplied the values. `key_prefix`
    is the position of `values` in the config. `extra_keys` are additional top-level keys to suggest
    for a misspelled one.
    """
    try:
        return config_class.model_validate(values)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            *parent_keys, last_key = map(str, problem["loc"] or [""])
            config_path = ".".join(filter(None, [*key_prefix, *parent_keys, last_key]))
            if problem["type"] == "extra_forbidden":
                valid_keys = [
                    *_get_field_names(config_class, parent_keys),
                    *(() if parent_keys else extra_keys),
                ]
                hint = _format_suggestion(last_key, valid_keys, config_path.removesuffix(last_key))
                problems.append(f"{config_path} is not a setting.{hint}")
            elif problem["type"] == "missing":
                problems.append(f"{config_path} is missing.")
            elif problem["type"] == "value_error":
                problems.append(f"{config_path}: {problem['ctx']['error']}.".removeprefix(": "))
            else:
                problems.append(f"{config_path} is {problem['input']!r}. {problem['msg']}.")
        raise UserError("\n".join(f"{source_name}: {problem}" for problem in problems)) from None


def _get_field_names(config_class: type[BaseModel], key_path: Sequence[str]) -> list[str]:
    """Return the field names of the section at `key_path` below `config_class`."""
    keys = iter(key_path)
    for key in keys:
        annotation: Any = config_class.model_fields[key].annotation
        if get_origin(annotation) in (Union, UnionType):
            annotation = get_args(annotation)[0]
        if get_origin(annotation) is dict:
            next(keys)  # Skip the name of the dictionary entry.
        candidate_types = (annotation, *get_args(annotation))
        config_class = next(
            candidate for candidate in candidate_types if hasattr(candidate, "model_fields")
        )
    return list(config_class.model_fields)


def _format_suggestion(key: str, valid_keys: Sequence[str], prefix: str) -> str:
    matches = difflib.get_close_matches(key.lower(), valid_keys, n=1)
    return f" Did you mean {prefix}{matches[0]}?" if matches else ""
