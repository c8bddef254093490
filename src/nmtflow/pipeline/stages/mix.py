"""Weight and sample corpora into one."""

from nmtflow.config.data import MixConfig
from nmtflow.corpus.filtered_corpus import FilteredCorpus
from nmtflow.corpus.mix import WeightedCorpus, write_weighted_mix
from nmtflow.corpus.stored_corpus import StoredCorpus
from nmtflow.pipeline.context import StageContext
from nmtflow.utils.files import write_json


def mix_corpora(context: StageContext) -> None:
    corpora_by_name = {
        name: WeightedCorpus(
            FilteredCorpus(context.inputs[name]),
            corpus_settings["weight"],
            corpus_settings.get("share"),
        )
        for name, corpus_settings in context.settings["corpora"].items()
    }
    statistics = write_weighted_mix(
        corpora_by_name,
        MixConfig(**context.settings["mix"]),
        StoredCorpus(context.output_directory / "corpus"),
    )
    write_json(context.output_directory / "figures.json", statistics)
