"""Changes to what a stage writes. They alter no stored key, so an upgrade recomputes nothing.

A manifest records the revision that wrote it, 1 by default, and `status` lists outdated results.
"""

from nmtflow.pipeline.job import Job

REVISION = 3
REPORT_REVISION = 2
"""The exception: it is part of the report's key. The report takes seconds and no stage reads it, so
the first run after an upgrade rewrites it."""
EXCLUSION_ROLE_PREFIX = "excluded "
"""Input roles that revision 2 added. A key of revision 1 is computed without them."""
_REVISION_3_CHANGES = {
    "read": "files and language labels are read as their specifications say now",
    "clean": "length filters calibrate on the corpus, and no-break spaces are normalized now",
    "tokenize": "casing, abbreviations and quotation marks follow the language and the corpus now",
    "encode": "a placeholder covers a whole amount or range, with its sign, now",
    "evaluate": "values, symbols and syntax are kept, and blank references are ignored now",
}


def describe_change(job: Job, stored_revision: int) -> str | None:
    """Return how the job's result would differ now from one written by `stored_revision`."""
    if stored_revision < 2:
        if job.stage == "dedup" and job.settings["holdout"]:
            return "only the pairs of an automatic dev or test set are held out now"
        if any(role.startswith(EXCLUSION_ROLE_PREFIX) for role in job.inputs):
            return "dev and test overlap is removed from this training data now"
    return _REVISION_3_CHANGES.get(job.stage) if stored_revision < 3 else None
