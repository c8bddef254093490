"""Download a model from the Hugging Face Hub, without its code and its pickled weights."""

import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

from nmtflow.utils.errors import UserError
from nmtflow.utils.files import write_atomically

WEIGHT_FILES = ("model.safetensors", "model.safetensors.index.json")
_DOWNLOAD_PATTERNS = ["*.json", "*.model", "*.spm", "*.txt", "model*.safetensors"]
_CONVERSION_AUTHOR = "SFconvertbot"


def import_huggingface_module(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ImportError:
        raise UserError(
            f"A Hugging Face model requires {name}, from the huggingface extra: "
            'pip install ".[huggingface]"'
        ) from None


def has_safetensors(model_directory: Path) -> bool:
    return any((model_directory / name).is_file() for name in WEIGHT_FILES)


def download_snapshot(name: str) -> Path:
    """Return the directory in the Hugging Face cache that holds `name[@revision]`.

    Many repositories have safetensors only in a pull request by the Hub's conversion service.
    transformers would also ask that service for a new conversion, and send it the user's token.
    """
    hub = import_huggingface_module("huggingface_hub")
    if not sys.stderr.isatty():
        import_huggingface_module("huggingface_hub.utils").disable_progress_bars()
    repository, _, revision = name.partition("@")

    def download_revision(revision: str) -> Path:
        options = {"allow_patterns": _DOWNLOAD_PATTERNS, "ignore_patterns": ["*/*"]}
        return Path(hub.snapshot_download(repository, revision=revision, **options))

    try:
        snapshot = download_revision(revision or "main")
        if revision or has_safetensors(snapshot):
            return snapshot
        conversion = _find_conversion_revision(hub, repository, snapshot)
        return download_revision(conversion) if conversion else snapshot
    # The errors of the Hub's HTTP client have no common base class across its versions.
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise UserError(
            f"{name} is not a directory, and cannot be downloaded from Hugging Face: {cause}"
        ) from None


def _find_conversion_revision(hub: ModuleType, repository: str, snapshot: Path) -> str | None:
    """Return the pull request that adds safetensors to the commit of `snapshot`, if any."""
    record_path = snapshot.parents[1] / ".nmtflow" / snapshot.name
    # With the record, a model that was downloaded once also loads offline.
    if record_path.is_file():
        return record_path.read_text()
    for discussion in hub.get_repo_discussions(
        repository, author=_CONVERSION_AUTHOR, discussion_type="pull_request"
    ):
        commits = hub.list_repo_commits(repository, revision=discussion.git_reference)
        if [commit.commit_id for commit in commits[1:2]] == [snapshot.name]:
            with write_atomically(record_path) as temporary_path:
                temporary_path.write_text(discussion.git_reference)
            return str(discussion.git_reference)
    return None
