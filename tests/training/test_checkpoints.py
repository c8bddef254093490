import shutil
import threading
from pathlib import Path

import pytest
import torch
from random_models import build_model, generate_copy_examples
from safetensors.torch import load_file

from nmtflow.training import checkpoints
from nmtflow.training.checkpoints import CheckpointManager, TrainerState
from nmtflow.training.trainer import Trainer, TrainerContext

RELEASED_CHECKPOINT_DIRECTORY = Path(__file__).with_name("released_checkpoint")
"""Written by commit 108764d: a checkpoint at step 3, and the weights at the end of its training."""


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_released_checkpoint_resumes_to_the_released_weights(tmp_path, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    shutil.copy(RELEASED_CHECKPOINT_DIRECTORY / "latest.safetensors", tmp_path)
    architecture = {"width": 4, "heads": 1, "feed_forward": 4, "decoder_layers": 1}
    training = {"batch_size": 40, "epochs": 2, "precision": "fp32", "learning_rate": 0.01}
    model, messages = build_model(12, seed=1, **architecture, **training), []
    model.provenance, dataset = {}, generate_copy_examples(30, 12, model.settings)
    context = TrainerContext(torch.device(device, 0), log_message=messages.append)
    Trainer(model, dataset, None, {}, tmp_path, context).run_training()
    assert messages[0].startswith("resuming at step 3")
    for name, expected in load_file(
        RELEASED_CHECKPOINT_DIRECTORY / "final_weights.safetensors"
    ).items():
        # The gradient of an attention key's bias is only rounding error, which Adam amplifies.
        if not name.endswith("projection.bias"):
            actual = model.network.get_parameter(name).detach().cpu()
            torch.testing.assert_close(actual, expected, rtol=0, atol=1e-4)


def test_save_is_asynchronous_and_writes_state_at_call_time(tmp_path, monkeypatch):
    may_write, is_saved, save_file = threading.Event(), threading.Event(), checkpoints.save_file

    def save_when_allowed(*arguments):
        assert may_write.wait(30)
        save_file(*arguments)

    monkeypatch.setattr(checkpoints, "save_file", save_when_allowed)
    manager, state, weight = CheckpointManager(tmp_path), TrainerState(step=7), torch.ones(2)
    manager.save_checkpoint(state, {"weight/w": weight}, [7], is_saved.set)
    state.step, weight[0] = 8, 5
    assert not is_saved.is_set()
    may_write.set()
    manager.wait_for_write()
    saved_state, tensors = manager.load_checkpoint()
    assert is_saved.is_set()
    assert saved_state.step == 7
    assert tensors["weight/w"].tolist() == manager.average_snapshots([7])["w"].tolist() == [1, 1]
