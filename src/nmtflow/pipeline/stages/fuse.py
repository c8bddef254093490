"""Store a model with a language model, tuning the weight unless it is set."""

import logging

from nmtflow.corpus.stored_corpus import read_pairs
from nmtflow.pipeline.context import StageContext
from nmtflow.training.fusion_weight import build_fused_model

logger = logging.getLogger(__name__)


def fuse_language_model(context: StageContext) -> None:
    dev_pairs = list(read_pairs(context.inputs["dev"]))
    translator_options = context.settings["decode"] | {
        "device": context.device,
        "threads": context.threads,
    }
    tuning_result = build_fused_model(
        context.inputs["model"],
        context.inputs["ngrams"],
        dev_pairs,
        context.output_directory / "model",
        context.settings["weight"],
        **translator_options,
    )
    bleu_by_weight = tuning_result["dev_bleu_by_weight"]
    score_summary = ", ".join(f"{bleu} at {weight}" for weight, bleu in bleu_by_weight.items())
    logger.info(f"weight {tuning_result['lm_weight']}; dev BLEU {score_summary or 'not measured'}")
