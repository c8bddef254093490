"""The base class and the field types that all config sections share."""

import re
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints

NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_+.-]*"


class BaseConfig(BaseModel):
    """An immutable config section that rejects unknown keys.

    The docstring of each field is its description in docs/settings.md.
    """

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
    )


def _expand_count(value: Any) -> Any:
    """Convert a string such as `50k` or `1.5M` to an integer, and return other values as is."""
    if isinstance(value, str) and (match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([kKmM])", value)):
        return round(float(match[1]) * (1_000 if match[2] in "kK" else 1_000_000))
    return value


Count = Annotated[int, BeforeValidator(_expand_count), Field(gt=0)]
Seed = Annotated[int, Field(ge=0, lt=1 << 64)]
"""A random seed. torch accepts 64 bits."""
PositiveFloat = Annotated[float, Field(gt=0)]
Proportion = Annotated[float, Field(ge=0, le=1)]
Name = Annotated[str, StringConstraints(pattern=f"^{NAME_PATTERN}$")]
