"""Write a corpus's training examples, learning the text processor unless it is an input."""

from dataclasses import replace
from pathlib import Path
from typing import get_args

from nmtflow.config.model import VocabularyConfig
from nmtflow.config.text import NameType, TextConfig
from nmtflow.corpus.dedup import read_held_out_keys
from nmtflow.corpus.filtered_corpus import KEYS_FILE_NAME
from nmtflow.corpus.line_file import concatenate_files, list_chunks
from nmtflow.corpus.stored_corpus import StoredCorpus
from nmtflow.corpus.terms import read_names
from nmtflow.data.dataset import TokenType, list_array_files, merge_column_counts
from nmtflow.data.encode import (
    AlignedCorpus,
    encode_corpus,
    learn_text_processor,
    mark_learned_tokens,
)
from nmtflow.data.tokenize import load_languages
from nmtflow.pipeline.chunks import compute_chunks, compute_step, join_chunk_files, sum_counts
from nmtflow.pipeline.context import StageContext
from nmtflow.text.processor import TextProcessor
from nmtflow.utils.files import write_json


def encode_examples(context: StageContext) -> None:
    inputs, output_directory = context.inputs, context.output_directory
    settings = TextConfig(**context.settings["text"])
    corpus = StoredCorpus(inputs["corpus"])
    aligned_corpus = AlignedCorpus(corpus, inputs["tokens"], inputs["links"])

    def write_text_processor(directory: Path) -> None:
        names_by_type = {
            name_type: read_names(inputs[name_type], *context.languages)
            for name_type in get_args(NameType)
            if name_type in inputs
        }
        vocabulary_config = VocabularyConfig(**context.settings["units"])
        languages = load_languages(inputs["languages"])
        learn_text_processor(
            aligned_corpus, languages, settings, vocabulary_config, names_by_type
        ).save_to_directory(directory)

    text_processor = TextProcessor.from_directory(
        inputs.get("text") or compute_step(context, "learned-text", write_text_processor)
    )
    excluded_keys = read_held_out_keys(context.list_inputs("excluded"))
    chunks = list_chunks(len(corpus))
    # A corpus of one chunk retains the bytes of earlier releases, which are in its models' keys.
    is_compact = len(chunks) > 1 and len(text_processor.vocabulary.pieces) <= 1 << 16
    token_type: TokenType = "uint16" if is_compact else "int32"

    def write_chunk(rows: range, directory: Path) -> None:
        chunk = replace(aligned_corpus, corpus=corpus.select_rows(rows))
        token_counts = encode_corpus(
            chunk, text_processor, settings, directory, context.threads, excluded_keys, token_type
        )
        write_json(directory / "figures.json", token_counts)

    if not (directories := compute_chunks(context, chunks, write_chunk)):
        return
    example_directories = [directory / "examples" for directory in directories]
    for name in list_array_files(token_type):
        join_chunk_files(example_directories, name, output_directory / "examples" / name)
    merge_column_counts(example_directories, output_directory / "examples")
    key_paths = (directory / KEYS_FILE_NAME for directory in directories)
    concatenate_files(key_paths, output_directory / KEYS_FILE_NAME)
    write_json(output_directory / "counts.json", sum_counts(directories, "counts.json"))
    token_counts = sum_counts(directories, "figures.json")
    write_json(output_directory / "figures.json", dict(sorted(token_counts.items())))
    if "text" not in inputs:
        text_processor = mark_learned_tokens(text_processor, token_counts)
        text_processor.save_to_directory(output_directory / "text")
