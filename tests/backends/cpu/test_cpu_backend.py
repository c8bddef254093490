import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from random_models import build_architecture_configs

from nmtflow.backends.cpu.lstm import CpuLstm
from nmtflow.backends.cpu.output_layer import OutputLayer, ShortlistProjection
from nmtflow.backends.cpu.packed_weights import Linear, WeightMatrix
from nmtflow.backends.cpu.transformer import CpuTransformer
from nmtflow.models.dimensions import VocabularySizes
from nmtflow.models.factory import build_network
from nmtflow.text.shortlist import Shortlist
from nmtflow.utils.vector_type import HAS_INT8, HAS_VNNI

INT8_OPTIONS = [False, True][: 1 + HAS_INT8]
ARCHITECTURES = build_architecture_configs(width=150, feed_forward=70, embedding=9)


@pytest.mark.parametrize("use_int8", INT8_OPTIONS)
def test_linear_matches_numpy_for_random_shapes(use_int8):
    rng = np.random.default_rng(0)
    for row_count, input_width, output_width in rng.integers(1, [400, 150, 150], (30, 3)):
        shapes = (
            (row_count, input_width),
            (output_width, input_width),
            output_width,
            (row_count, output_width),
        )
        x, weight, bias, accumulator = (rng.standard_normal(shape, np.float32) for shape in shapes)
        expected = x @ weight.T + bias + accumulator
        actual = Linear(weight, bias, use_int8)(x, accumulator)
        np.testing.assert_allclose(
            actual, expected, atol=input_width**0.5 * (0.11 if use_int8 else 1e-5)
        )


@pytest.mark.skipif(not HAS_INT8, reason="needs a CPU with AVX2")
@pytest.mark.parametrize("width", [2, 64, 130, 4096])
def test_int8_products_of_parallel_vectors_do_not_overflow(width):
    rng = np.random.default_rng(0)
    vectors = [np.ones(width), rng.choice([-1, 1], width), *rng.standard_normal((20, width))]
    vectors += [np.arange(width) % 4 // 2 + 1e-3, *(np.arange(width) < n for n in range(1, 40))]
    x = np.array(vectors, np.float32)
    products = Linear(np.vstack([x, -x]), None, True)(x)
    squared_norms = np.square(x).sum(1)
    np.testing.assert_allclose(products.diagonal(), squared_norms, rtol=0.04)
    np.testing.assert_allclose(products.diagonal(len(x)), -squared_norms, rtol=0.04)


@pytest.mark.parametrize("use_int8", INT8_OPTIONS)
@pytest.mark.parametrize("name", ARCHITECTURES)
@torch.no_grad()
def test_cpu_model_matches_torch(name, use_int8):
    torch.manual_seed(0)
    architecture, sizes = ARCHITECTURES[name], VocabularySizes(30, 20, [4], [4])
    network = build_network(architecture, sizes).eval()
    for weight in network.parameters():
        weight += torch.randn_like(weight) / 50
    weights = {key: weight.numpy() for key, weight in network.state_dict().items()}
    cpu_model = (CpuTransformer if name == "transformer" else CpuLstm)(
        architecture, sizes, weights, use_int8
    )
    source, previous_ids = torch.randint(1, 4, (2, 70, 2)), torch.randint(1, 4, (2, 5, 2))
    source[0, 4:] = 0
    expected_outputs = network(source, previous_ids, True)
    decoder_state = cpu_model.init_decoder_state(
        source[source[..., 0] > 0].numpy(), np.array([4, 70])
    )
    for step in range(5):
        actual_outputs = decoder_state.step(previous_ids[:, step].numpy())
        for actual, expected in zip(actual_outputs, expected_outputs, strict=True):
            scale = float(expected.abs().max())
            np.testing.assert_allclose(
                actual, expected[:, step], atol=scale * (0.06 if use_int8 else 1e-4)
            )


def test_shortlist_projection_scores_common_and_per_sentence_ids():
    rng = np.random.default_rng(0)
    weight, hidden = (rng.standard_normal(shape, np.float32) for shape in [(300, 8), (6, 8)])
    targets_by_source = {5: range(100, 200), 6: [3, 150, 250], 7: []}
    pairs = np.array(
        [
            (source, target)
            for source, target_ids in targets_by_source.items()
            for target in target_ids
        ]
    )
    layer = OutputLayer(
        WeightMatrix.from_weight(weight, None, False),
        VocabularySizes(300, 300),
        Shortlist.from_id_pairs(np.arange(10), *pairs.T, 300),
    )
    projection = ShortlistProjection(layer, np.array([7, 6, 5, 6, 7]), np.array([1, 2, 2]))
    for row, scores in enumerate(projection(hidden)):
        ids = projection.ids[row // 2]
        target_ids = [[], [*range(100, 200), 250], [150, 250]][row // 2]
        assert sorted(ids[np.isfinite(scores)]) == [*range(10), *target_ids]
        expected = torch.tensor(weight[ids[ids >= 0]] @ hidden[row]).log_softmax(0)
        np.testing.assert_allclose(scores[ids >= 0], expected, atol=1e-4)


@pytest.mark.slow
@pytest.mark.skipif(not HAS_VNNI, reason="without VNNI, the other tests run this code")
def test_kernels_pass_without_avx512(tmp_path):
    avx2_environment = {
        "NUMBA_CPU_NAME": "haswell",
        "NUMBA_CPU_FEATURES": "+avx2,+fma",
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    subprocess.run(
        [sys.executable, "-m", "pytest", "-q", __file__],
        env=os.environ | avx2_environment,
        check=True,
    )


@pytest.mark.slow
def test_kernel_cache_is_invalidated_when_callee_changes(tmp_path):
    (tmp_path / "outer.py").write_text(
        "from inner import value\nfrom nmtflow.utils.jit import compile_kernel\nprint(compile_kernel(lambda: value())())"
    )
    for constant in "12":
        (tmp_path / "inner.py").write_text(
            f"from nmtflow.utils.jit import compile_kernel\nvalue = compile_kernel(lambda: {constant})"
        )
        assert (
            subprocess.check_output([sys.executable, "-B", tmp_path / "outer.py"]).decode().strip()
            == constant
        )
