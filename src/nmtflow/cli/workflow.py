"""The commands that work on a config and its results."""

import shlex
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from nmtflow.utils.errors import UserError

if TYPE_CHECKING:
    from nmtflow.config.experiment import ExperimentConfig

Pairs = Annotated[
    list[str] | None,
    typer.Argument(help="Language pairs, or one model as en-de/teacher; by default all."),
]
ConfigFile = Annotated[Path, typer.Option("--configfile", help="The config.")]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", help="key.path=value, over the config.")
]
CONFIG = Path("config.yaml")


class PassThroughCommand(TyperCommand):
    """Keeps what follows `--` apart, for Snakemake."""

    def parse_args(self, context: Any, arguments: list[str]) -> list[str]:
        end = arguments.index("--") if "--" in arguments else len(arguments)
        context.meta["passed on"] = arguments[end + 1 :]
        return super().parse_args(context, arguments[:end])


def init_project(
    directory: Annotated[Path, typer.Argument(help="Where the files are written.")],
    pair: Annotated[list[str], typer.Option(help="Such as en-de. Repeat it for more pairs.")],
    train: Annotated[list[str], typer.Option(help="A prefix, a file with both sides, or a URL.")],
    dev: Annotated[str | None, typer.Option(help="By default split off the corpus.")] = None,
    test: Annotated[list[str] | None, typer.Option(help="By default split off the corpus.")] = None,
    preset: Annotated[
        str | None,
        typer.Option(help="The teacher's, or with --teacher the student's; by default by size."),
    ] = None,
    teacher: Annotated[
        str | None,
        typer.Option(help="A model to fine-tune and distill: a directory or a Hugging Face name."),
    ] = None,
    monolingual: Annotated[
        list[str] | None,
        typer.Option(help="Source-language text that the teacher translates for the student."),
    ] = None,
) -> None:
    """Write config.yaml, site.yaml and a Snakefile for your corpora."""
    from nmtflow.cli.scaffold import ProjectOptions, write_project

    datasets = train, dev, test or [], monolingual or []
    print(*write_project(ProjectOptions(directory, pair, *datasets, preset, teacher)), sep="\n")
    print(f"Next: cd {shlex.quote(str(directory))} && nmtflow run")


def run_workflow(
    context: typer.Context,
    targets: Annotated[
        list[str] | None,
        typer.Argument(
            help="Pairs, models as en-de/teacher, files or rules; by default all pairs."
        ),
    ] = None,
    configfile: ConfigFile = CONFIG,
    overrides: Overrides = None,
    slurm: Annotated[bool, typer.Option("--slurm", help="Submit the jobs to SLURM.")] = False,
    dry_run: Annotated[
        bool,
        typer.Option("-n", "--dry-run", help="Only list the jobs, with estimates."),
    ] = False,
) -> None:
    """Compute whatever is missing or stale. Arguments after -- go to Snakemake."""
    from nmtflow.cli.launcher import execute_workflow
    from nmtflow.cli.status import print_status
    from nmtflow.config.names import is_language_pair

    experiment, targets = _load_experiment(configfile, overrides), targets or []
    pair_targets = [target for target in targets if is_language_pair(target.partition("/")[0])]
    experiment.select_pairs(pair_targets)
    arguments = context.meta["passed on"]
    options, is_plain = (
        _format_options(configfile, overrides),
        pair_targets == targets and not arguments,
    )
    if dry_run and is_plain:
        from nmtflow.cli.estimates import print_estimates

        print_estimates(experiment, print_status(experiment, targets, options), slurm)
        return
    if is_plain and _has_missing_download(experiment, targets):
        # Shards and resources follow from the files' sizes. A failed download is tried again below.
        command = [sys.executable, "-m", "nmtflow.cli", "run", *targets, *options]
        subprocess.run([*command, "--", "--until", "download"], check=False)
    execute_workflow(experiment, targets, slurm, [*arguments, *["-n"] * dry_run])


def show_status(
    pairs: Pairs = None, configfile: ConfigFile = CONFIG, overrides: Overrides = None
) -> None:
    """Say what is done, running and stale, and why."""
    from nmtflow.cli.status import print_status

    experiment = _load_experiment(configfile, overrides)
    print_status(experiment, pairs or [], _format_options(configfile, overrides))


