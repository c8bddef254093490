"""Download corpora by URL or name. Only complete, verified files are left in the output."""

import copy
import os
import shutil
import tempfile
import zipfile
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from xxhash import xxh3_64_hexdigest

from nmtflow.config.credentials import reveal_url
from nmtflow.corpus import synthetic
from nmtflow.corpus.locate import FORMATS_BY_SUFFIX, get_format_suffix
from nmtflow.corpus.text_file import COMPRESSION_SUFFIXES, TextFile, wrap_read_errors
from nmtflow.utils.errors import UserError
from nmtflow.utils.files import write_lines

OPUS_BASE_URL = "https://object.pouta.csc.fi"
OPUS_CODES_BY_SCRIPT = {"zh_Hans": "zh_CN", "zh_Hant": "zh_TW"}
REFERENCE_DIRECTORY = "references"
"""Within a download: a test set's references after the first."""

UrlsByFile = list[list[str]]
"""For each file of a dataset, the URLs to try in order."""


class Download(NamedTuple):
    url: str
    path: Path
    file_name: str


def fetch_dataset(
    path: str,
    checksum: str | Sequence[str] | None,
    source_language: str,
    target_language: str,
    output_directory: Path,
    partial_directory: Path | None = None,
) -> None:
    """Write the dataset's files to `output_directory`, named so that the source sorts first.

    A file that is already there and matches its checksum is kept. A later call with the same
    `partial_directory` resumes an interrupted transfer.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    scheme, _, name = path.partition(":")
    languages = source_language, target_language
    if scheme == "synthetic":
        pairs = synthetic.generate_synthetic_pairs(name, *languages)
        for side, language in enumerate(languages):
            write_lines(
                output_directory / f"{side}-synthetic.{language}", (pair[side] for pair in pairs)
            )
        return
    with tempfile.TemporaryDirectory(dir=output_directory) as temporary_directory:
        partial_directory = partial_directory or Path(temporary_directory)
        if scheme == "sacrebleu":
            _download_sacrebleu_test_set(name, languages, output_directory, partial_directory)
            return
        layouts = (
            [[_list_opus_urls(name, *languages)]]
            if scheme == "opus"
            else _list_layouts(reveal_url(path), *languages)
        )
        checksums = [checksum] if isinstance(checksum, str) else list(checksum or ())
        matching_layouts = [layout for layout in layouts if len(checksums) in (0, len(layout))]
        if not matching_layouts:
            raise UserError(
                f"{path} refers to {len(layouts[0])} file(s), so `checksum` needs one value per "
                "file."
            )
        _download_first_layout(matching_layouts, checksums, output_directory, partial_directory)


def _list_opus_urls(name: str, source_language: str, target_language: str) -> list[str]:
    """OPUS spells a regional code as `pt_BR` in some corpora and as `pt_br` in others."""
    corpus, slash, version = name.partition("/")
    if not slash:
        raise UserError(f"opus:{name} needs a version, as in opus:Europarl/v8.")
    spellings = []
    for language in (source_language, target_language):
        codes = [code := language.replace("-", "_"), OPUS_CODES_BY_SCRIPT.get(code, code)]
        spellings.append(dict.fromkeys([*codes, *map(str.lower, codes)]))
    base_url = os.environ.get("NMTFLOW_OPUS", OPUS_BASE_URL)
    return [
        f"{base_url}/OPUS-{corpus}/{version}/moses/{'-'.join(sorted(codes))}.txt.zip"
        for codes in product(*spellings)
    ]


def _list_layouts(url: str, source_language: str, target_language: str) -> list[UrlsByFile]:
    """Return the interpretations of `url`, in the order in which to try them."""
    languages, suffixes = (source_language, target_language), (*COMPRESSION_SUFFIXES, "")
    if source_language == target_language:
        url = url.replace("{lang}", source_language)
        return [[[url, *(f"{url}.{source_language}{suffix}" for suffix in suffixes)]]]
    if "{lang}" in url:
        return [[[url.replace("{lang}", language)] for language in languages]]
    if get_format_suffix(urlsplit(url).path) in FORMATS_BY_SUFFIX or urlsplit(url).query:
        return [[[url]]]
    # A prefix comes first, because a server may answer the prefix itself with a page.
    return [[[f"{url}.{code}{suffix}" for suffix in suffixes] for code in languages], [[url]]]


def _download_first_layout(
    layouts: list[UrlsByFile], checksums: list[str], output_directory: Path, partial_directory: Path
) -> None:
    """Download the files of the first layout whose first file exists."""
    from pooch.hashes import hash_matches

    downloads: dict[int, Download] = {}

    def fetch_side(side: int, urls: list[str]) -> str:
        """Return the URL of the file of `side`."""
        checksum = checksums[side] if checksums else None
        for path in output_directory.glob(f"{side}-*"):
            if hash_matches(path, checksum):
                return next((url for url in urls if path.name[2:] == _get_file_name(url)), urls[-1])
            path.unlink()
        downloads[side] = _download_first_available(urls, partial_directory)
        _verify_download(downloads[side], checksum)
        return downloads[side].url

    first_url = fetch_side(0, [url for layout in layouts for url in layout[0]])
    for urls in next(layout for layout in layouts if first_url in layout[0])[1:]:
        fetch_side(1, urls)
    for side, download in downloads.items():
        shutil.move(download.path, output_directory / f"{side}-{download.file_name}")


def _download_first_available(urls: list[str], partial_directory: Path) -> Download:
    # requests takes longer to import than a synthetic corpus takes to generate.
    from nmtflow.corpus.http_transfer import MissingUrlError, download_url

    file_names = list(map(_get_file_name, urls))
    for url, file_name in zip(urls, file_names, strict=True):
        path = partial_directory / xxh3_64_hexdigest(url.encode())
        try:
            server_file_name = download_url(url, path)
        except MissingUrlError as error:
            hint = f" Also tried: {', '.join(file_names[:-1])}." if len(urls) > 1 else ""
            message = f"{error}{hint}"
        else:
            return Download(url, path, max(file_name, server_file_name, key=_has_known_suffix))
    raise UserError(message)


def _get_file_name(url: str) -> str:
    return Path(unquote(urlsplit(url).path)).name


def _has_known_suffix(file_name: str) -> bool:
    is_compressed = file_name.lower().endswith(tuple(COMPRESSION_SUFFIXES))
    return is_compressed or get_format_suffix(file_name) in FORMATS_BY_SUFFIX


def _verify_download(download: Download, checksum: str | None) -> None:
    """Raise UserError for a wrong file, and delete it so that no later call resumes it."""
    from pooch.hashes import hash_matches

    # The readers select a decompressor by suffix.
    link_path = download.path.with_name(f"{download.path.name}-{download.file_name}")
    try:
        link_path.unlink(missing_ok=True)
        link_path.symlink_to(download.path.name)
        hash_matches(download.path, checksum, strict=True, source=download.file_name)
        _check_file_integrity(link_path)
    except ValueError as error:
        download.path.unlink()
        raise UserError(f"{download.url} does not match its checksum. {error}") from None
    except UserError:
        download.path.unlink()
        raise UserError(f"{download.url} is corrupt or truncated on the server.") from None


def _check_file_integrity(path: Path) -> None:
    if path.suffix.lower() == ".zip":
        with wrap_read_errors(path):
            zipfile.ZipFile(path).close()
        return
    with TextFile(path).open_binary() as file:
        while file.read(1 << 24):
            pass


def _download_sacrebleu_test_set(
    name: str, languages: tuple[str, str], output_directory: Path, partial_directory: Path
) -> None:
    from sacrebleu.dataset import DATASETS

    language_pair = "-".join(languages)
    if name not in DATASETS or language_pair not in DATASETS[name].langpairs:
        valid_names = ", ".join(
            dataset_name
            for dataset_name, dataset in DATASETS.items()
            if language_pair in dataset.langpairs
        )
        raise UserError(
            f"sacreBLEU has no test set {name} for {language_pair}. Available: "
            f"{valid_names or 'none'}."
        )
    with tempfile.TemporaryDirectory() as temporary_directory:
        # Bypass sacreBLEU's cache, which would retain a truncated download.
        dataset = copy.copy(DATASETS[name])
        # The only public setting, $SACREBLEU, is process-wide and is read once, at import.
        dataset._outdir, dataset._rawdir = temporary_directory, f"{temporary_directory}/raw"
        dataset.data = []
        for index, url in enumerate(DATASETS[name].data or ()):
            # sacreBLEU does not retry, so it gets local files. It checks their MD5 digests.
            archive_path = Path(temporary_directory, str(index), url.rpartition("/")[2])
            archive_path.parent.mkdir()
            archive_path.symlink_to(
                _download_first_available([url], partial_directory).path.absolute()
            )
            dataset.data.append(archive_path.as_uri())
        try:
            source_path = dataset.get_source_file(language_pair)
            target_path, *reference_paths = dataset.get_reference_files(language_pair)
        except (Exception, SystemExit) as error:
            for archive_path in Path(temporary_directory).glob("[0-9]*/*"):
                archive_path.resolve().unlink(missing_ok=True)
            raise UserError(f"sacrebleu:{name} could not be unpacked: {error!r}") from None
        for side, path in enumerate((source_path, target_path)):
            shutil.copyfile(path, output_directory / f"{side}-{Path(name).name}.{languages[side]}")
        for index, path in enumerate(reference_paths, 1):
            (output_directory / REFERENCE_DIRECTORY).mkdir(exist_ok=True)
            shutil.copyfile(
                path, output_directory / REFERENCE_DIRECTORY / f"{index:02}.{languages[1]}"
            )
