"""Translated files, kept in memory for a limited time until their clients download them."""

import asyncio
import re
import secrets
from pathlib import PureWindowsPath
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.responses import Response

RETENTION_SECONDS = 30 * 60
MAX_STORED_BYTES = 200_000_000
MAX_STORED_FILES = 1000
MAX_STEM_LENGTH = 100


class DownloadStore:
    def __init__(self) -> None:
        self._files: dict[str, tuple[bytes, asyncio.TimerHandle]] = {}
        """The content and the expiry timer of each file, oldest first."""
        self.byte_count = 0

    def add_file(self, upload_name: str, target_language: str, content: bytes) -> str:
        """Store `content`, evicting the oldest files if necessary, and return its key.

        As in LibreTranslate, the key for `notes.txt` has the form `TOKEN.notes_de.txt`.
        """
        while self._files and (
            self.byte_count + len(content) > MAX_STORED_BYTES
            or len(self._files) >= MAX_STORED_FILES
        ):
            self._remove_file(next(iter(self._files)))
        path = PureWindowsPath(upload_name)  # It accepts both directory separators.
        name = f"{path.stem[:MAX_STEM_LENGTH]}_{target_language}{path.suffix}"
        key = secrets.token_hex(16) + "." + re.sub(r"[^\w.-]", "_", name)
        timer = asyncio.get_running_loop().call_later(RETENTION_SECONDS, self._remove_file, key)
        self._files[key] = content, timer
        self.byte_count += len(content)
        return key

    def build_response(self, key: str) -> Response:
        if key not in self._files:
            raise HTTPException(404, "The file does not exist or has expired. Translate it again.")
        name = quote(key.partition(".")[2])
        headers = {
            "Content-Disposition": f"attachment; filename=\"{name}\"; filename*=UTF-8''{name}",
            "Cache-Control": "no-store",
        }
        # With its own media type, an uploaded page could run scripts in this server's origin.
        return Response(self._files[key][0], 200, headers, "application/octet-stream")

    def _remove_file(self, key: str) -> None:
        content, timer = self._files.pop(key)
        timer.cancel()
        self.byte_count -= len(content)
