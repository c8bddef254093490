"""Store a model's weights in int8."""

from nmtflow.models.model_directory import SavedModel
from nmtflow.pipeline.context import StageContext


def quantize_model(context: StageContext) -> None:
    model = SavedModel.load(context.inputs["model"])
    model.save(context.output_directory / "model", int8=True)
