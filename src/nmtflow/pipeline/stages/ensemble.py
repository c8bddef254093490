"""Copy several models into one ensemble directory."""

from nmtflow.models.model_directory import save_ensemble
from nmtflow.pipeline.context import StageContext


def build_ensemble(context: StageContext) -> None:
    save_ensemble(context.list_inputs("member"), context.output_directory / "model")
