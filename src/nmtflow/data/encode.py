"""The last step: learn the text processor from the reference corpus, and encode corpora with it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from nmtflow.alignment.links import parse_links
from nmtflow.config.model import VocabularyConfig
from nmtflow.config.text import TextConfig
from nmtflow.corpus.dedup import compute_held_out_keys, find_overlap
from nmtflow.corpus.filtered_corpus import KEYS_FILE_NAME, PairKeys
from nmtflow.corpus.line_file import read_line_range
from nmtflow.corpus.stored_corpus import StoredCorpus, read_pairs
from nmtflow.data.dataset import ExampleArrays, TokenType, build_example_arrays, write_examples
from nmtflow.data.examples import ExampleBuilder
from nmtflow.data.fragments import AlignedPair
from nmtflow.data.tokenize import LEARNING_SAMPLE_SIZE, LanguageProcessorPair
from nmtflow.data.vocabulary_size import DEFAULT_WORD_COUNT, choose_subword_count
from nmtflow.text import case
from nmtflow.text.entities.names import learn_names
from nmtflow.text.entities.recognizer import EntityRecognizer
from nmtflow.text.lexical_table import learn_lexical_table
from nmtflow.text.processor import TextProcessor, list_special_tokens
from nmtflow.text.vocabulary import Vocabulary
from nmtflow.utils.files import write_json
from nmtflow.utils.parallel import iter_chunks, map_in_parallel

MIN_SPECIAL_TOKEN_COUNT = 25
"""Training occurrences required before a placeholder or control token is used in translation."""
COMMON_WORD_COUNT = 60
MAX_FEATURE_VALUES = 1000
NO_KEYS = compute_held_out_keys([])

AlignedRow = tuple[tuple[str, str], tuple[str, str], str, int]


@dataclass(frozen=True)
class AlignedCorpus:
    corpus: StoredCorpus
    tokens_path: Path
    links_path: Path

    def iter_rows(self) -> Iterator[AlignedRow]:
        """Yield each pair's text, tokens, links and repeats, unparsed for cheap IPC to workers."""
        columns = (
            self.corpus.iter_pairs(),
            read_pairs(self.tokens_path, self.corpus.rows),
            read_line_range(self.links_path, self.corpus.rows),
        )
        return zip(*columns, map(int, self.corpus.load_repeats()), strict=True)

    def sample_pairs(self, max_count: int) -> Iterator[AlignedPair]:
        rows = self.corpus.select_sample(max_count).rows
        return map(
            _parse_pair, read_pairs(self.tokens_path, rows), read_line_range(self.links_path, rows)
        )


