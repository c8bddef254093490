"""Pretrained word embeddings and vocabulary extension (Crego et al., 2016, section 8.2)."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nmtflow.config.model import ArchitectureConfig
from nmtflow.corpus.word_vectors import WordVector, read_vectors
from nmtflow.models.model_directory import SavedModel
from nmtflow.text.processor import SOURCE, TARGET, TextProcessor
from nmtflow.text.special_tokens import JOINER, is_special_token
from nmtflow.text.vocabulary import WORD_START_MARKER, Vocabulary
from nmtflow.utils.arrays import FloatArray
from nmtflow.utils.errors import UserError

VectorPaths = Mapping[int, Path]
"""The path of the vector file for each side (SOURCE or TARGET)."""
VectorsBySide = dict[int, dict[str, WordVector]]

EMBEDDING_WEIGHT_NAME = "words.weight"
RIDGE_PENALTY = 1e-3


def list_vocabulary_weight_names(config: ArchitectureConfig) -> list[str]:
    """Return the names of weights with a row per word: embeddings and any untied output layer."""
    has_untied_output = config.architecture == "lstm" and not config.tied_output
    return (
        [EMBEDDING_WEIGHT_NAME, "output.weight"] if has_untied_output else [EMBEDDING_WEIGHT_NAME]
    )


def get_vector_paths(inputs: Mapping[str, Path]) -> VectorPaths:
    return {side: inputs[role] for side, role in enumerate(("source", "target")) if role in inputs}


def load_initial_embeddings(
    text_processor: TextProcessor, vector_paths: VectorPaths, width: int
) -> tuple[NDArray[np.int64], FloatArray]:
    """Return the ids [N] of whole words with a pretrained vector, and embeddings [N, width]."""
    word_ids = _get_whole_word_ids(text_processor.vocabulary)
    vectors_by_side = _read_vectors_by_side(text_processor, vector_paths, word_ids)
    ids, rows = [], []
    for side, words in _assign_words_to_sides(text_processor, vectors_by_side).items():
        vectors = np.stack([vectors_by_side[side][word].values for word in words])
        vectors -= vectors.mean(0)
        principal_axes = np.linalg.svd(vectors, full_matrices=False)[2][:width]
        # A random rotation per side spreads the principal axes over all dimensions and separates
        # the two languages.
        rotation = np.linalg.qr(
            np.random.default_rng(side).normal(size=(width, len(principal_axes)))
        )[0]
        projected = vectors @ principal_axes.T @ rotation.T
        rows.append(projected / max(np.linalg.norm(projected, axis=1).mean(), 1e-6))
        ids += [word_ids[word] for word in words]
    return np.array(ids), np.concatenate(rows).astype(np.float32)


def extend_model_vocabulary(
    model: SavedModel, vector_paths: VectorPaths, tokenized_pairs: Iterable[Sequence[str]]
) -> SavedModel:
    """Return `model` extended by the words of `tokenized_pairs` that have a pretrained vector.

    A linear map from the pretrained space to the model's is fitted on the words that both contain.
    It is exact for frozen embeddings, and a least-squares approximation otherwise.
    """
    text_processor, old_vocabulary = model.text_processor, model.text_processor.vocabulary
    if old_vocabulary.subword_model:
        raise UserError(
            "A subword vocabulary already covers every word and cannot be extended. "
            "Omit the vector files, or use a base model with `vocabulary: words`."
        )
    corpus_words: tuple[set[str], set[str]] = set(), set()
    for pair in tokenized_pairs:
        for side, line in zip((SOURCE, TARGET), pair, strict=True):
            corpus_words[side].update(
                _normalize_case(text_processor, side, token)
                for token in line.split()
                if _is_whole_word(token)
            )
    vectors_by_side = _read_vectors_by_side(
        text_processor,
        vector_paths,
        {*_get_whole_word_ids(old_vocabulary), *corpus_words[SOURCE], *corpus_words[TARGET]},
    )
    new_words = [
        sorted(corpus_words[side] & vectors_by_side.get(side, {}).keys())
        for side in (SOURCE, TARGET)
    ]
    target_pieces = dict.fromkeys(
        [*old_vocabulary.pieces[: old_vocabulary.target_size], *new_words[TARGET]]
    )
    pieces = list(target_pieces | dict.fromkeys([*old_vocabulary.pieces, *new_words[SOURCE]]))
    known_words = _assign_words_to_sides(text_processor, vectors_by_side)

    def extend_matrix(
        matrix: FloatArray, row_words: Iterable[str], sides: Iterable[int]
    ) -> FloatArray:
        embeddings = {
            word: matrix[index]
            for word, index in old_vocabulary.id_by_piece.items()
            if index < len(matrix)
        }
        for side in sides:
            if missing_words := [word for word in new_words[side] if word not in embeddings]:
                if not (
                    anchor_words := [
                        word for word in known_words.get(side, ()) if word in embeddings
                    ]
                ):
                    raise UserError(
                        f"{vector_paths[side]} contains no word of the model's vocabulary."
                    )
                projected = _project_vectors(
                    vectors_by_side[side],
                    {word: embeddings[word] for word in anchor_words},
                    missing_words,
                )
                embeddings |= zip(missing_words, projected, strict=True)
        return np.stack([embeddings[word] for word in row_words])

    weights = dict(model.weights)
    weights[EMBEDDING_WEIGHT_NAME] = extend_matrix(
        weights[EMBEDDING_WEIGHT_NAME], pieces, [TARGET, SOURCE]
    )
    for name in list_vocabulary_weight_names(model.settings)[1:]:
        weights[name] = extend_matrix(weights[name], target_pieces, [TARGET])
    extended_processor = replace(
        text_processor, vocabulary=Vocabulary(pieces, len(target_pieces), None)
    )
    return replace(model, weights=weights, text_processor=extended_processor, shortlist=None)


def _project_vectors(
    vectors: dict[str, WordVector], anchor_embeddings: dict[str, FloatArray], words: list[str]
) -> FloatArray:
    """Map the `vectors` of `words` to the model's space by ridge regression on the anchors."""
    anchor_inputs, word_inputs = (
        np.stack([np.append(vectors[word].values, 1.0) for word in word_group])
        for word_group in (anchor_embeddings, words)
    )
    gram_matrix = anchor_inputs.T @ anchor_inputs + RIDGE_PENALTY * np.eye(anchor_inputs.shape[1])
    projection = np.linalg.solve(
        gram_matrix, anchor_inputs.T @ np.stack(list(anchor_embeddings.values()))
    )
    return np.asarray(word_inputs @ projection, np.float32)


