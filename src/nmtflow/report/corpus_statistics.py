"""Tables of corpus statistics, collected from the outputs of a language pair's stages."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from nmtflow.corpus.dedup import compute_held_out_keys, find_overlap
from nmtflow.corpus.filtered_corpus import FilteredCorpus
from nmtflow.corpus.line_file import ALL_ROWS, list_chunks
from nmtflow.corpus.stored_corpus import SentencePair, StoredCorpus, read_pairs
from nmtflow.data.encode import NO_KEYS, AlignedCorpus
from nmtflow.data.tokenize import SIDES, extract_lowercase_words, load_languages
from nmtflow.evaluation.simplification import (
    MAX_SAMPLE_SIZE,
    SimplificationAnalysis,
    analyze_simplification,
    iter_sentence_pairs,
)
from nmtflow.utils.files import read_json, read_lines, write_lines
from nmtflow.utils.parallel import iter_chunks, map_in_parallel

MAX_SAMPLES_PER_REASON = 4


@dataclass(frozen=True)
class CorpusStatistics:
    files: dict[str, Path]
    """The paths of the job outputs, by `job/entry`."""
    corpora: list[str]
    reversed_test_sets: list[str]
    """Test sets of the opposite direction, which cannot be compared with the training data."""
    worker_count: int = 1

    @cached_property
    def test_sets(self) -> dict[str, list[SentencePair]]:
        return {
            role.removeprefix("test/"): list(read_pairs(path))
            for role, path in self.files.items()
            if role.startswith("test/")
            and role.removeprefix("test/") not in self.reversed_test_sets
        }

    @cached_property
    def overlap_counts(self) -> dict[str, int]:
        """For each test set, the number of pairs whose source or target occurs in R."""
        if "mix.R/corpus" not in self.files:
            return {}
        keys = {name: compute_held_out_keys(pairs) for name, pairs in self.test_sets.items()}
        all_keys = np.concatenate([NO_KEYS, *keys.values()])
        training_keys = FilteredCorpus(self.files["mix.R/corpus"]).map_keys(
            lambda block: block[find_overlap(block, all_keys)]
        )
        return {name: int(find_overlap(keys[name], training_keys).sum()) for name in keys}

    def build_cleaning_table(self) -> pd.DataFrame:
        """Return pair counts, with a column per corpus and rows `read`, `kept` and drop reasons."""
        columns = {}
        for corpus in self.corpora:
            stage_counts = [
                Counter(read_json(directory / "counts.json"))
                for directory in self._get_filter_directories(corpus)
            ]
            dropped = sum(stage_counts, Counter[str]())
            del dropped["kept"]
            columns[corpus] = {
                "read": stage_counts[0].total(),
                "kept": stage_counts[-1]["kept"],
                **dropped,
            }
        return pd.DataFrame(columns).fillna(0).astype(int)

    def sample_dropped_pairs(self) -> dict[str, list[tuple[str, ...]]]:
        """Return samples of dropped pairs as (corpus, source, target), by drop reason."""
        samples = defaultdict(list)
        for corpus in self.corpora:
            reason_counts: Counter[str] = Counter()
            for row in self._iter_dropped_rows(corpus):
                reason, _, pair = row.partition("\t")
                reason_counts[reason] += 1
                if reason_counts[reason] <= MAX_SAMPLES_PER_REASON:
                    samples[reason].append((corpus, *(side[:300] for side in pair.split("\t"))))
        return samples

    def write_dropped_pairs(self, output_directory: Path) -> None:
        output_directory.mkdir()
        for corpus in [*self.corpora, *self.read_other_filter_counts()]:
            write_lines(output_directory / f"{corpus}.tsv.gz", self._iter_dropped_rows(corpus))

    def read_other_filter_counts(self) -> dict[str, Counter[str]]:
        """Return the pair counts by score filter of each corpus outside R, such as `A@distill`."""
        matches = (re.fullmatch(r"threshold\.(.+@.+)/counts\.json", role) for role in self.files)
        return {match[1]: Counter(read_json(self.files[match[0]])) for match in matches if match}

    def read_mix_counts(self) -> dict[str, dict[str, int]]:
        path = self.files.get("mix.R/figures.json")
        return dict(read_json(path)) if path else {}

    def compute_size_statistics(self) -> list[tuple[str, dict[str, int]]]:
        """Return the size of each corpus and test set, as in the papers' Table 2.

        Test sets also have the number of distinct words that the reference corpus R lacks.
        """
        if "R/tokens" not in self.files:
            return []
        test_statistics = {
            test_set: {"pairs": len(pairs)} for test_set, pairs in self.test_sets.items()
        }
        for side, language in enumerate(load_languages(self.files["tokenize.R/languages.json"])):
            words_by_test_set = {
                test_set: extract_lowercase_words(
                    [language.tokenize_to_string(pair[side]) for pair in pairs]
                )
                for test_set, pairs in self.test_sets.items()
            }
            unseen_words = self._find_unseen_words(set().union(*words_by_test_set.values()), side)
            for test_set, test_words in words_by_test_set.items():
                counts = {"words": len(test_words), "vocabulary": len(set(test_words))}
                counts["unseen"] = len(unseen_words.intersection(test_words))
                test_statistics[test_set] |= {
                    f"{SIDES[side]}_{name}": count for name, count in counts.items()
                }
        return [*self._read_stage_statistics("tokenize").items(), *test_statistics.items()]

    def count_examples(self) -> dict[str, dict[str, int]]:
        """Return the pair and example counts of each encoded corpus, including repeats."""
        matches = (re.fullmatch(r"encode\.(.+)/counts\.json", role) for role in self.files)
        return {match[1]: read_json(self.files[match[0]]) for match in matches if match}

    def build_annotation_table(self) -> pd.DataFrame:
        """Return the counts of placeholder types, control tokens and added phrases, by corpus."""
        columns = {}
        for corpus, counts in self._read_stage_statistics("encode").items():
            columns[corpus] = Counter[str]()
            for token, count in counts.items():
                columns[corpus][re.sub(r"[\W\d]", "", token)] += count
        return pd.DataFrame(columns).fillna(0).astype(int).sort_index()

    def compute_simplification(self) -> SimplificationAnalysis | None:
        if not {"R/links", "A/links"} <= self.files.keys():
            return None
        reference, automatic = (StoredCorpus(self.files[f"{name}/corpus"]) for name in "RA")
        chunks, windows = list_chunks(len(reference)), [ALL_ROWS]
        if len(chunks) > 1 and len(automatic) == len(reference):
            # The rows correspond, so the start of each chunk is a sample that needs no full pass.
            windows = [rows[: math.ceil(MAX_SAMPLE_SIZE / len(chunks))] for rows in chunks]
        return analyze_simplification(
            pair
            for rows in windows
            for pair in iter_sentence_pairs(
                self._open_aligned_corpus("R", rows), self._open_aligned_corpus("A", rows)
            )
        )

    def _open_aligned_corpus(self, corpus_name: str, rows: range) -> AlignedCorpus:
        corpus_path, *token_and_link_paths = (
            self.files[f"{corpus_name}/{entry}"] for entry in ("corpus", "tokens", "links")
        )
        return AlignedCorpus(StoredCorpus(corpus_path, rows), *token_and_link_paths)

    def _find_unseen_words(self, words: set[str], side: int) -> set[str]:
        """Return those of `words` that do not occur on `side` of R."""

        def find_in_chunk(rows: range) -> set[str]:
            unseen_words = set(words)
            for block in iter_chunks(read_pairs(self.files["R/tokens"], rows), 5000):
                lines = [pair[side] for pair in block]
                unseen_words.difference_update(extract_lowercase_words(lines))
            return unseen_words

        chunks = list_chunks(len(StoredCorpus(self.files["R/corpus"])))
        return words.intersection(*map_in_parallel(find_in_chunk, chunks, self.worker_count))

    def _get_filter_directories(self, corpus: str) -> list[Path]:
        roles = (f"{stage}.{corpus}/counts.json" for stage in ("clean", "dedup", "threshold"))
        directories = [self.files[role].parent for role in roles if role in self.files]
        if corpus in self.corpora:
            directories.append(self.files["screen.corpora/dropped"] / corpus)
        return directories

    def _iter_dropped_rows(self, corpus: str) -> Iterator[str]:
        for directory in self._get_filter_directories(corpus):
            yield from read_lines(directory / "dropped.tsv.zst")

    def _read_stage_statistics(self, stage: str) -> dict[str, dict[str, int]]:
        """Return the contents of `stage`'s figures.json, by corpus."""
        matches = (
            re.fullmatch(rf"{stage}\.([^./@]+)[^@]*/figures\.json", role) for role in self.files
        )
        return {match[1]: read_json(self.files[match[0]]) for match in matches if match}
