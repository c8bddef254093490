from operator import eq

import pytest
import torch

from nmtflow import Translator
from nmtflow.corpus.synthetic import generate_synthetic_pairs

LINES = [source for source, _ in generate_synthetic_pairs("test", "en", "de")]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("name", ["teacher", "lstm"])
def test_workers_and_gpu_translate_like_the_cpu(smoke, caplog, name, precision):
    """On a GPU, the models of `smoke` were trained there too.

    They have many near ties, so eager bf16 on the CPU shows how many lines rounding changes.
    """
    model_directory = smoke.results / "models" / name
    expected, rounded = (
        Translator(model_directory, device="cpu", precision=cpu_precision).translate(LINES) * 20
        for cpu_precision in ("fp32", "bf16")
    )
    translator = Translator(model_directory, device="cuda", precision=precision, threads=4)
    actual = translator.translate(LINES * 20)
    assert sum(map(eq, actual, expected)) > 0.8 * sum(map(eq, rounded, expected))
    assert not caplog.text
    assert not any("eager" in path.read_text() for path in smoke.results.glob("logs/*.log"))