def _read_vectors_by_side(
    text_processor: TextProcessor, vector_paths: VectorPaths, words: Collection[str]
) -> VectorsBySide:
    return {
        side: read_vectors(
            path,
            text_processor.languages[side].code,
            words,
            partial(_normalize_case, text_processor, side),
        )
        for side, path in sorted(vector_paths.items())
    }


def _assign_words_to_sides(
    text_processor: TextProcessor, vectors_by_side: VectorsBySide
) -> dict[int, list[str]]:
    """Group the model's words by the side whose vector file ranks them highest."""
    words_by_side: dict[int, list[str]] = {}
    for word, index in _get_whole_word_ids(text_processor.vocabulary).items():
        eligible_sides = (
            vectors_by_side.keys()
            if index < text_processor.vocabulary.target_size
            else vectors_by_side.keys() - {TARGET}
        )
        if ranks := [
            (vectors_by_side[side][word].rank, side)
            for side in eligible_sides
            if word in vectors_by_side[side]
        ]:
            words_by_side.setdefault(min(ranks)[1], []).append(word)
    if not words_by_side:
        raise UserError("No vector file contains a word that the model uses on that file's side.")
    return dict(sorted(words_by_side.items()))


def _get_whole_word_ids(vocabulary: Vocabulary) -> dict[str, int]:
    prefix = WORD_START_MARKER if vocabulary.subword_model else ""
    return {
        piece.removeprefix(prefix): index
        for piece, index in vocabulary.id_by_piece.items()
        if piece.startswith(prefix) and _is_whole_word(piece)
    }


def _is_whole_word(token: str) -> bool:
    """Return whether `token` is neither special nor marked with JOINER.

    A word would get the same vector with and without JOINER, making the two indistinguishable.
    """
    return JOINER not in token and not is_special_token(token)


def _normalize_case(text_processor: TextProcessor, side: int, word: str) -> str:
    if text_processor.case_mode == "kept" or word.islower():
        return word
    return text_processor.languages[side].truecaser.rules.split_case(word)[0]
