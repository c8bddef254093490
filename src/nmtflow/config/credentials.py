"""Keep the user information and the query of a corpus URL out of files and messages.

A loaded config holds the concealed form of such a URL. Only the environment holds the original.
"""

import os
import re

from xxhash import xxh3_64_hexdigest

from nmtflow.utils.errors import redact_urls

_CONCEALED_URL = re.compile(r"https?://.*#([0-9a-f]{16})")


def conceal_url(path: str) -> str:
    """Return `path` with a digest in place of any credentials. `reveal_url` is the inverse."""
    if not re.match("https?://", path):
        return path
    redacted_url = redact_urls(path.replace(" ", "%20"))
    if redacted_url == path.replace(" ", "%20"):
        return path
    digest = xxh3_64_hexdigest(path.encode())
    os.environ[f"NMTFLOW_URL_{digest}"] = path
    return f"{redacted_url}#{digest}"


def reveal_url(path: str) -> str:
    """Return the URL that this process or its parent concealed as `path`, or else `path`."""
    match = _CONCEALED_URL.fullmatch(path)
    return os.environ.get(f"NMTFLOW_URL_{match[1]}", path) if match else path
