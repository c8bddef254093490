from dataclasses import replace

import numpy as np
import pytest
import torch
from random_models import run_beam_search

from nmtflow import Translator
from nmtflow.cli.models import write_quantized_model
from nmtflow.corpus.synthetic import generate_synthetic_pairs
from nmtflow.data.dataset import read_examples
from nmtflow.decoding.constraints import Constraints
from nmtflow.decoding.cpu_engine import CpuEngine
from nmtflow.decoding.eager_engine import EagerEngine
from nmtflow.decoding.search import BeamSearchConfig
from nmtflow.models.factory import build_network
from nmtflow.models.model_directory import (
    SavedModel,
    TranslationModel,
    get_vocabulary_sizes,
    save_ensemble,
)
from nmtflow.text.request import LineRequest, TranslationOptions
from nmtflow.training import shortlist

LINES = [source for source, _ in generate_synthetic_pairs("test", "en", "de")]


def test_shortlist_restricts_vocabulary_and_preserves_translations(smoke, tmp_path, monkeypatch):
    saved_model = SavedModel.load(smoke.results / "models/teacher")
    monkeypatch.setattr(shortlist, "MIN_VOCABULARY_SIZE", 0)
    monkeypatch.setattr(
        shortlist, "COMMON_TOKEN_COUNT", saved_model.text_processor.special_token_count + 30
    )
    datasets = [read_examples(path) for path in smoke.results.glob(".store/encode-*/examples")]
    datasets = [arrays for arrays in datasets if arrays.source.shape[1] == 1]
    replace(
        saved_model, shortlist=shortlist.learn_shortlist(saved_model.text_processor, datasets)
    ).save(tmp_path)
    with_shortlist, without_shortlist = (
        list(Translator(tmp_path, beam=1, shortlist=use_shortlist).hypotheses(LINES))
        for use_shortlist in (True, False)
    )
    assert (
        np.mean(
            [
                restricted.text == unrestricted.text
                for (restricted,), (unrestricted,) in zip(
                    with_shortlist, without_shortlist, strict=True
                )
            ]
        )
        > 0.98
    )
    assert with_shortlist[0][0].score > without_shortlist[0][0].score


def test_quantized_model_is_quarter_size_and_preserves_translations(smoke, tmp_path):
    model_directory = smoke.results / "models/teacher"
    write_quantized_model(model_directory, tmp_path / "small")
    quantized_size, original_size = (
        (directory / "weights.safetensors").stat().st_size
        for directory in (tmp_path / "small", model_directory)
    )
    assert quantized_size < 0.3 * original_size
    actual, expected = (
        Translator(directory).translate(LINES)
        for directory in (tmp_path / "small", model_directory)
    )
    assert np.mean(np.array(actual) == expected) > 0.97


def test_engines_match_on_mixed_architecture_ensemble_with_copying(smoke, tmp_path):
    lstm = TranslationModel.load(smoke.results / "models/lstm")
    settings = lstm.settings.model_copy(update={"architecture": "transformer", "copying": True})
    torch.manual_seed(0)
    transformer = replace(
        lstm,
        network=build_network(
            settings.get_architecture_config(), get_vocabulary_sizes(lstm.text_processor)
        ),
        settings=settings,
    )
    sources = [
        LineRequest(lstm.text_processor, line, TranslationOptions(), 200).segments[0].encoded
        for line in LINES[:6]
    ]
    cpu_hypotheses, eager_hypotheses = (
        run_beam_search(
            engine,
            sources,
            Constraints.from_text_processor(lstm.text_processor),
            BeamSearchConfig(3),
            [True] * 6,
        )
        for engine in (
            CpuEngine([lstm, transformer], False, False),
            EagerEngine([lstm, transformer], "cpu", "fp32"),
        )
    )
    for (actual,), (expected,) in zip(cpu_hypotheses, eager_hypotheses, strict=True):
        assert actual[:3] == (*expected[:2], pytest.approx(expected.score, abs=1e-4))
        np.testing.assert_allclose(actual.attention, expected.attention, atol=1e-4)
    transformer.save(tmp_path / "other")
    model_directories = smoke.results / "models/lstm", tmp_path / "other"
    save_ensemble(model_directories, tmp_path / "both")
    saved_ensemble = Translator(tmp_path / "both", beam=3)
    expected_texts = Translator(*model_directories, beam=3).translate(LINES[:6])
    assert saved_ensemble.translate(LINES[:6]) == expected_texts
