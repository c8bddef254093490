import pytest

from nmtflow.config.evaluation import DecodingConfig
from nmtflow.models.decoding_settings import read_decoding_settings, write_decoding_settings
from nmtflow.stage_cache.digests import DigestCache
from nmtflow.utils.errors import UserError


def test_decoding_settings_are_read_back_and_change_no_digest(tmp_path):
    (tmp_path / "model.json").write_text("{}")
    digest, settings = DigestCache().hash_path(tmp_path), DecodingConfig(beam=3, length_penalty=0.6)
    assert read_decoding_settings(tmp_path) == DecodingConfig()
    write_decoding_settings(tmp_path, settings)
    assert read_decoding_settings(tmp_path) == settings
    assert DigestCache().hash_path(tmp_path) == digest


@pytest.mark.parametrize("content", ["", "[]", '{"beam": 0}'])
def test_damaged_decoding_settings_are_named(tmp_path, content):
    (tmp_path / "decoding.json").write_text(content)
    with pytest.raises(UserError, match=r"decoding\.json is damaged"):
        read_decoding_settings(tmp_path)
