"""Split a corpus into words, learning the tokenizers unless they are an input."""

import shutil
from pathlib import Path

import numpy as np

from nmtflow.config.text import TextConfig
from nmtflow.corpus.line_file import concatenate_chunks, list_chunks
from nmtflow.corpus.stored_corpus import StoredCorpus
from nmtflow.data.tokenize import (
    SIDES,
    learn_languages,
    load_languages,
    save_languages,
    tokenize_corpus,
)
from nmtflow.pipeline.chunks import compute_chunks, compute_step, sum_counts
from nmtflow.pipeline.context import StageContext
from nmtflow.text.processor import TextProcessor
from nmtflow.utils.files import write_json

TOKENS_FILE_NAME = "tokens.tsv.zst"
LANGUAGES_FILE_NAME = "languages.json"


def tokenize_pairs(context: StageContext) -> None:
    corpus = StoredCorpus(context.inputs["corpus"])

    def write_languages(directory: Path) -> None:
        settings = TextConfig(**context.settings["text"])
        languages = learn_languages(corpus, context.languages, (settings.source, settings.target))
        save_languages(languages, directory / LANGUAGES_FILE_NAME)

    if "model" in context.inputs:
        languages = TextProcessor.from_directory(context.inputs["model"]).languages
    elif "languages" in context.inputs:
        languages = load_languages(context.inputs["languages"])
    else:
        path = compute_step(context, "languages", write_languages) / LANGUAGES_FILE_NAME
        languages = load_languages(path)
        shutil.copyfile(path, context.output_directory / LANGUAGES_FILE_NAME)

    def write_chunk(rows: range, directory: Path) -> None:
        counts, word_hashes = tokenize_corpus(
            corpus.select_rows(rows), languages, directory / TOKENS_FILE_NAME, context.threads
        )
        write_json(directory / "counts.json", counts)
        for side in SIDES:
            np.save(directory / f"{side}.npy", word_hashes[side])

    if not (directories := compute_chunks(context, list_chunks(len(corpus)), write_chunk)):
        return
    token_paths = (directory / TOKENS_FILE_NAME for directory in directories)
    concatenate_chunks(token_paths, context.output_directory / TOKENS_FILE_NAME)
    statistics = sum_counts(directories, "counts.json")
    for side in SIDES:
        hashes = np.concatenate([np.load(directory / f"{side}.npy") for directory in directories])
        hashes.sort()
        statistics[f"{side}_vocabulary"] = len(hashes) - int(np.sum(hashes[1:] == hashes[:-1]))
    write_json(context.output_directory / "figures.json", statistics)
