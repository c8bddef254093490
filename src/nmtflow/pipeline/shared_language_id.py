"""Reuse the language identification of other `clean` results, such as the opposite direction's.

A result has a file of predictions for each side of each chunk. The file name is only an index: a
prediction applies to the block with its digest, so sharing never changes a result.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from nmtflow.corpus.formats import TranslationUnit
from nmtflow.corpus.language_id import LanguagePrediction, hash_language_query
from nmtflow.stage_cache.store import Store
from nmtflow.utils.files import read_json

PREDICTIONS_ENTRY = "language_id"


def list_prediction_file_names(
    leading_units: Sequence[TranslationUnit], languages: tuple[str, str]
) -> list[str]:
    """Return the file name for each side of the chunk that starts with `leading_units`."""
    sides = [unit.source for unit in leading_units], [unit.target for unit in leading_units]
    return [f"{digest}.json" for digest in map(hash_language_query, sides, languages)]


def find_stored_predictions(
    results_directory: Path, file_names: Iterable[str]
) -> dict[str, LanguagePrediction]:
    """Return the predictions in `file_names` of any pair's intact results, by digest."""
    paths = (path for name in file_names for path in _iter_intact_files(results_directory, name))
    predictions = (LanguagePrediction(*row) for path in paths for row in read_json(path))
    return {prediction.digest: prediction for prediction in predictions}


def _iter_intact_files(results_directory: Path, file_name: str) -> Iterator[Path]:
    for path in results_directory.glob(f"*/.store/clean-*/{PREDICTIONS_ENTRY}/{file_name}"):
        store = Store(path.parents[3])
        manifest = store.read_manifest(path.parents[1].name) or {"entries": {}}
        expected_digest = manifest["entries"].get(PREDICTIONS_ENTRY, "")
        if store.digests.hash_if_present(path.parent) == expected_digest:
            yield path
