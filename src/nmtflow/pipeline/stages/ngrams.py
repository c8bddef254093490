"""Estimate an n-gram language model, or convert one from ARPA format."""

from nmtflow.corpus.stored_corpus import StoredCorpus
from nmtflow.lm.arpa import convert_arpa
from nmtflow.lm.estimate import estimate_language_model
from nmtflow.models.model_directory import list_ensemble_members
from nmtflow.pipeline.context import StageContext
from nmtflow.text.processor import TextProcessor


def build_language_model(context: StageContext) -> None:
    ngram_directory = context.output_directory / "ngrams"
    if arpa_path := context.inputs.get("arpa"):
        convert_arpa(arpa_path, ngram_directory)
        return
    corpus = StoredCorpus(context.inputs["corpus"])
    text_directory = context.inputs["text"]
    if not (text_directory / "text.json").exists():
        text_directory = list_ensemble_members(text_directory)[0]
    text_processor = TextProcessor.from_directory(text_directory)
    weighted_pairs = zip(corpus.iter_pairs(), corpus.load_repeats(), strict=True)
    lines = (line for (line, _), repeat_count in weighted_pairs for _ in range(repeat_count))
    estimate_language_model(lines, text_processor, context.settings["order"], ngram_directory)
