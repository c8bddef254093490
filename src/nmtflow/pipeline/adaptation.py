"""`nmtflow adapt`: the stages of an adapted model, for a model directory outside any config."""

import logging
import shutil
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import compress, count
from pathlib import Path
from typing import Any

from nmtflow.alignment.aligner import TokenPair
from nmtflow.config.data import AlignmentConfig, CorpusConfig
from nmtflow.config.derived_models import PRETRAINED_EPOCHS, AdaptationConfig, FineTuningConfig
from nmtflow.corpus.filtered_corpus import format_drop_summary
from nmtflow.corpus.read import read_units
from nmtflow.corpus.stored_corpus import StoredCorpus
from nmtflow.data.tokenize import read_token_pairs
from nmtflow.models.decoding_settings import read_decoding_settings, write_decoding_settings
from nmtflow.models.model_directory import SavedModel
from nmtflow.models.pretrained import PretrainedModel
from nmtflow.pipeline.context import StageContext
from nmtflow.pipeline.job_logging import JobLogHandler
from nmtflow.pipeline.stages.align import align_corpus
from nmtflow.pipeline.stages.encode import encode_examples
from nmtflow.pipeline.stages.extend import extend_vocabulary
from nmtflow.pipeline.stages.mix import mix_corpora
from nmtflow.pipeline.stages.read import read_evaluation_set
from nmtflow.pipeline.stages.respell import normalize_typography
from nmtflow.pipeline.stages.tokenize import tokenize_pairs
from nmtflow.pipeline.stages.train import train_model
from nmtflow.pipeline.standalone import StageRunner
from nmtflow.stage_cache.digests import DigestCache, hash_json
from nmtflow.text.processor import TextProcessor
from nmtflow.utils.errors import UserError
from nmtflow.utils.files import create_directory_atomically, write_lines

logger = logging.getLogger(__name__)

MIN_GENERIC_PAIRS = 1000
LEXICON_REPEATS = 4


def adapt_model(
    base_model: Path | PretrainedModel,
    datasets: dict[str, CorpusConfig],
    vector_files: dict[str, Path],
    settings: AdaptationConfig,
    output_directory: Path,
    device: str,
    threads: int,
) -> None:
    """`datasets` has `domain`, and may have `generic` and `dev`. `vector_files` are by side."""
    JobLogHandler().attach_to_logger()
    logging.getLogger("nmtflow.pipeline.stages").setLevel(logging.WARNING)
    logging.getLogger(train_model.__module__).setLevel(logging.INFO)
    output_directory = output_directory.resolve()
    job_settings: dict[str, Any] = {"generic": settings.generic}
    if isinstance(base_model, PretrainedModel):
        settings = settings.apply_defaults(epochs=PRETRAINED_EPOCHS)
        source, target = base_model.languages
        options = {name: getattr(base_model, name) for name in ("languages", "prompt", "codes")}
        job_settings |= {"pretrained": options, "lora_rank": settings.lora_rank}
    else:
        text_processor = SavedModel.load(base_model).text_processor
        source, target = (language.code for language in text_processor.languages)
    base_directory = base_model if isinstance(base_model, Path) else base_model.directory
    decoding_settings = read_decoding_settings(base_directory)
    further = settings.model_dump(include=set(FineTuningConfig.model_fields))
    with (
        create_directory_atomically(output_directory) as staging_directory,
        tempfile.TemporaryDirectory(prefix=".adapt-", dir=output_directory.parent) as work_name,
    ):
        runner, inputs = StageRunner(Path(work_name), (source, target), threads), {}
        if dev := datasets.get("dev"):
            files = runner.locate_files(dev)
            dev_directory = runner.run_reader(read_evaluation_set, dev, files, check_language=False)
            inputs["dev"] = dev_directory / "pairs.tsv"
        corpora = _clean_corpora(runner, datasets, settings, list(inputs.values()))
        if isinstance(base_model, PretrainedModel):
            inputs |= corpora | {"start": base_directory}
        else:
            inputs |= _encode_corpora(runner, base_model, text_processor, corpora, vector_files)
        digests = {role: DigestCache().hash_path(path) for role, path in inputs.items()}
        # Named by everything that decides the result, so that only the same command resumes.
        checkpoint_name = hash_json([digests, further | job_settings, output_directory.name])
        checkpoint_directory = output_directory.with_name(f".adapt-{checkpoint_name}")
        context = StageContext(
            {"further": further} | job_settings,
            inputs,
            runner.work_directory,
            checkpoint_directory,
            threads=threads,
            device=device,
            input_digests=digests,
        )
        train_model(context)
        (runner.work_directory / "model").replace(staging_directory)
        write_decoding_settings(staging_directory, decoding_settings)
    shutil.rmtree(checkpoint_directory, ignore_errors=True)


