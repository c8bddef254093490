"""Call stage functions outside the workflow, in a work directory and without the stage cache."""

import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nmtflow.config.data import REMOTE_PATH_PATTERN, CorpusConfig, DatasetConfig, ReaderConfig
from nmtflow.corpus.locate import locate_corpus_files
from nmtflow.pipeline.context import StageContext
from nmtflow.utils.files import read_json


@dataclass(frozen=True)
class StageRunner:
    work_directory: Path
    languages: tuple[str, str]
    threads: int

    def run_stage(
        self,
        stage_function: Callable[[StageContext], None],
        settings: dict[str, Any],
        inputs: dict[str, Path],
        **labels: Any,
    ) -> Path:
        """Return the new directory that holds the stage's result."""
        directory = Path(tempfile.mkdtemp(dir=self.work_directory))
        settings = settings | {"languages": self.languages}
        stage_function(StageContext(settings, inputs, directory, directory, labels, self.threads))
        return directory

    def locate_files(self, dataset: DatasetConfig) -> list[Path]:
        if not REMOTE_PATH_PATTERN.match(dataset.path):
            return locate_corpus_files(Path(dataset.path), *self.languages)
        from nmtflow.pipeline.stages.download import download_dataset

        directory = self.run_stage(download_dataset, dataset.model_dump(), {})
        return sorted(filter(Path.is_file, (directory / "files").iterdir()))

    def run_reader(
        self,
        stage_function: Callable[[StageContext], None],
        dataset: DatasetConfig,
        files: Sequence[Path],
        **settings: Any,
    ) -> Path:
        """Run `clean` or `read` on the dataset's `files`."""
        settings["reading"] = dataset.model_dump(include=set(ReaderConfig.model_fields))
        inputs = {f"file {index}": path for index, path in enumerate(files)}
        return self.run_stage(stage_function, settings, inputs, dataset=dataset.path)

    def clean_corpus(
        self, corpus: CorpusConfig, files: Sequence[Path], held_out_sets: Sequence[Path] = ()
    ) -> tuple[Path, Counter[str]]:
        """Run the stages from `clean` to `screen`. Return the kept pairs and the drop counts."""
        from nmtflow.pipeline.stages.clean import clean_pairs
        from nmtflow.pipeline.stages.dedup import deduplicate_pairs
        from nmtflow.pipeline.stages.screen import filter_by_alignment_score

        cleaned = self.run_reader(clean_pairs, corpus, files, clean=corpus.clean.model_dump())
        held_out = {f"held out {index}": path for index, path in enumerate(held_out_sets)}
        deduplicated = self.run_stage(
            deduplicate_pairs,
            {"duplicates": corpus.clean.duplicates, "holdout": {}},
            {"corpus": cleaned / "kept", **held_out},
        )
        directories = [cleaned, deduplicated]
        if corpus.clean.score_filters:
            directories.append(self._apply_score_filters(corpus, deduplicated / "kept"))
        screened = self.run_stage(
            filter_by_alignment_score,
            {"min_alignment_score": {"corpus": corpus.clean.min_alignment_score}},
            {"corpus": directories[-1] / "kept"},
        )
        counts: Counter[str] = Counter()
        for directory in (*directories, screened / "dropped" / "corpus"):
            del counts["kept"]
            counts.update(read_json(directory / "counts.json"))
        return screened / "kept.corpus", counts

    def _apply_score_filters(self, corpus: CorpusConfig, pairs_directory: Path) -> Path:
        from nmtflow.pipeline.stages.command import SCORES_FILE_NAME, score_pairs
        from nmtflow.pipeline.stages.threshold import apply_score_limits

        inputs, limits = {"corpus": pairs_directory}, {}
        for name, score_filter in (corpus.clean.score_filters or {}).items():
            directory = self.run_stage(
                score_pairs,
                {"command": score_filter.command},
                inputs,
                working_directory=score_filter.working_directory,
                input_name=f"the cleaned corpus {corpus.path}",
            )
            inputs[f"scores {name}"] = directory / SCORES_FILE_NAME
            limits[name] = score_filter.dump_limits()
        return self.run_stage(apply_score_limits, {"clean": {"score_filters": limits}}, inputs)
