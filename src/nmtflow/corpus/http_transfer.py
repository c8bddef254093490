"""Download one URL over HTTP, with retries, resuming from the bytes already on disk (RFC 9110)."""

import logging
import re
import time
from email.message import EmailMessage
from pathlib import Path
from urllib.parse import unquote, urlsplit

import requests
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from nmtflow.utils.errors import UserError, redact_urls
from nmtflow.utils.files import read_json, write_json

logger = logging.getLogger(__name__)

RETRY_DELAYS_SECONDS = (1, 2, 4, 8, 16)
"""Before each further attempt. An attempt that extends the file starts the sequence again."""
MAX_RETRY_AFTER_SECONDS = 300
TIMEOUT_SECONDS = 120
TRANSIENT_STATUS_CODES = (408, 429, 500, 502, 503, 504)
MISSING_STATUS_CODES = (403, 404, 410)
"""An object store answers 403 for a missing key if listing is forbidden."""
TRANSIENT_ERRORS = (
    requests.ConnectionError,
    requests.Timeout,
    requests.exceptions.ChunkedEncodingError,
)


class MissingUrlError(UserError):
    """The server has no file at the URL."""


def download_url(url: str, path: Path) -> str:
    """Complete the file `path`, and return the file name that the server gives it."""
    retry_index, max_size = 0, _get_size(path)
    while True:
        try:
            return _transfer_remainder(url, path)
        except requests.RequestException as error:
            response, cause = error.response, _describe_error(error)
            status = None if response is None else response.status_code
            is_transient = status in TRANSIENT_STATUS_CODES or isinstance(error, TRANSIENT_ERRORS)
            if _get_size(path) > max_size:
                retry_index, max_size = 0, _get_size(path)
            if not is_transient or retry_index == len(RETRY_DELAYS_SECONDS):
                error_class = MissingUrlError if status in MISSING_STATUS_CODES else UserError
                raise error_class(f"{url} could not be downloaded: {cause}.") from None
        delay = max(RETRY_DELAYS_SECONDS[retry_index], _get_retry_after(response))
        logger.info(f"{redact_urls(url)}: {cause}; retrying in {delay:.0f} s")
        time.sleep(delay)
        retry_index += 1


def _transfer_remainder(url: str, path: Path) -> str:
    """Append to `path` if the file on the server is unchanged, and else overwrite it."""
    metadata_path, headers = path.with_suffix(".json"), {"Accept-Encoding": "identity"}
    metadata, size = read_json(metadata_path) if metadata_path.exists() else {}, _get_size(path)
    if size and metadata.get("validator"):
        headers |= {"Range": f"bytes={size}-", "If-Range": metadata["validator"]}
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
        if "Range" in headers and response.status_code in (206, 416):
            content_range = response.headers.get("Content-Range", "")
            if content_range == f"bytes */{size}":
                return str(metadata["name"])
            match = re.fullmatch(rf"bytes {size}-\d+/(\d+)", content_range)
            # Some servers ignore If-Range.
            if not match or _get_validator(response) not in (None, metadata["validator"]):
                path.unlink()
                return _transfer_remainder(url, path)
            total_size = int(match[1])
        else:
            response.raise_for_status()
            path.unlink(missing_ok=True)
            metadata = {"validator": _get_validator(response), "name": _get_file_name(response)}
            write_json(metadata_path, metadata)
            total_size = 0  # urllib3 enforces Content-Length.
        with path.open("ab") as file:
            file.writelines(response.iter_content(1 << 16))
    if _get_size(path) < total_size:
        raise requests.ConnectionError
    return str(metadata["name"])


def _get_size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _get_validator(response: requests.Response) -> str | None:
    """Return the value for If-Range, or None if the response cannot be resumed."""
    if response.headers.get("Content-Encoding", "identity") != "identity":
        return None  # Ranges count encoded bytes, and the file holds decoded ones.
    etag = response.headers.get("ETag", "")
    return etag if etag and not etag.startswith("W/") else response.headers.get("Last-Modified")


def _get_file_name(response: requests.Response) -> str:
    message = EmailMessage()
    message["Content-Disposition"] = response.headers.get("Content-Disposition", "attachment")
    return Path(message.get_filename() or unquote(urlsplit(response.url).path)).name


def _get_retry_after(response: requests.Response | None) -> float:
    try:
        value = "0" if response is None else response.headers.get("Retry-After", "0")
        return min(Retry().parse_retry_after(value), MAX_RETRY_AFTER_SECONDS)
    except InvalidHeader:
        return 0


def _describe_error(error: requests.RequestException) -> str:
    """Describe `error` without its message, which repeats the URL query and may leak a token."""
    if error.response is not None:
        return f"HTTP {error.response.status_code} {error.response.reason}"
    cause: BaseException = error
    while cause.__context__:
        cause = cause.__context__
    is_socket_error = cause is not error and isinstance(cause, OSError)
    return f"{cause if is_socket_error else type(error).__name__}"
