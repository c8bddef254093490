import json
import re
import shutil
import subprocess
import sys

import pytest
from pretrained_models import ARCHITECTURES, save_random_model
from project import run_nmtflow

from nmtflow import Translator
from nmtflow.decoding.generation import GenerationOptions, get_max_generation_length
from nmtflow.decoding.generator_factory import open_generator
from nmtflow.export.convert import export_model
from nmtflow.export.runtime import ExportedTranslator
from nmtflow.models import conversion
from nmtflow.models.huggingface import PretrainedTokenizer, load_network
from nmtflow.models.pretrained import PretrainedModel
from nmtflow.utils.errors import UserError

pytestmark = pytest.mark.slow

LINES = ["The <b>dog</b> has AB123 😀", "", "See {name}. The cat sleeps."]


@pytest.fixture(scope="module")
def model_directories(tmp_path_factory):
    directory = tmp_path_factory.mktemp("pretrained")
    return {name: save_random_model(name, directory / name) for name in ARCHITECTURES}


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/nmtflow/ctranslate2"


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_greedy_search_matches_transformers(model_directories, architecture):
    import torch

    model = PretrainedModel.from_name_or_path(model_directories[architecture], ("en", "fr"))
    tokenizer, generator = PretrainedTokenizer(model), open_generator(model, "cpu", "fp32", 1)
    is_converted = type(generator).__name__ == "CTranslate2Generator"
    assert is_converted == (architecture != "mbart")
    for text in ("the dog runs", "a cat sleeps in the garden."):
        input_ids = tokenizer.encode_source(text)
        output_ids = load_network(model).generate(
            torch.tensor([input_ids]),
            forced_bos_token_id=tokenizer.forced_bos_id,
            suppress_tokens=[tokenizer.tokenizer.unk_token_id] if is_converted else None,
            max_new_tokens=get_max_generation_length(len(input_ids)),
        )
        expected = tokenizer.tokenizer.decode(output_ids[0], skip_special_tokens=True)
        ((actual,),) = generator.generate_texts([text], GenerationOptions(1, 1, 1.0), False)
        assert actual.text
        assert actual.text.replace(" ", "") == re.sub(" |__[a-z]+__", "", expected)
        assert actual.score < 0


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_values_tags_and_terms_survive_a_random_model_and_its_export(
    model_directories, architecture, tmp_path
):
    directory = model_directories[architecture]
    translator = Translator(directory, pair="en-fr", beam=2, precision="fp32", threads=1)
    first, blank, second = translations = translator.translate(LINES)
    assert [first.count(text) for text in ("<b>", "</b>", "AB123", "😀")] == [1] * 4
    assert (blank, second.count("{name}")) == ("", 1)
    assert "toutou" in translator.translate("The dog runs", terms={"dog": "toutou"})
    if architecture == "mbart":
        with pytest.raises(UserError, match="cannot be exported"):
            export_model(directory, tmp_path / "out", "float32", "en-fr")
    else:
        export_model(directory, tmp_path / "out", "float32", "en-fr")
        assert ExportedTranslator(tmp_path / "out", beam=2).translate(LINES) == translations


def test_language_codes_and_target_tokens_are_derived_from_the_pair(model_directories, tmp_path):
    def describe_direction(directory, *languages):
        return conversion.describe_direction(
            PretrainedModel.from_name_or_path(directory, languages)
        )

    direction = describe_direction(model_directories["nllb"], "de", "pt")
    assert (direction["source_prefix"], direction["target_prefix"]) == (["deu_Latn"], ["por_Latn"])
    with pytest.raises(UserError, match="zho_Hans or zho_Hant"):
        describe_direction(model_directories["nllb"], "en", "zh")
    multilingual = save_random_model("marian", tmp_path / "marian", [">>fra<<", ">>spa<<"])
    assert describe_direction(multilingual, "en", "es")["source_prefix"] == [">>spa<<"]


def test_conversion_is_atomic_and_cached_by_content(
    model_directories, cache_directory, tmp_path, monkeypatch
):
    directory = shutil.copytree(model_directories["marian"], tmp_path / "copy")

    def fail_conversion(model, output_directory, quantization):
        (output_directory / "model.bin").touch()
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(conversion, "convert_model", fail_conversion)
        with pytest.raises(UserError, match="No space left"):
            Translator(directory)
    assert list(cache_directory.iterdir()) == []
    Translator(model_directories["marian"])
    script = "import sys, nmtflow; nmtflow.Translator(sys.argv[1], device='cpu').translate('A dog'); assert not {'torch', 'transformers'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", script, directory], check=True)
    assert len(list(cache_directory.iterdir())) == 1
    config = json.loads((directory / "config.json").read_text())
    (directory / "config.json").write_text(json.dumps(config | {"scale_embedding": False}))
    Translator(directory)
    assert len(list(cache_directory.iterdir())) == 2


def test_code_in_a_model_directory_is_not_run(model_directories, tmp_path):
    directory = shutil.copytree(model_directories["marian"], tmp_path / "custom")
    (directory / "custom.py").write_text(f"open({str(tmp_path / 'marker')!r}, 'w')")
    auto_map = {"AutoConfig": "custom.Config", "AutoModelForSeq2SeqLM": "custom.Model"}
    (directory / "config.json").write_text(json.dumps({"model_type": "x", "auto_map": auto_map}))
    with pytest.raises(UserError, match="cannot be loaded"):
        Translator(directory)
    assert not (tmp_path / "marker").exists()


def test_t5_translates_by_name_from_the_command_line():
    text = "Click <b>the red button</b> to pay $1,250.50. The house is small.\n"
    output = run_nmtflow("translate", "google-t5/t5-small", "--pair", "en-de", text=text).stdout
    assert "roten" in output.partition("<b>")[2].partition("</b>")[0]
    assert "1.250,50" in output
    assert output.endswith(". Das Haus ist klein.\n")
