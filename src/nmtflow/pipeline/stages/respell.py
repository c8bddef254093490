"""Replace typographic characters that are missing from a model's vocabulary."""

from nmtflow.corpus.stored_corpus import StoredCorpus
from nmtflow.data.typography import replace_unknown_typography
from nmtflow.pipeline.context import StageContext
from nmtflow.text.vocabulary import Vocabulary


def normalize_typography(context: StageContext) -> None:
    input_corpus = StoredCorpus(context.inputs["corpus"])
    vocabulary = Vocabulary.from_directory(context.inputs["text"])
    output_corpus = StoredCorpus(context.output_directory / "corpus")
    replace_unknown_typography(input_corpus, vocabulary, output_corpus)
