import numpy as np
import pytest
import torch
from random_models import build_model, generate_sentences, run_beam_search

from nmtflow import Translator
from nmtflow.corpus.stored_corpus import StoredCorpus
from nmtflow.corpus.synthetic import generate_synthetic_pairs
from nmtflow.decoding import constraints
from nmtflow.decoding.cpu_engine import CpuEngine
from nmtflow.decoding.eager_engine import EagerEngine
from nmtflow.decoding.search import LOOKAHEAD_TOKENS, BeamSearchConfig
from nmtflow.distillation import chunks, retranslation
from nmtflow.models.model_directory import TranslationModel
from nmtflow.text.processor import get_max_output_length
from nmtflow.text.request import LineRequest, TranslationOptions
from nmtflow.text.vocabulary import BOS_ID, EOS_ID, UNK_ID

LINES = [source for source, _ in generate_synthetic_pairs("test", "en", "de")]


@torch.no_grad()
def run_reference_search(model, encoded, beam_size):
    """Return the best (score, ids) for one sentence, decoding each prefix without a cache."""
    network, search_constraints = (
        model.network,
        constraints.Constraints.from_text_processor(model.text_processor),
    )
    source = torch.tensor([encoded.ids, *encoded.factors]).T[None]
    active, finished = [(0.0, [[BOS_ID] + [0] * len(network.factor_outputs)])], []
    for step in range(step_count := get_max_output_length(len(encoded.ids)) + 1):
        candidates, eos_candidates = [], []
        for score, prefix in active:
            hidden = network(source, torch.tensor([prefix]), False).hidden[0, -1]
            scores = (network.get_output_weight() @ hidden).log_softmax(0).tolist()
            factors = [int(layer(hidden).argmax()) for layer in network.factor_outputs]
            ids = [token[0] for token in prefix[1:]]
            pending_placeholders = (
                set(encoded.ids) & set(search_constraints.placeholder_ids)
            ) - set(ids)
            allowed_ids = [
                *pending_placeholders,
                *range(search_constraints.placeholder_ids.stop, len(scores)),
                *[UNK_ID] * search_constraints.unknown_allowed,
            ]
            for period in range(1, 7):
                repeat_count = 3 if period == 1 else 2
                if (
                    len(ids) >= repeat_count * period
                    and ids[-repeat_count * period :] == ids[-period:] * repeat_count
                ):
                    allowed_ids = [token_id for token_id in allowed_ids if token_id != ids[-period]]
            candidates += [
                (score + scores[token_id], [*prefix, [token_id, *factors]])
                for token_id in allowed_ids
            ]
            eos_candidates += [
                (
                    score
                    + scores[EOS_ID]
                    - constraints.OMISSION_PENALTY * len(pending_placeholders),
                    ids,
                )
            ] * (step > 0)
        active = sorted(candidates, reverse=True)[:beam_size]
        finished += [
            (eos_score / (step + 1), ids)
            for eos_score, ids in eos_candidates
            if eos_score > active[-1][0] or step == step_count - 1
        ]
        lookahead = min(LOOKAHEAD_TOKENS, (step + 1) // 4) * (beam_size > 1)
        if finished and max(finished)[0] >= active[0][0] / (step + 1 + lookahead):
            break
    return max(finished)


@pytest.mark.parametrize("name", ["teacher", "lstm"])
@pytest.mark.parametrize("beam_size", [1, 4])
def test_cpu_and_eager_engines_match_reference_search(smoke, name, beam_size):
    model = TranslationModel.load(smoke.results / "models" / name)
    model.network.eval()
    sources = [
        LineRequest(model.text_processor, line, TranslationOptions(), 200).segments[0].encoded
        for line in LINES[:8]
    ]
    expected = [run_reference_search(model, encoded, beam_size) for encoded in sources]
    search_constraints = constraints.Constraints.from_text_processor(model.text_processor)
    for engine in (CpuEngine([model], False, False), EagerEngine([model], "cpu", "fp32")):
        actual = run_beam_search(
            engine, sources, search_constraints, BeamSearchConfig(beam_size), [False] * 8
        )
        for (best,), (score, ids) in zip(actual, expected, strict=True):
            assert (best.ids, best.score) == (ids, pytest.approx(score, abs=1e-4))


@pytest.mark.parametrize("name", ["teacher", "lstm"])
def test_translations_and_scores_are_independent_of_batching_and_workers(smoke, name):
    model_directory, lines = smoke.results / "models" / name, LINES[:80]
    single_process = Translator(model_directory, device="cpu", threads=1)
    expected = [next(single_process.hypotheses([line], 2)) for line in lines]
    assert list(single_process.hypotheses(lines, 2)) == expected
    assert (
        list(Translator(model_directory, device="cpu", threads=2).hypotheses(lines, 2)) == expected
    )


def test_requesting_alignment_does_not_change_translations(teacher):
    aligned_texts = [best.text for (best,) in teacher.hypotheses(LINES, alignment=True)]
    assert aligned_texts == teacher.translate(LINES)


def test_batch_is_halved_on_memory_error(smoke, teacher, monkeypatch):
    start, expected = CpuEngine.start_batch, teacher.translate(LINES[:20])

    def start_with_memory_limit(engine, source, lengths, output_spec):
        if len(lengths) > 3:
            raise MemoryError
        return start(engine, source, lengths, output_spec)

    monkeypatch.setattr(CpuEngine, "start_batch", start_with_memory_limit)
    model_directory = smoke.results / "models/teacher"
    assert (
        Translator(model_directory, device="cpu", precision="fp32").translate(LINES[:20])
        == expected
    )


def test_only_hypotheses_that_omit_a_placeholder_carry_attention():
    engine = EagerEngine([build_model()], "cpu", "fp32")
    search_constraints = constraints.Constraints(70, range(6, 12), True)
    sources = generate_sentences([2, 3, 4] * 10, 20)
    omissions = set()
    for source, hypotheses in zip(
        sources,
        run_beam_search(engine, sources, search_constraints, BeamSearchConfig(3, 3), [False] * 30),
        strict=True,
    ):
        for hypothesis in hypotheses:
            is_omitted = bool(
                set(source.ids) & set(search_constraints.placeholder_ids) - set(hypothesis.ids)
            )
            assert (hypothesis.attention is not None) == is_omitted
            omissions.add(is_omitted)
    assert omissions == {False, True}


def test_repeated_ngrams_are_detected():
    tails = [[1, 2, 3, 7, 7, 7], [1, 2, 3, 4, 7, 7], [1, 2, 3, 1, 2, 3], [1, 2, 3, 1, 2, 4]]
    recent_ids = np.array([[*range(100, 106), *tail] for tail in tails])
    actual = [
        (row, token_id)
        for row in range(4)
        for token_id in range(9)
        if constraints.would_repeat_ngram(recent_ids, row, token_id)
    ]
    assert actual == [(0, 7), (2, 1)]


def test_35_best_list_of_one_word_is_sorted_and_has_no_empty_text(teacher):
    (actual,) = teacher.hypotheses(["books"], n_best=35)
    assert 25 <= len({translation.text for translation in actual}) == len(actual) <= 35
    assert all(translation.text.strip() for translation in actual)
    assert [translation.score for translation in actual] == sorted(
        (translation.score for translation in actual), reverse=True
    )


def test_ensemble_of_identical_models_matches_single_model(smoke, teacher):
    model_directory = smoke.results / "models/teacher"
    assert Translator(model_directory, model_directory, precision="fp32").translate(
        LINES[:20]
    ) == teacher.translate(LINES[:20])


def test_oracle_selection_picks_closest_non_empty_hypothesis():
    assert (
        retranslation.select_oracle_hypothesis(["", "a b c d e f", "a b c", "a b x"], "a b c d")
        == "a b c"
    )
    assert retranslation.select_oracle_hypothesis(["", "x"], "a") == "x"


def test_twelve_shards_merge_in_corpus_order(teacher, tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_SIZE", 2)
    corpus = StoredCorpus(tmp_path / "R")
    corpus.save_pairs([(str(index), "") for index in range(51)], np.ones(51))
    for shard in reversed(range(12)):
        for chunk_index, pairs in chunks.iter_missing_chunks(corpus, tmp_path, shard, 12):
            retranslation.retranslate_pairs(
                teacher, pairs, 1, chunks.get_chunk_path(tmp_path, chunk_index)
            )
    assert not list(chunks.iter_missing_chunks(corpus, tmp_path, 0, 1))
    assert list(chunks.iter_automatic_pairs(corpus, tmp_path)) == [
        (str(index), str(index)) for index in range(51)
    ]
