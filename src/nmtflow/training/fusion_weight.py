"""Combine a model with a language model, and tune the shallow fusion weight on a dev set."""

import math
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nmtflow.corpus.annotations import strip_features
from nmtflow.corpus.stored_corpus import SentencePair
from nmtflow.decoding.shallow_fusion import ShallowFusionConfig
from nmtflow.evaluation.metrics import create_bleu_metric
from nmtflow.lm.estimate import make_lm_tokenizer
from nmtflow.lm.ngrams import NgramModel
from nmtflow.models.model_directory import SavedModel, list_ensemble_members, save_ensemble
from nmtflow.text.processor import TARGET
from nmtflow.translator import Translator

CANDIDATE_WEIGHTS = (0.0, 0.025, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5)
MAX_DEV_PAIRS = 2000


def build_fused_model(
    model_directory: Path,
    lm_directory: Path,
    dev_pairs: Sequence[SentencePair],
    output_directory: Path,
    weight: float | None,
    **translator_options: Any,
) -> dict[str, Any]:
    """Write the fused model to `output_directory`, and return its weight and dev BLEU scores.

    If `weight` is None, select the one of CANDIDATE_WEIGHTS with the highest BLEU on at most
    MAX_DEV_PAIRS evenly spaced pairs of `dev_pairs`.
    """
    text_processor = SavedModel.load(list_ensemble_members(model_directory)[0]).text_processor
    language_model = NgramModel.load(lm_directory)
    sources, targets = zip(*dev_pairs[:: math.ceil(len(dev_pairs) / MAX_DEV_PAIRS)], strict=True)
    target_words = map(make_lm_tokenizer(text_processor), targets)
    mean_log_prob = float(
        np.concatenate([*map(language_model.score_sentence, target_words)]).mean()
    )
    bleu = create_bleu_metric(
        text_processor.languages[TARGET].code, [list(map(strip_features, targets))]
    )
    bleu_by_weight = {}
    for candidate in CANDIDATE_WEIGHTS if weight is None else ():
        fusion = ShallowFusionConfig(language_model, candidate, mean_log_prob)
        translator = Translator(model_directory, fusion=fusion, **translator_options)
        bleu_by_weight[candidate] = round(
            bleu.corpus_score(translator.translate(sources), None).score, 2
        )
    weight = max(bleu_by_weight, key=bleu_by_weight.__getitem__) if weight is None else weight
    shutil.copytree(
        lm_directory, output_directory, copy_function=shutil.copyfile, dirs_exist_ok=True
    )
    save_ensemble([model_directory], output_directory, {"weight": weight, "typical": mean_log_prob})
    return {
        "lm_weight": weight,
        "dev_bleu_by_weight": {
            str(candidate): score for candidate, score in bleu_by_weight.items()
        },
    }
