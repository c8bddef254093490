"""Generate docs/cli.md, docs/rules.md and the rule graph in README.md from the code."""

import argparse
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import chdir
from enum import Enum
from itertools import groupby
from pathlib import Path
from typing import Any

import typer
from snakemake.api import SnakemakeApi
from snakemake.settings.types import ConfigSettings, OutputSettings, ResourceSettings

from nmtflow import SNAKEFILE
from nmtflow.cli import app

ROOT = Path(__file__).resolve().parents[1]
DEMO_CONFIG = ROOT / "config" / "config.yaml"
GRAPH_PATTERN = re.compile(r"(?s)(?<=<!-- rule graph: start -->\n).*(?=<!-- rule graph: end -->)")
PREDECESSOR_INPUT = "predecessor"
"""The workflow adds this input to every stage, only to order the jobs on a cluster."""

CLI_INTRODUCTION = """\
# Command reference

This page lists every command and option. `make docs` generates it from the code, and
`nmtflow COMMAND --help` prints the same text. An option marked as repeatable can be given more than
once. `nmtflow --version` prints the installed version.
"""
RULES_INTRODUCTION = """\
# Rule reference

This page lists every Snakemake rule of the workflow. `make docs` generates it from `rules/*.smk`.
[Extending the workflow](extending.md) explains how to run a rule and how to add your own.

A rule writes its outputs to `results/<pair>/stages/<rule>/<job>/<fingerprint>/`, unless a full path
is shown. Those outputs are links into the [store](formats.md#the-store), and the
[fingerprint](glossary.md#the-workflow) changes with the job's settings and inputs. Your own rules
should therefore read the stable paths that the `publish_*` rules write. A trailing `/` marks a
directory. An input is empty if the job's settings do not need it.
"""


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(
        "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n" for cells in lines
    )


