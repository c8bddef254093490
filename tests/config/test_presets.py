import pytest

from nmtflow.config.model import ModelConfig, load_presets


@pytest.mark.parametrize("preset", ["transformer-big", "transformer-deep-student"])
def test_large_presets_have_the_head_size_of_the_base_model(preset):
    """The GPU's attention kernels are tuned for it, and need no padding with a power of two."""
    settings, base = ModelConfig(**load_presets()[preset]), ModelConfig()
    assert settings.width / settings.heads == base.width / base.heads
