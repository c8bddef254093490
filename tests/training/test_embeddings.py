import gzip
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file
from word_for_word import build_text_processor

from nmtflow import Translator
from nmtflow.config.model import EmbeddingsConfig
from nmtflow.corpus.synthetic import generate_synthetic_pairs
from nmtflow.corpus.word_vectors import read_vectors
from nmtflow.data.dataset import write_examples
from nmtflow.data.encode import encode_validation_pairs
from nmtflow.models.model_directory import SavedModel
from nmtflow.text.processor import SOURCE, TARGET
from nmtflow.training.embeddings import (
    EMBEDDING_WEIGHT_NAME,
    extend_model_vocabulary,
    load_initial_embeddings,
)
from nmtflow.training.run import TrainingRun
from nmtflow.training.trainer import TrainerContext
from nmtflow.utils.errors import UserError

VALID_VECTORS = "3 2\nthe 0.6 0.8\nHäuser 1 0\nhäuser 0 1\n"


@pytest.mark.parametrize(
    "content",
    [
        VALID_VECTORS.encode(),
        VALID_VECTORS.partition("\n")[2].encode(),
        VALID_VECTORS.replace("\n", " \r\n\r\n").encode("utf-8-sig"),
        VALID_VECTORS.replace(" ", "\t").encode("utf-16"),
        gzip.compress(VALID_VECTORS.encode()),
    ],
    ids=["word2vec", "glove", "windows", "tabs", "gzip"],
)
def test_vector_file_formats_parse_identically(tmp_path, content):
    (tmp_path / "de.vec").write_bytes(content)
    actual = read_vectors(tmp_path / "de.vec", "de", {"häuser", "absent"}, str.lower)
    assert {word: (vector.rank, vector.values.tolist()) for word, vector in actual.items()} == {
        "häuser": (2, [1, 0])
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (VALID_VECTORS.replace("3 2", "4 2"), "announces 4 words and has 3"),
        (VALID_VECTORS.replace("1 0", "1"), "line 3 has 1 numbers, where 2"),
        (VALID_VECTORS.replace("1 0", "nan 0"), "line 3 is not a word vector"),
        ("3 2\nthe \x80?\x10\x80\n", "line 2 is not a word vector"),
        ("cat 1 0\n", "none of the model's words"),
    ],
)
def test_malformed_vector_file_is_rejected(tmp_path, content, message):
    (tmp_path / "de.vec").write_text(content, "utf-8")
    with pytest.raises(UserError, match=message):
        read_vectors(tmp_path / "de.vec", "de", {"häuser"}, str.lower)


@pytest.mark.parametrize("tied", [True, False])
def test_frozen_embeddings_are_unchanged_and_added_word_matches_its_synonym(smoke, tmp_path, tied):
    model_directory = smoke.results / "models/lstm"
    base_model, rng = SavedModel.load(model_directory), np.random.default_rng(0)
    old_vocabulary = base_model.text_processor.vocabulary
    words_by_side = {
        SOURCE: old_vocabulary.pieces[old_vocabulary.target_size :],
        TARGET: old_vocabulary.pieces[: old_vocabulary.target_size],
    }
    synonyms = {SOURCE: ("teacher", "tutor"), TARGET: ("lehrer", "Dozent")}
    vector_paths = {side: tmp_path / f"{side}.vec" for side in words_by_side}
    for side, words in words_by_side.items():
        vectors = {word: rng.normal(size=12) for word in words if word.isalpha()}
        vectors[synonyms[side][1]] = vectors[synonyms[side][0]]
        lines = (f"{word} {' '.join(map(str, vector))}\n" for word, vector in vectors.items())
        vector_paths[side].write_text("".join(lines), "utf-8")
    ids, vectors = load_initial_embeddings(
        base_model.text_processor, vector_paths, base_model.settings.embedding
    )
    save_file({"ids": ids, "vectors": vectors}, tmp_path / "vectors")
    write_examples(
        tmp_path / "data",
        [
            encode_validation_pairs(
                base_model.text_processor, generate_synthetic_pairs("dev", "en", "de")
            )
        ],
    )
    overrides = {"embeddings": EmbeddingsConfig(frozen=True), "max_steps": 3, "tied_output": tied}
    training_run = TrainingRun(
        base_model.settings.model_copy(update=overrides),
        model_directory,
        [tmp_path / "data"],
        None,
        tmp_path / "run",
    )
    context = TrainerContext(torch.device("cpu"), log_message=lambda _: None)
    model = (
        replace(training_run, embeddings_path=tmp_path / "vectors")
        .train_model(context)[0]
        .to_saved_model()
    )
    assert np.array_equal(model.weights[EMBEDDING_WEIGHT_NAME][ids], vectors)

    extended_model = extend_model_vocabulary(
        model, vector_paths, [("the tutor Xyzzy", "der Dozent")]
    )
    new_vocabulary, embeddings = (
        extended_model.text_processor.vocabulary,
        extended_model.weights[EMBEDDING_WEIGHT_NAME],
    )
    assert set(new_vocabulary.pieces) - set(old_vocabulary.pieces) == {"tutor", "dozent"}
    assert (
        new_vocabulary.id_by_piece["dozent"]
        < new_vocabulary.target_size
        <= new_vocabulary.id_by_piece["tutor"]
    )
    assert np.array_equal(
        embeddings[[new_vocabulary.id_by_piece[word] for word in old_vocabulary.pieces]],
        model.weights[EMBEDDING_WEIGHT_NAME],
    )
    for existing_word, added_word in synonyms.values():
        assert embeddings[new_vocabulary.id_by_piece[added_word.lower()]] == pytest.approx(
            embeddings[new_vocabulary.id_by_piece[existing_word]], abs=0.01
        )
    extended_model.save(tmp_path / "extended")
    assert Translator(tmp_path / "extended", beam=1).translate("The tutor reads.")


def test_vector_words_are_lowercased_by_the_rules_of_their_language(tmp_path):
    text_processor = build_text_processor(("en", "tr"))[0]
    (tmp_path / "tr.vec").write_text("EİN 1 0\nder 0 1\n", "utf-8")
    ids, _ = load_initial_embeddings(text_processor, {TARGET: tmp_path / "tr.vec"}, 2)
    assert {text_processor.vocabulary.pieces[index][1:] for index in ids} == {"ein", "der"}
