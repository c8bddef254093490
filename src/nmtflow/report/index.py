"""The index page, which lists all language pairs in a results directory."""

from contextlib import suppress
from pathlib import Path

from nmtflow.report.templating import render_template
from nmtflow.utils.files import read_json, write_atomically


def write_index(results_directory: Path) -> None:
    """Write index.html from each pair's summary.json.

    The file is not rewritten if it is unchanged, and is deleted if there is no summary.
    """
    summaries = {}
    for path in sorted(results_directory.glob("*/summary.json")):
        # Skip a corrupt summary.json. The next run of that pair restores it.
        with suppress(ValueError):
            summaries[path.parent.name] = read_json(path)
    path = results_directory / "index.html"
    page = render_template("index.html", summaries=summaries).encode()
    if not summaries:
        path.unlink(missing_ok=True)
    elif not (path.exists() and path.read_bytes() == page):
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(page)
