"""A translator whose search is a dictionary lookup, so that text handling is tested exactly."""

from collections import Counter
from functools import cache

import numpy as np

from nmtflow.config.text import LanguageConfig, TextConfig
from nmtflow.decoding.line_translator import Line, LineTranslator, TranslationBatch
from nmtflow.decoding.search import BeamSearchConfig
from nmtflow.text.entities.names import learn_names
from nmtflow.text.entities.recognizer import EntityRecognizer
from nmtflow.text.language import LanguageProcessor
from nmtflow.text.lexical_table import learn_lexical_table
from nmtflow.text.postprocessing import Hypothesis
from nmtflow.text.processor import TextProcessor, list_special_tokens
from nmtflow.text.special_tokens import JOINER
from nmtflow.text.vocabulary import BYTE_PIECES, Vocabulary

CORPUS = [
    ("The man sees a red dog and the woman.", "Der Mann sieht ein rot Hund und der Frau."),
    ("A dog runs in the park, dogs run.", "Ein Hund rennt im der Park, Hunde rennen."),
    ("The woman has a screen in the café.", "Der Frau hat ein Schirm im der Café."),
    ('The man said "quick lazy job, wavy fox".', 'Der Mann sagte "quick lazy job, wavy fox".'),
    ("A man's file name (open).", "Ein Mann's Datei Name (öffnen)."),
]


@cache
def build_text_processor(language_codes):
    languages = tuple(
        LanguageProcessor.from_corpus(code, LanguageConfig(compounds=False), lines * 3)
        for code, lines in zip(language_codes, zip(*CORPUS, strict=True), strict=True)
    )
    pairs = []
    for lines in CORPUS:
        source, target = (
            language.tokenizer(line) for language, line in zip(languages, lines, strict=True)
        )
        pairs.append((source, target, [(index, index) for index in range(len(source))]))
    counts = [Counter(word.lower() for pair in pairs for word in pair[side]) for side in (0, 1)]
    entity_types = TextConfig().get_entity_types()
    vocabulary = Vocabulary.build_subword_vocabulary(
        list_special_tokens(entity_types), *counts, 400
    )
    recognizer = EntityRecognizer(*language_codes, entity_types, learn_names(pairs))
    lexical_table = learn_lexical_table(pairs)
    dictionary = {
        source_word.strip(JOINER).lower(): target_word.strip(JOINER).lower()
        for source, target, _ in pairs
        for source_word, target_word in zip(source, target, strict=True)
    }
    text_processor = TextProcessor(
        languages, recognizer, vocabulary, "inline", lexical_table=lexical_table
    )
    return text_processor, dictionary


class WordForWordTranslator:
    """Translates each word of CORPUS, and moves `red` behind the next word."""

    def __init__(self, language_codes=("en", "de")):
        self.text_processor, self._dictionary = build_text_processor(language_codes)
        self._line_translator = LineTranslator(self.text_processor, self._run_search, 200, {}, None)
        self.searched_ids = []

    def list_translations(self, line, terms=None, n_best=1, alignment=False):
        self.searched_ids = []
        lines = [Line(line, terms, "neutral")]
        batch = TranslationBatch(lines, BeamSearchConfig(n_best=n_best), alignment)
        return self._line_translator(batch)[0]

    def translate(self, line, terms=None):
        return self.list_translations(line, terms)[0].text

    def has_searched_bytes(self):
        pieces = self.text_processor.vocabulary.pieces
        non_digit_bytes = set(BYTE_PIECES) - set(BYTE_PIECES[0x30:0x3A])
        return any(pieces[index] in non_digit_bytes for ids in self.searched_ids for index in ids)

    def _run_search(self, request):
        self.searched_ids += [source.ids for source in request.sources]
        return [
            [self._build_hypothesis(source, needs_attention)] * request.search_config.n_best
            for source, needs_attention in zip(
                request.sources, request.needs_attention, strict=True
            )
        ]

    def _build_hypothesis(self, source, needs_attention):
        vocabulary = self.text_processor.vocabulary
        words, starts = vocabulary.decode_ids(source.ids[:-1])
        items = [
            item
            for item in zip(words, starts, strict=True)
            if len(item[0]) != 3 or item[0][0] != "⦅"
        ]
        for index in reversed(range(len(items) - 1)):
            if items[index][0] == "red" and items[index + 1][0].isalpha():
                items[index : index + 2] = items[index + 1], items[index]
        ids, positions = [], []
        for word, start in items:
            stem = word.strip(JOINER)
            word_ids = vocabulary.encode_word(word.replace(stem, self._dictionary.get(stem, stem)))
            ids += word_ids
            positions += [start] * len(word_ids)
        attention = np.eye(len(source.ids), dtype=np.float32)[positions]
        return Hypothesis(ids, [], 0.0, attention if needs_attention else None)
