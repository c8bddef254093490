"""Set a model's smallest weights to zero."""

from nmtflow.models.model_directory import SavedModel
from nmtflow.pipeline.context import StageContext
from nmtflow.training.pruning import prune_weights


def prune_model(context: StageContext) -> None:
    model = SavedModel.load(context.inputs["model"])
    pruned_model = prune_weights(model, sparsity=context.settings["share"])
    pruned_model.save(context.output_directory / "model")
