"""Select the pretrained vectors that initialize a model's embeddings."""

import logging

from safetensors.numpy import save_file

from nmtflow.pipeline.context import StageContext
from nmtflow.text.processor import TextProcessor
from nmtflow.training.embeddings import get_vector_paths, load_initial_embeddings

logger = logging.getLogger(__name__)


def select_vectors(context: StageContext) -> None:
    text_processor = TextProcessor.from_directory(context.inputs["text"])
    ids, vectors = load_initial_embeddings(
        text_processor, get_vector_paths(context.inputs), context.settings["width"]
    )
    save_file({"ids": ids, "vectors": vectors}, context.output_directory / "vectors.safetensors")
    logger.info(f"{len(ids):,} of {len(text_processor.vocabulary.pieces):,} ids have a vector")
