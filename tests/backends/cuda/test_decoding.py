import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from random_models import build_model, generate_sentences, run_beam_search

from nmtflow.backends.cuda import decoder, top_k
from nmtflow.decoding import verification
from nmtflow.decoding.constraints import Constraints
from nmtflow.decoding.cuda_engine import CudaEngine
from nmtflow.decoding.eager_engine import EagerEngine
from nmtflow.decoding.search import BeamSearchConfig

CONSTRAINTS = Constraints(70, range(6, 12), True, [20])


@pytest.fixture(autouse=True)
def shorten_interpreted_runs(device, monkeypatch):
    if device.type == "cpu":
        monkeypatch.setattr(decoder, "MIN_ROW_BUCKET", 2)
        monkeypatch.setattr(decoder, "ROWS_PER_ATTENTION_ROW", 1)
        monkeypatch.setattr("nmtflow.backends.cuda.paged_attention.BLOCK_SIZE", 4)
        monkeypatch.setattr(verification, "STEP_COUNT", 2)


def assert_equal_hypotheses(actual, expected):
    for actual_list, expected_list in zip(actual, expected, strict=True):
        for output, reference in zip(actual_list, expected_list, strict=True):
            assert output[:3] == (*reference[:2], pytest.approx(reference.score, abs=1e-3))
            assert (output.attention is None) == (reference.attention is None)
            if output.attention is not None:
                np.testing.assert_allclose(output.attention, reference.attention, atol=1e-3)


@pytest.mark.parametrize(
    ("members", "search"),
    [
        ([{}], BeamSearchConfig(1)),
        ([{"decoder_layers": 1}], BeamSearchConfig(2, n_best=2)),
        ([{"factor_count": 1, "decoder_layers": 1, "copying": True}, {"factor_count": 1, "decoder_layers": 1}], BeamSearchConfig(2)),
        ([{"decoder_layers": 1, "copying": True}, {"architecture": "lstm"}], BeamSearchConfig(2)),
    ],
    ids=["greedy", "n-best", "ensemble with factors and copying", "ensemble with an LSTM"],
)  # fmt: skip
def test_search_matches_the_eager_engine(device, members, search):
    models = [build_model(**overrides) for overrides in members]
    sources = generate_sentences([2, 4, 2], 16, members[0].get("factor_count", 0))
    arguments = sources, CONSTRAINTS, search, [True, True, False]
    expected = run_beam_search(EagerEngine(models, "cpu", "fp32"), *arguments)
    assert_equal_hypotheses(
        run_beam_search(CudaEngine(models, device.type, "fp32"), *arguments), expected
    )


def test_reused_caches_reflect_weight_updates_and_grow(device):
    model = build_model(decoder_layers=1)
    engines = [engine([model], device.type, "fp32") for engine in (CudaEngine, EagerEngine)]
    engines[0].batch_tokens = 16 * 16
    for lengths in ([2], [2], [2, 3]):
        arguments = (
            generate_sentences(lengths, 70),
            CONSTRAINTS,
            BeamSearchConfig(1),
            [True] * len(lengths),
        )
        assert_equal_hypotheses(*(run_beam_search(engine, *arguments) for engine in engines))
        for parameter in model.network.parameters():
            parameter.data += 0.1 * torch.randn_like(parameter)


def test_caches_are_freed_with_their_engine(device):
    engine, source = CudaEngine([build_model(decoder_layers=1)], device.type, "fp32"), np.array([9])
    output_spec = CONSTRAINTS.build_output_spec(source, 1, False, 1)
    scorer = weakref.ref(engine.start_batch(source[:, None], np.array([1]), output_spec))
    assert scorer() is not None
    del engine
    assert scorer() is None


def raise_compile_error(*_):
    raise TypeError("cannot compile")


def ignore_cache(qkv, *_):
    return qkv.chunk(3, 1)[2].contiguous()


@pytest.mark.parametrize(
    ("kernel", "message"),
    [(None, ""), (raise_compile_error, "cannot compile"), (ignore_cache, "differ by")],
)
def test_faulty_kernel_is_logged_and_the_engine_is_eager(
    device, monkeypatch, caplog, kernel, message
):
    if kernel:
        monkeypatch.setattr(decoder, "compute_paged_attention", kernel)
    engine = verification.open_verified_engine([build_model()], device.type, "fp32")
    assert type(engine) is (EagerEngine if kernel else CudaEngine)
    assert message in caplog.text
    assert bool(caplog.text) == bool(kernel)


def test_decoder_step_reads_no_tensor_on_the_host(monkeypatch):
    """A meta tensor has no values, so any host synchronization raises an error."""
    monkeypatch.setattr(type(top_k.top_k_kernel), "run", lambda *_, **__: None)
    monkeypatch.setattr("nmtflow.decoding.eager_engine.choose_device", torch.device)
    engine, source = CudaEngine([build_model(copying=True)], "meta", "bf16"), np.full((5, 1), 9)
    scorer = engine.start_batch(
        source, np.array([2, 3]), CONSTRAINTS.build_output_spec(source[:, 0], 2, True, 2)
    )
    with engine.enter_inference():
        outputs = scorer.predict_on_device(row_count=4, required_count=5, top_k=3)
    assert outputs.is_meta
    assert outputs.shape == (4 * 2 * (5 + 3),)


def test_concurrent_large_batches_match_the_eager_engine(gpu):
    models, rng = [build_model()], np.random.default_rng(0)
    batches = [
        generate_sentences(rng.integers(2, 70, batch_size), 70, seed=batch_size)
        for batch_size in (900, 40, 300) * 2
    ]

    def search_batch(engine, sources):
        return run_beam_search(
            engine, sources, CONSTRAINTS, BeamSearchConfig(3), [True] * len(sources)
        )

    engines = [CudaEngine(models, "cuda", "fp32")] * len(batches)
    with ThreadPoolExecutor(3) as threads:
        results = list(threads.map(search_batch, engines, batches))
    for sources, actual in zip(batches, results, strict=True):
        expected = search_batch(EagerEngine(models, "cuda", "fp32"), sources)
        # Rounding may decide a tie differently.
        pairs = [
            pair for pair in zip(actual, expected, strict=True) if pair[0][0].ids == pair[1][0].ids
        ]
        assert len(pairs) > 0.9 * len(sources)
        assert_equal_hypotheses(*zip(*pairs, strict=True))
