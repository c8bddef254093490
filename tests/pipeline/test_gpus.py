import os

import pytest

from nmtflow.pipeline import gpus
from nmtflow.utils.errors import UserError


@pytest.fixture(autouse=True)
def isolate_gpus(tmp_path, monkeypatch):
    monkeypatch.setattr(gpus.tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    for variable in gpus.VISIBLE_DEVICES_VARIABLES:
        monkeypatch.delenv(variable, raising=False)


@pytest.mark.parametrize("variable", gpus.VISIBLE_DEVICES_VARIABLES)
def test_local_jobs_get_separate_gpus_and_wait_for_one(monkeypatch, variable):
    locks, events = [], []

    def release_first_gpu(message):
        events.append(message)
        locks[0].close()

    monkeypatch.setattr(gpus.logger, "info", release_first_gpu)
    for _ in range(3):
        monkeypatch.setenv(variable, "4,5")
        locks += gpus.reserve_gpus(1)
        events.append(os.environ[variable])
    assert events == ["4", "5", "waiting for a free GPU", "4"]


def test_failing_nvidia_smi_is_an_error_unless_it_finds_no_gpu(tmp_path):
    assert gpus.reserve_gpus(1) == []
    script = tmp_path / "nvidia-smi"
    script.touch(0o755)
    script.write_text("#!/bin/sh\necho No devices were found; exit 6")
    assert gpus.reserve_gpus(1) == []
    script.write_text("#!/bin/sh\necho Driver/library version mismatch; exit 18")
    with pytest.raises(UserError, match=r"version mismatch.*device: cpu"):
        gpus.reserve_gpus(1)