def compare_results(
    pairs: Pairs = None, configfile: ConfigFile = CONFIG, overrides: Overrides = None
) -> None:
    """List every stored result with its scores, differing settings and significance."""
    from nmtflow.cli.comparison import print_comparison

    print_comparison(_load_experiment(configfile, overrides), pairs or [])


def verify_results(
    pairs: Pairs = None, configfile: ConfigFile = CONFIG, overrides: Overrides = None
) -> None:
    """Check every stored and published result against its digest. It changes nothing."""
    from nmtflow.stage_cache.verification import verify_pair

    experiment, problem_count = _load_experiment(configfile, overrides), 0
    for pair in experiment.select_pairs(pairs):
        results = list(verify_pair(experiment.results / pair))
        problems = [f"  {path} {problem}" for path, problem in results if problem]
        print(f"{pair}: {len(results) - len(problems)} of {len(results)} results are intact")
        print(*problems, sep="\n", end="\n" if problems else "")
        problem_count += len(problems)
    if problem_count:
        raise UserError(
            "`nmtflow run` restores or recomputes what the config needs, and moves edited files to "
            "backups/. `nmtflow gc` deletes the results of earlier settings."
        )


def collect_garbage(
    pairs: Pairs = None,
    configfile: ConfigFile = CONFIG,
    overrides: Overrides = None,
    dry_run: Annotated[bool, typer.Option("-n", "--dry-run", help="Only list it.")] = False,
    yes: Annotated[
        bool,
        typer.Option("-y", "--yes", help="Delete without asking; required without a terminal."),
    ] = False,
) -> None:
    """Free what no current result needs: the results of earlier settings and data."""
    from rich.filesize import decimal

    from nmtflow.cli.launcher import load_rules
    from nmtflow.pipeline.garbage import find_garbage, remove_garbage
    from nmtflow.stage_cache.store import measure_size

    experiment = _load_experiment(configfile, overrides)
    graphs = list(map(load_rules(experiment).load_graph, experiment.select_pairs(pairs)))
    stores = [graph.store for graph in graphs if graph.store.root.exists() and not dry_run]
    locks = [store.acquire_run_lock() for store in stores]
    garbage, total_size = {graph: find_garbage(graph) for graph in graphs}, 0
    for graph, paths in garbage.items():
        for path in paths:
            total_size += (size := measure_size(path))
            print(f"{decimal(size):>12}  {graph.data.pair} {path.name}")
    if not any(garbage.values()):
        print("Nothing to free.")
        return
    print(f"{decimal(total_size)} can be freed.")
    if dry_run:
        return
    if not yes and not sys.stdin.isatty():
        print("Nothing was deleted. Pass --yes to delete without a terminal.")
    elif yes or typer.confirm("Free it?"):
        for graph, paths in garbage.items():
            remove_garbage(graph, paths)
        print(f"Freed {decimal(total_size)}.")
    for lock in locks:
        lock.close()


def _has_missing_download(experiment: "ExperimentConfig", targets: list[str]) -> bool:
    """Return whether a training corpus of the targets' pairs has yet to be downloaded."""
    from nmtflow.stage_cache.store import Store

    for pair in experiment.select_pairs(targets):
        for name, corpus in experiment.pairs[pair].corpora.items():
            if corpus.path.startswith(("http://", "https://", "opus:")):
                store = Store(experiment.results / pair)
                key_inputs = store.read_last_key_inputs(f"download.corpora.{name}")
                if not key_inputs or key_inputs["settings"]["path"] != corpus.path:
                    return True
    return False


def _format_options(configfile: Path, overrides: list[str] | None) -> list[str]:
    options = [] if configfile == CONFIG else [f"--configfile={configfile}"]
    return options + [f"--set={assignment}" for assignment in overrides or ()]


def _load_experiment(configfile: Path, overrides: list[str] | None) -> "ExperimentConfig":
    from nmtflow.config.load import load_experiment
    from nmtflow.config.merge import parse_overrides

    return load_experiment([configfile], parse_overrides(overrides or []))