def learn_text_processor(
    aligned_corpus: AlignedCorpus,
    languages: LanguageProcessorPair,
    settings: TextConfig,
    vocabulary_config: VocabularyConfig,
    name_lists: Mapping[str, Mapping[str, str]],
) -> TextProcessor:
    assert vocabulary_config.case
    token_counts: tuple[Counter[str], Counter[str]] = (Counter(), Counter())

    def iter_and_count_pairs() -> Iterator[AlignedPair]:
        for pair in aligned_corpus.sample_pairs(LEARNING_SAMPLE_SIZE):
            token_counts[0].update(pair.source)
            token_counts[1].update(pair.target)
            yield pair

    source, target = languages
    entity_types = settings.get_entity_types()
    names = learn_names(iter_and_count_pairs())
    recognizer = EntityRecognizer(
        source.code, target.code, entity_types, names, name_lists, settings.recogniser
    )
    word_counts = [
        side_counts
        if vocabulary_config.case == "kept"
        else _fold_case_counts(side_counts, language.truecaser.rules)
        for side_counts, language in zip(token_counts, languages, strict=True)
    ]
    needs_subwords = any(language.tokenizer.scheme == "subwords" for language in languages)
    if vocabulary_config.vocabulary == "subwords" or needs_subwords:
        vocabulary_size = vocabulary_config.vocabulary_size or choose_subword_count(
            len(aligned_corpus.corpus)
        )
        vocabulary = Vocabulary.build_subword_vocabulary(
            list_special_tokens(entity_types), word_counts[0], word_counts[1], vocabulary_size
        )
    else:
        vocabulary_size = vocabulary_config.vocabulary_size or DEFAULT_WORD_COUNT
        vocabulary = Vocabulary.build_word_vocabulary(
            list_special_tokens(entity_types), word_counts[0], word_counts[1], vocabulary_size
        )
    feature_values = (
        _collect_feature_values(aligned_corpus.corpus, languages, 0),
        _collect_feature_values(aligned_corpus.corpus, languages, 1),
    )
    translations = learn_lexical_table(aligned_corpus.sample_pairs(LEARNING_SAMPLE_SIZE // 2))
    return TextProcessor(
        languages, recognizer, vocabulary, vocabulary_config.case, feature_values, translations
    )


def encode_corpus(
    aligned_corpus: AlignedCorpus,
    text_processor: TextProcessor,
    settings: TextConfig,
    output_directory: Path,
    worker_count: int,
    excluded_keys: PairKeys = NO_KEYS,
    token_type: TokenType = "int32",
) -> Counter[str]:
    """Encode the pairs that share no side with `excluded_keys`; return special token counts.

    Write `examples/`, the keys of each example's pair in `keys.uint64`, and `counts.json`.
    """
    word_counts = Counter(
        word.lower() for pair in aligned_corpus.sample_pairs(10_000) for word in pair.source
    )
    builder = ExampleBuilder(
        text_processor, settings, dict(word_counts.most_common(COMMON_WORD_COUNT))
    )
    token_totals: Counter[str] = Counter()
    pair_totals = Counter(dict.fromkeys(("pairs", "excluded", "empty", "fragments"), 0))
    # The entity tagger uses torch, whose thread pool is not fork-safe.
    worker_count = 1 if text_processor.recognizer.tagger else worker_count

    def encode_rows(
        rows: list[AlignedRow],
    ) -> tuple[ExampleArrays, PairKeys, Counter[str], Counter[str]]:
        keys = compute_held_out_keys(row[0] for row in rows)
        token_counts: Counter[str] = Counter()
        pair_counts: Counter[str] = Counter()
        examples, row_indices = [], []
        for index, is_excluded in enumerate(find_overlap(keys, excluded_keys)):
            lines, tokens, links, repeats = rows[index]
            pair_counts["pairs"] += repeats
            if is_excluded:
                pair_counts["excluded"] += repeats
            elif row_examples := list(
                builder.iter_examples(lines, _parse_pair(tokens, links), repeats, token_counts)
            ):
                pair_counts["fragments"] += sum(example.repeats for example in row_examples[1:])
                examples += row_examples
                row_indices += [index] * len(row_examples)
            else:
                pair_counts["empty"] += repeats
        return build_example_arrays(examples), keys[row_indices], token_counts, pair_counts

    def iter_example_arrays() -> Iterator[ExampleArrays]:
        results = map_in_parallel(
            encode_rows, iter_chunks(aligned_corpus.iter_rows(), 2000), worker_count
        )
        with (output_directory / KEYS_FILE_NAME).open("wb") as keys_file:
            for arrays, keys, token_counts, pair_counts in results:
                keys_file.write(keys.tobytes())
                token_totals.update(token_counts)
                pair_totals.update(pair_counts)
                yield arrays

    write_examples(output_directory / "examples", iter_example_arrays(), token_type)
    write_json(output_directory / "counts.json", pair_totals)
    return token_totals


def mark_learned_tokens(
    text_processor: TextProcessor, token_counts: Mapping[str, int]
) -> TextProcessor:
    """Return a copy that enables the special tokens seen at least MIN_SPECIAL_TOKEN_COUNT times."""
    learned_tokens = {
        token for token, count in token_counts.items() if count >= MIN_SPECIAL_TOKEN_COUNT
    }
    return replace(
        text_processor,
        trained_special_tokens=frozenset(
            learned_tokens & text_processor.vocabulary.id_by_piece.keys()
        ),
    )


def encode_validation_pairs(
    text_processor: TextProcessor, pairs: Iterable[tuple[str, str]]
) -> ExampleArrays:
    builder = ExampleBuilder(text_processor, TextConfig(), ())
    return build_example_arrays([builder.build_validation_example(pair) for pair in pairs])


def _parse_pair(tokens: tuple[str, str], links: str) -> AlignedPair:
    source, target = (side.split() for side in tokens)
    return AlignedPair(source, target, parse_links(links) if source and target else [])


def _fold_case_counts(counts: Counter[str], rules: case.CaseRules) -> Counter[str]:
    folded_counts: Counter[str] = Counter()
    for token, count in counts.items():
        folded_counts[rules.split_case(token)[0]] += count
    return folded_counts


def _collect_feature_values(
    corpus: StoredCorpus, languages: LanguageProcessorPair, side: int
) -> list[list[str]]:
    language = languages[side]
    counts_by_feature: list[Counter[str]] = [Counter() for _ in range(language.feature_count)]
    for pair in corpus.sample_pairs(LEARNING_SAMPLE_SIZE) if counts_by_feature else ():
        for features in dict.fromkeys(language.strip_annotations(pair[side])[1]):
            for value_counts, value in zip(counts_by_feature, features, strict=True):
                value_counts[value] += bool(value)
    return [
        ["", *dict((+value_counts).most_common(MAX_FEATURE_VALUES))]
        for value_counts in counts_by_feature
    ]