def _clean_corpora(
    runner: StageRunner,
    datasets: dict[str, CorpusConfig],
    settings: AdaptationConfig,
    dev_sets: list[Path],
) -> dict[str, Path]:
    corpora: dict[str, Path] = {}
    for role in ("domain", "generic") if "generic" in datasets else ("domain",):
        corpus, files = datasets[role], runner.locate_files(datasets[role])
        if role == "generic":
            pairs_per_epoch = len(StoredCorpus(corpora["domain"])) * settings.generic
            pair_count = pairs_per_epoch / (1 - settings.generic) * settings.epochs
            files = _sample_pairs(runner, corpus, files, max(pair_count, MIN_GENERIC_PAIRS))
            corpus = CorpusConfig(path=corpus.path, encoding="utf-8", clean=corpus.clean)
        kept_directory, counts = runner.clean_corpus(corpus, files, dev_sets)
        logger.info("%s: %s", corpus.path, format_drop_summary(counts))
        if not counts["kept"]:
            raise UserError(f"{corpus.path}: no pair is left for training.")
        mix_settings = {"corpora": {role: {"weight": 1}}, "mix": {}}
        corpora[role] = (
            runner.run_stage(mix_corpora, mix_settings, {role: kept_directory}) / "corpus"
        )
    return corpora


def _sample_pairs(
    runner: StageRunner, corpus: CorpusConfig, files: list[Path], pair_count: float
) -> list[Path]:
    """Write about `pair_count` evenly spread pairs to a file for each side."""
    fraction = pair_count / max(1, sum(1 for _ in read_units(files, *runner.languages, corpus)))
    is_sampled = (int((index + 1) * fraction) > int(index * fraction) for index in count())
    units = compress(read_units(files, *runner.languages, corpus), is_sampled)
    pairs = [unit[:2] for unit in units if not unit.drop_reason]
    paths = [runner.work_directory / f"generic.{language}" for language in runner.languages]
    for side, path in enumerate(paths):
        write_lines(path, (pair[side] for pair in pairs))
    return paths


def _encode_corpora(
    runner: StageRunner,
    model_directory: Path,
    text_processor: TextProcessor,
    corpora: dict[str, Path],
    vector_files: dict[str, Path],
) -> dict[str, Path]:
    """Return each corpus's examples, and as `start` the model whose vocabulary they use."""
    prepared = {}
    for role, corpus in corpora.items():
        inputs = {"corpus": corpus, "text": model_directory}
        inputs = {"corpus": runner.run_stage(normalize_typography, {}, inputs) / "corpus"}
        tokenized = runner.run_stage(tokenize_pairs, {}, inputs | {"model": model_directory})
        prepared[role] = inputs | {"tokens": tokenized / "tokens.tsv.zst"}
    if vector_files:
        inputs = {"model": model_directory, "tokens": prepared["domain"]["tokens"], **vector_files}
        model_directory = runner.run_stage(extend_vocabulary, {}, inputs) / "model"
    # A batch of post-edits is too small to learn an aligner from.
    extra_pairs = list(_iter_lexicon_pairs(text_processor))
    if "generic" in prepared:
        extra_pairs += read_token_pairs(prepared["generic"]["tokens"])
    aligner: dict[str, Path] = {}
    examples = {}
    for role, inputs in prepared.items():
        align_stage = partial(align_corpus, extra_pairs=[] if aligner else extra_pairs)
        aligned = runner.run_stage(
            align_stage, {"align": AlignmentConfig().model_dump()}, inputs | aligner
        )
        aligner = aligner or {"aligner": aligned / "aligner"}
        inputs |= {"links": aligned / "links.txt.zst", "text": model_directory}
        examples[role] = runner.run_stage(encode_examples, {"text": {}}, inputs) / "examples"
    return examples | {"start": model_directory}


def _iter_lexicon_pairs(text_processor: TextProcessor) -> Iterator[TokenPair]:
    """Yield the model's word translations as one-word pairs, in proportion to their probability."""
    for word, translations in text_processor.lexical_table.items():
        for translation, probability in translations.items():
            yield from [([word], [translation])] * round(LEXICON_REPEATS * probability)
