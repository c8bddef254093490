"""Opens the CUDA engine if it agrees with the eager engine on one batch, else the eager engine."""

import logging
from collections.abc import Sequence

import numpy as np

from nmtflow.decoding.eager_engine import EagerEngine
from nmtflow.decoding.engine import Engine, StepOutputSpec
from nmtflow.models.model_directory import SavedModel, TranslationModel
from nmtflow.text.vocabulary import BOS_ID, EOS_ID

logger = logging.getLogger(__name__)

SOURCE_LENGTHS = (40, 3, 17, 9)
STEP_COUNT, BEAM_SIZE, CANDIDATE_COUNT = 20, 2, 5
SCORE_TOLERANCE, ATTENTION_TOLERANCE = 0.15, 0.1
"""The mean absolute errors, per score and per row of attention, that bf16 rounding can explain."""


def open_verified_engine(
    models: Sequence[SavedModel | TranslationModel], device: str, precision: str
) -> Engine:
    torch_models = [
        TranslationModel.from_saved_model(model) if isinstance(model, SavedModel) else model
        for model in models
    ]
    eager_engine = EagerEngine(torch_models, device, precision)
    try:
        from nmtflow.decoding.cuda_engine import CudaEngine

        engine = CudaEngine(torch_models, device, precision)
        compare_engines(engine, eager_engine)
        engine.release_caches()
    except Exception as error:  # Triton's errors have no common base class.
        logger.warning("Translating in eager mode, because the fused path failed: %r", error)
        return eager_engine
    return engine


def compare_engines(engine: Engine, reference: EagerEngine) -> None:
    """Raise ArithmeticError if scores or attention differ on random ids and beam reorderings."""
    rng, lengths = np.random.default_rng(0), np.array(SOURCE_LENGTHS)
    sizes, special_count = reference.networks[0].vocabulary_sizes, EOS_ID + 1
    source = np.zeros((lengths.sum(), 1 + len(sizes.source_factors)), np.int64)
    source[:, 0] = rng.integers(special_count, sizes.total, len(source))
    output_spec = StepOutputSpec(
        special_count, range(special_count), CANDIDATE_COUNT, [special_count], True, BEAM_SIZE
    )
    scorer = engine.start_batch(source, lengths, output_spec)
    reference_scorer = reference.start_batch(
        source, lengths, output_spec._replace(required_ids=range(sizes.target))
    )
    previous_ids = np.zeros((len(lengths), 1 + reference.factor_count), np.int64)
    previous_ids[:, 0], score_errors = BOS_ID, []
    for _ in range(STEP_COUNT):
        actual, expected = scorer.step(previous_ids), reference_scorer.step(previous_ids).scores
        columns = [*range(special_count), *range(-CANDIDATE_COUNT, 0)]
        id_errors = (actual.scores - np.take_along_axis(expected, actual.ids, 1))[:, columns]
        top_k_errors = actual.scores[:, -CANDIDATE_COUNT:] - expected[:, sizes.target :]
        score_errors.append(np.abs(np.hstack([id_errors, top_k_errors])))
        rows_per_sentence = len(previous_ids) // len(lengths)
        parent_rows = np.repeat(np.arange(0, len(previous_ids), rows_per_sentence), BEAM_SIZE)
        parent_rows += rng.integers(rows_per_sentence, size=len(parent_rows))
        scorer.reorder_state(parent_rows, None)
        reference_scorer.reorder_state(parent_rows, None)
        previous_ids = previous_ids[parent_rows]
        previous_ids[:, 0] = rng.integers(special_count, sizes.target, len(previous_ids))
    errors = np.concatenate(score_errors)
    if not errors.mean() < SCORE_TOLERANCE:
        raise ArithmeticError(f"log-probabilities differ by {errors.mean():.2f} on average")
    nodes = np.arange(len(errors))
    error = (
        np.abs(scorer.get_attention(nodes) - reference_scorer.get_attention(nodes)).sum(1).mean()
    )
    if not error < ATTENTION_TOLERANCE:
        raise ArithmeticError(f"attention weights differ by {error:.2f} per row")
