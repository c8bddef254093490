"""Exchange the source and the target."""

from nmtflow.corpus.stored_corpus import StoredCorpus, read_pairs, write_pairs
from nmtflow.pipeline.context import StageContext


def swap_corpus(context: StageContext) -> None:
    corpus = StoredCorpus(context.inputs["corpus"])
    pairs = ((target, source) for source, target in corpus.iter_pairs())
    StoredCorpus(context.output_directory / "corpus").save_pairs(pairs, corpus.load_repeats())


def swap_set(context: StageContext) -> None:
    pairs = ((target, source) for source, target in read_pairs(context.inputs["pairs.tsv"]))
    write_pairs(context.output_directory / "pairs.tsv", pairs)
