from functools import partial

import pytest
import torch

from nmtflow.config.model import TrainingConfig
from nmtflow.training.optimizer import Optimizer

REFERENCE_OPTIMIZERS = {
    "adam": partial(torch.optim.AdamW, betas=(0.9, 0.98), eps=1e-9),
    "sgd": torch.optim.SGD,
}


@pytest.mark.parametrize("optimizer_name", REFERENCE_OPTIMIZERS)
def test_updates_match_torch_optim_and_only_matrices_decay(optimizer_name):
    torch.manual_seed(1)
    actual = {"matrix": torch.randn(5, 7), "bias": torch.randn(7)}
    expected = {name: weight.clone() for name, weight in actual.items()}
    optimizer = Optimizer(actual, TrainingConfig(optimizer=optimizer_name, weight_decay=0.1))
    groups = [{"params": [expected["matrix"]], "weight_decay": 0.1}, {"params": [expected["bias"]]}]
    reference = REFERENCE_OPTIMIZERS[optimizer_name](groups, lr=0.01, weight_decay=0, fused=True)
    for _ in range(3):
        for weight in expected.values():
            weight.grad = torch.randn_like(weight)
        optimizer.step({name: weight.grad.clone() for name, weight in expected.items()}, 0.01)
        reference.step()
    assert all(torch.equal(actual[name], expected[name]) for name in actual)