def iter_commands(group: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    """Yield the full name and the command object of each leaf command under `group`."""
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from iter_commands(command, f"{prefix} {name}")
        else:
            yield f"{prefix} {name}", command


def format_parameter(parameter: Any, context: typer.Context) -> tuple[str, str, str]:
    """Return the syntax, default and description cells of one argument or option."""
    signature, _ = parameter.get_help_record(context)
    if parameter.param_type_name == "argument":
        syntax = signature.partition(" ")[0].upper()
    else:
        syntax = re.sub(r"list\[(\w+)\]| range", r"\1", signature)
    default = parameter.default.value if isinstance(parameter.default, Enum) else parameter.default
    if parameter.required:
        default_cell = "required"
    elif isinstance(default, bool):
        default_cell = "on" if default else "off"
    else:
        default_cell = "" if default in (None, "") else f"`{default}`"
    sentences = [parameter.help or ""]
    if parameter.min is not None:
        sentences.append(f"Minimum: {parameter.min}.")
    if parameter.max is not None:
        sentences.append(f"Maximum: {parameter.max}.")
    if parameter.multiple:
        sentences.append("Repeatable.")
    return f"`{syntax}`", default_cell, " ".join(sentences).strip()


def format_command(name: str, command: Any) -> str:
    context = typer.Context(command, info_name=name)
    usage = re.sub("[{}]", "", " ".join(command.collect_usage_pieces(context))).upper()
    rows = [format_parameter(parameter, context) for parameter in command.params]
    table = format_table(["Argument or option", "Default", "Description"], rows)
    return f"## {name}\n\n{command.help}\n\n```\n{name} {usage}\n```\n\n{table}"


def generate_cli_page() -> str:
    commands = list(iter_commands(typer.main.get_command(app), "nmtflow"))
    overview = format_table(
        ["Command", "Purpose"],
        (
            (f"[`{name}`](#{name.replace(' ', '-')})", " ".join(command.help.split()))
            for name, command in commands
        ),
    )
    return "\n".join([CLI_INTRODUCTION, overview, *(format_command(*item) for item in commands)])


def parse_rules() -> list[Any]:
    """Return the rules of rules/*.smk, in the order of their definition."""
    with (
        tempfile.TemporaryDirectory() as work_directory,
        chdir(work_directory),
        SnakemakeApi(OutputSettings(enable_file_logging=False)) as api,
    ):
        config = ConfigSettings(config={"results": "results"}, configfiles=[DEMO_CONFIG])
        workflow_api = api.workflow(ResourceSettings(cores=1), config, snakefile=Path(SNAKEFILE))
        rules = workflow_api._workflow.rules
        return [rule for rule in rules if str(rule.snakefile).endswith(".smk")]


def format_output(rule_name: str, output_name: str, path: Any) -> str:
    """Return the output's name and path. The path is relative to the usual job directory."""
    pattern = re.sub(r"\{(\w+),(?:[^{}]|\{[^{}]*\})*\}", r"{\1}", str(path))
    pattern = re.sub(rf".*/stages/{rule_name}/[^/]+/\{{fingerprint\}}/", "", pattern)
    pattern = re.sub(r"\{(\w+)\}", r"<\1>", pattern)
    return f"`{output_name}`: `{pattern}{'/' * bool(path.is_directory)}`"


def format_rule(rule: Any) -> tuple[str, str, str, str]:
    """Return the name, docstring, inputs and outputs cells of one rule."""
    input_names = [name for name in rule.input.keys() if name != PREDECESSOR_INPUT]  # noqa: SIM118
    return (
        f"`{rule.name}`",
        " ".join(rule.docstring.split()),
        ", ".join(f"`{name}`" for name in input_names),
        "<br>".join(format_output(rule.name, *output) for output in rule.output.items()),
    )


def generate_rules_page() -> str:
    sections = [RULES_INTRODUCTION]
    for file_name, rules in groupby(parse_rules(), lambda rule: Path(str(rule.snakefile)).name):
        table = format_table(["Rule", "Purpose", "Inputs", "Outputs"], map(format_rule, rules))
        sections.append(f"## rules/{file_name}\n\n{table}")
    return "\n".join(sections)


def is_edge_shown(source: str, target: str) -> bool:
    """Hide targets, publishing, self-loops and the statistics that most rules send to `report`."""
    if any(name == "all" or name.startswith("publish_") for name in (source, target)):
        return False
    return source != target and (target != "report" or source == "evaluate")


def generate_rule_graph() -> str:
    """Return the rule graph of the demo config as a Mermaid block."""
    command = [sys.executable, "-m", "snakemake", "--snakefile", SNAKEFILE]
    command += ["--configfile", str(DEMO_CONFIG), "--config", "results=results"]
    command += ["--rulegraph", "mermaid-js"]
    with tempfile.TemporaryDirectory() as work_directory:
        completed = subprocess.run(command, cwd=work_directory, capture_output=True, text=True)
    if completed.returncode:
        sys.exit(f"snakemake --rulegraph failed:\n{completed.stderr}")
    rule_names = dict(re.findall(r"(id\d+)\[(.+)\]", completed.stdout))
    edges = sorted(
        (rule_names[source], rule_names[target])
        for source, target in re.findall(r"(id\d+) --> (id\d+)", completed.stdout)
    )
    lines = [
        f"    {source} --> {target}\n" for source, target in edges if is_edge_shown(source, target)
    ]
    return f"```mermaid\nflowchart LR\n{''.join(lines)}```\n"


def generate_readme() -> str:
    graph = generate_rule_graph()
    readme, count = GRAPH_PATTERN.subn(lambda _: graph, (ROOT / "README.md").read_text("utf-8"))
    if not count:
        sys.exit("README.md lacks the `rule graph: start` and `rule graph: end` markers.")
    return readme


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if a file is out of date")
    is_check = parser.parse_args().check
    texts = {
        "README.md": generate_readme(),
        "docs/cli.md": generate_cli_page(),
        "docs/rules.md": generate_rules_page(),
    }
    stale_names = [
        name
        for name, text in texts.items()
        if not (ROOT / name).exists() or (ROOT / name).read_text("utf-8") != text
    ]
    if is_check and stale_names:
        sys.exit(f"Out of date: {', '.join(stale_names)}. Run `make docs`.")
    for name in stale_names:
        (ROOT / name).write_text(texts[name], "utf-8")


if __name__ == "__main__":
    main()
