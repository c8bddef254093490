"""Every test line with its translations and their scores, as data for the page's script."""

import base64
import gzip
import json
from typing import Any

from nmtflow.evaluation.sentence_chrf import compute_sentence_chrf
from nmtflow.report.systems import SystemComparison
from nmtflow.utils.files import read_json


def encode_test_sets(comparison: SystemComparison, languages: list[str]) -> str:
    """Return the input of translations.js: a JSON list of test sets, in gzip and Base64.

    The translations of a line are adjacent and similar, so they compress well.
    """
    test_sets = [
        {
            "name": name,
            "languages": languages[::-1] if name in comparison.reversed_test_sets else languages,
            **_describe_test_set(comparison, name),
        }
        for name in comparison.test_sets
    ]
    data = json.dumps(test_sets, ensure_ascii=False, separators=(",", ":")).encode()
    return base64.b64encode(gzip.compress(data, compresslevel=6, mtime=0)).decode()


def _describe_test_set(comparison: SystemComparison, test_set: str) -> dict[str, Any]:
    """Return `models`, their `links` by line index, and `lines`.

    A line is [source, references, translations, chrF scores]; the last two follow `models`. A link
    is [source start, source end, target start, target end] in code points.
    """
    systems = [system for system in comparison.get_systems(test_set) if not system.is_pruning_point]
    rows = zip(
        comparison.read_sources(test_set),
        zip(*comparison.read_references(test_set), strict=True),
        zip(*(comparison.read_translations(system, test_set) for system in systems), strict=True),
        strict=True,
    )
    link_paths = (
        comparison.files[f"evaluate.{system.name}@{test_set}/links.json"] for system in systems
    )
    return {
        "models": [system.name for system in systems],
        "links": [
            {
                index: [source_span + target_span for source_span, target_span in links]
                for index, links in read_json(path).items()
            }
            for path in link_paths
        ],
        "lines": [
            [
                source,
                references,
                texts,
                [round(score, 1) for score in compute_sentence_chrf(texts, references)],
            ]
            for source, references, texts in rows
        ],
    }
