"""Add a domain's words to a model's vocabulary."""

import logging

from nmtflow.corpus.stored_corpus import read_pairs
from nmtflow.models.model_directory import SavedModel
from nmtflow.pipeline.context import StageContext
from nmtflow.training.embeddings import extend_model_vocabulary, get_vector_paths

logger = logging.getLogger(__name__)


def extend_vocabulary(context: StageContext) -> None:
    model = SavedModel.load(context.inputs["model"])
    extended_model = extend_model_vocabulary(
        model, get_vector_paths(context.inputs), read_pairs(context.inputs["tokens"])
    )
    extended_model.save(context.output_directory / "model")
    old_size = len(model.text_processor.vocabulary.pieces)
    new_size = len(extended_model.text_processor.vocabulary.pieces)
    logger.info(f"the vocabulary grows from {old_size:,} to {new_size:,} words")
