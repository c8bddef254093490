# Load the config, and define the helpers that all rules use.

import re
import sys
from pathlib import Path

from snakemake.utils import min_version

from nmtflow.config.base import NAME_PATTERN
from nmtflow.config.load import load_experiment
from nmtflow.config.names import LANGUAGE_PATTERN
from nmtflow.pipeline.monitor import exit_on_user_error
from nmtflow.pipeline.resources import RESOURCE_NAMES
from nmtflow.pipeline.rule_graph import PREDECESSOR_INPUT, RuleInput
from nmtflow.pipeline.run import SNAPSHOT_VARIABLE, RunSnapshot, WorkflowRun
from nmtflow.utils.errors import UserError
from nmtflow.utils.startup import configure_garbage_collector

min_version("9.27")


def find_config_files():
    """Return --configfile or the `configfile:` directive, or else config.yaml or the demo."""
    demo_config = Path(workflow.basedir).parent / "config" / "config.yaml"
    default = demo_config if workflow.modifier.is_main_snakefile() else "config.yaml"
    paths = workflow.config_settings.configfiles or workflow.configfiles or [default]
    return list(map(Path, paths))


def extend_shell_prefix(command):
    """Append to the prefix of every job's shell command. Snakemake has no public getter for it."""
    prefix = shell._get_process_prefix(shell.get_executable())
    # Each `use rule` statement executes this file again.
    if not prefix.endswith(command):
        shell.prefix(f"{prefix} {command}".replace("{", "{{").replace("}", "}}"))


def start_run():
    """Return the run of `nmtflow run` or of an earlier `use rule`, or else a new one."""
    if not workflow.is_main_process:
        return WorkflowRun.current or WorkflowRun.from_snapshot()
    if config and not workflow.modifier.is_main_snakefile():
        experiment = load_experiment([], config)
        if WorkflowRun.current and WorkflowRun.current.experiment != experiment:
            raise UserError(
                "The Snakefile's `config:` directive differs from the config that is already "
                "loaded. Move its settings to config.yaml, or run plain snakemake with one config."
            )
        return WorkflowRun.current or WorkflowRun(RunSnapshot(experiment))
    if WorkflowRun.current:
        return WorkflowRun.current
    experiment = load_experiment(find_config_files(), dict(workflow.config_settings.config))
    return WorkflowRun(RunSnapshot(experiment))


def get_output(producer, output_name, pair, member="", **wildcards):
    """Return an output of `producer`, with the fingerprint that the config gives its job."""
    return RUN.load_graph(pair).get_output(producer, output_name, wildcards, member)


def get_file(pair, path):
    """Return a file of the user's."""
    return RUN.load_graph(pair).get_file(Path(path))


def get_data(pair):
    return RUN.load_graph(pair).data


def get_catalog(pair):
    return RUN.load_graph(pair).catalog


def get_settings(pair):
    return RUN.experiment.pairs[pair]


def create_request(wildcards, output):
    """Snakemake does not compare a param across runs if its function takes `output`."""
    return RUN.create_job_request(wildcards)


def create_publish_request(wildcards, output):
    return RUN.create_publish_request(output)


def get_resource(name):
    return lambda wildcards: RUN.get_resource(wildcards, name)


def get_predecessor(wildcards):
    """Return an input that holds a job back while an earlier run's job computes its result."""
    directory = RUN.find_job(wildcards).directory
    return [f"{directory}/predecessor"] if directory.name in RUN.predecessor_locks else []


def add_predecessor_inputs():
    for candidate in workflow.rules:
        is_stage = (
            "fingerprint" in candidate.wildcard_names and "request" in candidate.params.keys()
        )
        if is_stage and PREDECESSOR_INPUT not in candidate.input.keys():
            candidate.set_input(**{PREDECESSOR_INPUT: get_predecessor})


configure_garbage_collector()
with exit_on_user_error():
    RUN = start_run()
    RESULTS = str(RUN.results_directory)
RUN.attach_workflow(workflow, logger, ancient, lambda pair: list_results(pair))
if workflow.is_main_process:
    # Cluster jobs read the snapshot instead.
    workflow.config_settings.configfiles = []
    workflow.config_settings.config_args = None
    # While Python starts, Ctrl-C would print a traceback. RunMonitor sends scripts SIGTERM instead.
    extend_shell_prefix(
        "case ${BASH_EXECUTION_STRING-} in *.snakemake/script[s]/*) trap '' INT; esac;"
    )
elif any("fingerprint=" in argument for argument in sys.argv):
    # SLURM's signal must reach the script, which saves a checkpoint, and not a shell around it.
    extend_shell_prefix("exec")
# Each script's file would get a pickled copy, with any password in a URL.
config = {}
# A publish job may withdraw another's files, so they run one at a time.
workflow.register_resource("publish_slots", 1)

CORPUS_DIRECTORIES = {"A": "automatic", "B": "back-translated", "F": "forward-translated"}
PAIRS = list(RUN.experiment.pairs)
MODELS = {
    name for settings in RUN.experiment.pairs.values() for name in settings.get_model_config_paths()
}
THREADS = get_resource("threads")
RESOURCES = {name: get_resource(name) for name in RESOURCE_NAMES}
by_role, numbered = RuleInput.from_roles, RuleInput.from_sequence


envvars:
    SNAPSHOT_VARIABLE,


pathvars:
    results=RESULTS,


wildcard_constraints:
    pair="|".join(map(re.escape, PAIRS)),
    source=LANGUAGE_PATTERN,
    target=LANGUAGE_PATTERN,
    model=NAME_PATTERN,
    test=NAME_PATTERN,
    corpus="[^/]+",
    dataset="[^/]+",
    vocabulary=r"\.(?:feature|inline|kept)-(?:subwords|words)-\w+|@(?:adopt|extend)\.[^/@]+",
    shard=r"[^/]*\d+-of-\d+",
    name="|".join(map(re.escape, sorted(MODELS))),
    translated="|".join(CORPUS_DIRECTORIES),
    directory="|".join(CORPUS_DIRECTORIES.values()),
    fingerprint="[0-9a-f]{12}",
