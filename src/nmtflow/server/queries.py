"""Parsing and size limits of request parameters, sent as JSON, form data or a query string."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import parse_qsl

from pydantic import (
    AliasChoices,
    BaseModel,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_core import from_json
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import Message

from nmtflow.text.politeness import Politeness

MAX_CHARACTERS = 100_000
MAX_TEXTS = 2000
MAX_TERMS = 200
MAX_FIELDS = MAX_TEXTS + 20
MAX_BODY_BYTES = 2_000_000
"""Large enough for a text of MAX_CHARACTERS in which every character is escaped."""
MAX_UPLOAD_BYTES = 20_000_000
_URLENCODED, _MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
Term = Annotated[str, Field(max_length=200)]


class Query(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def drop_null_fields(cls, fields: Any) -> Any:
        """Typed clients serialize an unset option as null."""
        if not isinstance(fields, dict):
            return fields
        return {name: value for name, value in fields.items() if value is not None}


class TextQuery(Query):
    q: str | list[str]

    @property
    def texts(self) -> list[str]:
        return [self.q] if isinstance(self.q, str) else self.q

    @property
    def character_count(self) -> int:
        return sum(map(len, self.texts))


class PairQuery(Query):
    source: str = Field("auto", max_length=50)
    target: str = Field(max_length=50)
    # `glossary` is LibreTranslate's name for `terms`. `politeness` is an extension to its API.
    terms: dict[Term, Term] = Field(
        default_factory=dict,
        max_length=MAX_TERMS,
        validation_alias=AliasChoices("terms", "glossary"),
    )
    politeness: Politeness = "neutral"

    @field_validator("terms", mode="before")
    @classmethod
    def parse_terms(cls, terms: Any) -> Any:
        """A form field holds the object as JSON text."""
        return from_json(terms or "{}") if isinstance(terms, str) else terms

    @property
    def detects_source(self) -> bool:
        return self.source.lower() == "auto"


class TranslationQuery(PairQuery, TextQuery):
    format: Literal["text", "html"] = "text"
    alternatives: int = Field(0, ge=0, le=10)
    # An extension to the LibreTranslate API.
    alignment: bool = False


class UploadedFile(BaseModel):
    name: str
    content: bytes


class FileQuery(PairQuery):
    file: UploadedFile


QueryType = TypeVar("QueryType", bound=TextQuery)


async def read_text_query(request: Request, query_type: type[QueryType]) -> QueryType:
    body = await _read_body(request, MAX_BODY_BYTES)
    with _wrap_validation_errors():
        # curl sends a form Content-Type by default, even with a JSON body.
        if body.lstrip().startswith(b"{") or (
            body and _get_media_type(request) not in (_URLENCODED, _MULTIPART)
        ):
            query = query_type.model_validate_json(body)
        else:
            query = query_type.model_validate(await _parse_form_fields(request, body, max_files=0))
    for count, limit, unit in (
        (query.character_count, MAX_CHARACTERS, "characters"),
        (len(query.texts), MAX_TEXTS, "texts"),
    ):
        if count > limit:
            raise HTTPException(413, f"The request has {count:,} {unit}; the limit is {limit:,}.")
    return query


async def read_file_query(request: Request) -> FileQuery:
    body = await _read_body(request, MAX_UPLOAD_BYTES)
    is_multipart = _get_media_type(request) == _MULTIPART
    fields = await _parse_form_fields(request, body, max_files=1) if is_multipart else {}
    if not isinstance(fields.get("file"), UploadedFile):
        raise HTTPException(
            400, f"Invalid request: file must be a {_MULTIPART} upload, as in curl -F file=@NAME."
        )
    with _wrap_validation_errors():
        return FileQuery.model_validate(fields)


@contextmanager
def _wrap_validation_errors() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        first_error = error.errors()[0]
        field_prefix = f"{first_error['loc'][0]}: " if first_error["loc"] else ""
        raise HTTPException(400, f"Invalid request: {field_prefix}{first_error['msg']}.") from None


def _get_media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


async def _read_body(request: Request, max_bytes: int) -> bytes:
    body = bytearray()
    declared_bytes = int(request.headers.get("content-length", 0))
    if declared_bytes <= max_bytes:
        async for chunk in request.stream():
            body += chunk
            if len(body) > max_bytes:
                break
    if max(declared_bytes, len(body)) > max_bytes:
        raise HTTPException(
            413, f"The request has more than {max_bytes:,} bytes. Send the text in parts."
        )
    return bytes(body)


async def _parse_form_fields(request: Request, body: bytes, max_files: int) -> dict[str, Any]:
    """Return the fields of the query string and of `body`. A repeated `q` becomes a list."""
    fields = _parse_urlencoded(request.scope["query_string"])
    if _get_media_type(request) == _MULTIPART:
        fields += await _parse_multipart(request, body, max_files)
    else:
        fields += _parse_urlencoded(body)
    texts = [value for name, value in fields if name == "q"]
    values: dict[str, Any] = {name: value for name, value in fields if value or name == "q"}
    return values | ({"q": texts} if len(texts) > 1 else {})


def _parse_urlencoded(data: bytes) -> list[tuple[str, Any]]:
    """Decode raw and percent-encoded bytes as UTF-8. Starlette decodes raw bytes as Latin-1."""
    try:
        return parse_qsl(
            data.decode(), keep_blank_values=True, errors="strict", max_num_fields=MAX_FIELDS
        )
    except UnicodeDecodeError:
        raise HTTPException(400, "Invalid request: the fields must be encoded in UTF-8.") from None
    except ValueError:
        raise HTTPException(413, f"The request has more than {MAX_FIELDS:,} fields.") from None


async def _parse_multipart(request: Request, body: bytes, max_files: int) -> list[tuple[str, Any]]:
    async def replay_body() -> Message:
        return {"type": "http.request", "body": body}

    async with Request(request.scope, replay_body).form(
        max_files=max_files, max_fields=MAX_FIELDS, max_part_size=MAX_BODY_BYTES
    ) as form:
        return [
            (
                name,
                value
                if isinstance(value, str)
                else UploadedFile(name=value.filename or "", content=await value.read()),
            )
            for name, value in form.multi_items()
        ]
