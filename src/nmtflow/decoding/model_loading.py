"""Load any type of model into a text processor and a search function."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from nmtflow.decoding.batching import BatchSearcher, SearchFunction
from nmtflow.decoding.engine_factory import open_engine
from nmtflow.decoding.search_server import SearchServer
from nmtflow.decoding.shallow_fusion import ShallowFusionConfig
from nmtflow.lm.ngrams import NgramModel
from nmtflow.models.model_directory import (
    SavedModel,
    TranslationModel,
    list_ensemble_members,
    read_fusion_settings,
    validate_ensemble_members,
    wrap_model_load_errors,
)
from nmtflow.models.pretrained import PretrainedModel
from nmtflow.text.processor import TextProcessor

PathArgument = str | PathLike[str]
ModelArgument = PathArgument | SavedModel | TranslationModel


class LoadedModel(NamedTuple):
    text_processor: TextProcessor
    run_search: SearchFunction
    """A SearchServer if the engine runs on a GPU."""
    max_length: int
    fusion: ShallowFusionConfig | None
    is_fork_safe: bool


def load_native_models(
    models: Sequence[ModelArgument],
    device: str,
    precision: str,
    shortlist: bool,
    fusion: ShallowFusionConfig | None,
) -> LoadedModel:
    """Load nmtflow's own `models` as an ensemble. `fusion` overrides their language model."""
    members = [
        member
        for model in models
        for member in (
            list_ensemble_members(Path(model)) if isinstance(model, str | PathLike) else [model]
        )
    ]
    loaded_models = [
        SavedModel.load(member) if isinstance(member, Path) else member for member in members
    ]
    validate_ensemble_members(members, [model.text_processor for model in loaded_models])
    text_processor = loaded_models[0].text_processor
    with wrap_model_load_errors(*(member for member in members if isinstance(member, Path))):
        engine = open_engine(loaded_models, device, precision, shortlist)
    for model_directory in (Path(model) for model in models if isinstance(model, str | PathLike)):
        with wrap_model_load_errors(model_directory):
            if not fusion and (fusion_metadata := read_fusion_settings(model_directory)):
                fusion = ShallowFusionConfig(
                    NgramModel.load(model_directory),
                    float(fusion_metadata["weight"]),
                    float(fusion_metadata["typical"]),
                )
    searcher = BatchSearcher(text_processor, engine, fusion)
    return LoadedModel(
        text_processor,
        SearchServer(searcher.search_packed) if engine.is_gpu else searcher,
        min(model.settings.max_length for model in loaded_models),
        fusion,
        # The entity tagger uses torch's thread pool, which does not survive a fork.
        is_fork_safe=not text_processor.recognizer.tagger,
    )


def load_pretrained_model(
    model: PretrainedModel, device: str, precision: str, thread_count: int
) -> LoadedModel:
    """Load a Hugging Face model, whose search runs on `thread_count` threads of this process."""
    from nmtflow.decoding.generator_factory import open_generator
    from nmtflow.decoding.pretrained_search import PretrainedSearcher

    generator = open_generator(model, device, precision, thread_count)
    searcher = PretrainedSearcher(generator, model.languages)
    return LoadedModel(searcher.text_processor, searcher, model.max_length, None, False)
