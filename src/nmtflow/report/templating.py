"""Jinja rendering of the HTML templates. All values are autoescaped."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


def render_template(template_name: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("nmtflow.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"format_number": _format_number, "format_duration": _format_duration}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template(template_name).render(**values)


def _format_number(value: float | None, decimals: int = 0) -> str:
    return "–" if value is None else f"{value:,.{decimals}f}"


def _format_duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"
