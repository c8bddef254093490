"""The tests run on a GPU if there is one, and else in Triton's interpreter with simulated graphs."""

import os

import pytest
import torch
from recorded_graphs import run_recorded_graph

from nmtflow.backends.cuda.graphs import GraphCache

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture
def device():
    return torch.device("cuda", 0) if torch.cuda.is_available() else torch.device("cpu")


@pytest.fixture
def gpu(device):
    if device.type != "cuda":
        pytest.skip("needs a GPU")
    return device


@pytest.fixture(autouse=True)
def simulate_graphs(device, monkeypatch):
    if device.type == "cpu":
        monkeypatch.setattr(GraphCache, "run_function", run_recorded_graph)
        # Its LSTM operator returns other tensors without autograd, as in a replay.
        monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)


@pytest.fixture(autouse=True)
def forbid_tf32(monkeypatch):
    """cuDNN would round the inputs of an fp32 LSTM to 10 bits."""
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
