"""The request handlers."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any
from urllib.parse import quote

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response

from nmtflow.corpus.languages import get_language_name, score_language_match
from nmtflow.documents.document import translate_file_content
from nmtflow.documents.file_types import SUPPORTED_SUFFIXES
from nmtflow.documents.html import translate_html
from nmtflow.documents.template import TranslateFunction
from nmtflow.report.templating import render_template
from nmtflow.server import queries
from nmtflow.server.downloads import DownloadStore
from nmtflow.server.language_detector import LanguageDetector
from nmtflow.server.metrics import ServerMetrics
from nmtflow.server.queries import FileQuery, PairQuery, TextQuery, TranslationQuery
from nmtflow.server.quota import Quota
from nmtflow.server.session import MAX_UNSPLIT_LENGTH, ServedModel, TranslationSession
from nmtflow.translator import Translator
from nmtflow.utils.errors import UserError

MAX_PENDING_REQUESTS = 256
MAX_PENDING_CHARACTERS = 500_000
"""Only long requests count, so that they cannot lock out the short ones."""
MAX_PENDING_FILES = 16
MAX_UNPACKED_BYTES = 50_000_000

LanguagePair = tuple[str, str]
ResponseFields = dict[str, list[Any]]
"""Each field has one value per text of the query."""


class TranslationService:
    def __init__(self, translators: Sequence[Translator], metrics: ServerMetrics) -> None:
        self._models = {
            (translator.source, translator.target): ServedModel(
                translator, metrics.add_model(translator.source, translator.target)
            )
            for translator in translators
        }
        if len(self._models) < len(translators):
            raise UserError("Two models have the same language pair. Serve one, or their ensemble.")
        self._language_codes = list(dict.fromkeys(code for pair in self._models for code in pair))
        self._detect_language = LanguageDetector(self._language_codes)
        self._request_quota = Quota(MAX_PENDING_REQUESTS)
        self._character_quota = Quota(MAX_PENDING_CHARACTERS)
        self._file_quota = Quota(MAX_PENDING_FILES)
        self._downloads = DownloadStore()
        for name, description, get_value in (
            ("pending_requests", "Unanswered text requests.", lambda: self._request_quota.usage),
            ("pending_files", "Unanswered file requests.", lambda: self._file_quota.usage),
            ("stored_bytes", "Size of the downloadable files.", lambda: self._downloads.byte_count),
        ):
            metrics.add_gauge(name, description, get_value)

    async def translate_text(self, request: Request) -> Response:
        query = await queries.read_text_query(request, TranslationQuery)
        is_long = query.character_count > MAX_UNSPLIT_LENGTH
        with (
            self._request_quota.reserve_amount(1),
            self._character_quota.reserve_amount(query.character_count if is_long else 0),
        ):
            pairs = self._find_matching_pairs(query)
            pair, fields = pairs[0], ResponseFields()
            if query.detects_source:
                pair, detection = await run_in_threadpool(self._detect_pair, query.texts, pairs)
                fields["detectedLanguage"] = [detection] * len(query.texts)
            with TranslationSession(self._models[pair], query, request.receive) as session:
                if query.format == "html":
                    fields |= await _translate_html(session, query, pair[1])
                else:
                    fields |= await _translate_plain_text(session, query)
        is_single_text = isinstance(query.q, str)
        return JSONResponse(
            {name: values[0] if is_single_text else values for name, values in fields.items()}
        )

    async def translate_file(self, request: Request) -> Response:
        with self._file_quota.reserve_amount(1):
            query = await queries.read_file_query(request)
            pairs = self._find_matching_pairs(query)
            pair = pairs[0]
            if query.detects_source and len(pairs) > 1:
                segments = await run_in_threadpool(_extract_segments, query, pair)
                pair, _ = await run_in_threadpool(self._detect_pair, segments, pairs)
            with TranslationSession(self._models[pair], query, request.receive) as session:
                [content] = await session.map_in_threads(
                    lambda query: _translate_upload(query, session.translate_segments, pair),
                    [query],
                )
        key = self._downloads.add_file(query.file.name, pair[1], content)
        url = request.url_for("download_file", key=quote(key))
        return JSONResponse({"translatedFileUrl": str(url)})

    async def download_file(self, request: Request) -> Response:
        return self._downloads.build_response(request.path_params["key"])

    async def list_languages(self, _: Request) -> Response:
        return JSONResponse(
            [
                _describe_language(code)
                | {"targets": [target for source, target in self._models if source == code]}
                for code in self._language_codes
            ]
        )

    async def detect_language(self, request: Request) -> Response:
        text = " ".join((await queries.read_text_query(request, TextQuery)).texts)
        return JSONResponse(
            [await run_in_threadpool(self._detect_language, text, self._language_codes)]
        )

    async def get_settings(self, _: Request) -> Response:
        """Return the limits and the features, which client plug-ins query."""
        source, target = map(_describe_language, next(iter(self._models)))
        return JSONResponse(
            {
                **dict.fromkeys(("apiKeys", "keyRequired", "suggestions"), False),
                "filesTranslation": True,
                "supportedFilesFormat": SUPPORTED_SUFFIXES,
                "charLimit": queries.MAX_CHARACTERS,
                "frontendTimeout": 500,
                "language": {"source": source, "target": target},
            }
        )

    async def get_page(self, _: Request) -> Response:
        return HTMLResponse(self._page_html)

    @cached_property
    def _page_html(self) -> str:
        pairs = [
            {
                "source": _describe_language(source),
                "target": _describe_language(target),
                "modes": model.politeness_modes,
            }
            for (source, target), model in self._models.items()
        ]
        return render_template(
            "translation_box.html", pairs=pairs, max_characters=queries.MAX_CHARACTERS
        )

    def _find_matching_pairs(self, query: PairQuery) -> list[LanguagePair]:
        """Return the served language pairs that match `query`, best first.

        For example, a query for pt-BR lists pt-BR before pt.
        """

        def score_pair(pair: LanguagePair) -> int:
            source_score = query.detects_source or score_language_match(query.source, pair[0])
            return source_score * score_language_match(query.target, pair[1])

        if (query.source, query.target) in self._models:
            return [(query.source, query.target)]
        if pairs := sorted(filter(score_pair, self._models), key=score_pair, reverse=True):
            return pairs
        supported = ", ".join(f"{source} to {target}" for source, target in self._models)
        raise UserError(
            f"{query.source} to {query.target} is not supported. Supported pairs: {supported}."
        )

    def _detect_pair(
        self, texts: list[str], pairs: list[LanguagePair]
    ) -> tuple[LanguagePair, dict[str, Any]]:
        """Return the one of `pairs` with the most probable source language, and its detection."""
        source_languages = [source for source, _ in pairs]
        detection = self._detect_language(" ".join(texts), source_languages)
        return pairs[source_languages.index(detection["language"])], detection


async def _translate_plain_text(
    session: TranslationSession, query: TranslationQuery
) -> ResponseFields:
    n_best_lists = await session.translate_texts(
        query.texts, 1 + query.alternatives, query.alignment
    )
    fields: ResponseFields = {"translatedText": [n_best[0].text for n_best in n_best_lists]}
    if query.alternatives:
        fields["alternatives"] = [
            [hypothesis.text for hypothesis in n_best[1:]] for n_best in n_best_lists
        ]
    if query.alignment:
        fields["alignment"] = [
            [[*source, *target] for source, target in n_best[0].alignment]
            for n_best in n_best_lists
        ]
    return fields


async def _translate_html(
    session: TranslationSession, query: TranslationQuery, target_language: str
) -> ResponseFields:
    if query.alignment:
        raise UserError("alignment=true requires format='text'.")
    translations = await session.map_in_threads(
        lambda text: translate_html(text, session.translate_segments, target_language), query.texts
    )
    fields: ResponseFields = {"translatedText": translations}
    return fields | ({"alternatives": [[] for _ in query.texts]} if query.alternatives else {})


def _translate_upload(query: FileQuery, translate: TranslateFunction, pair: LanguagePair) -> bytes:
    return translate_file_content(
        query.file.name, query.file.content, translate, pair, MAX_UNPACKED_BYTES
    )


def _extract_segments(query: FileQuery, pair: LanguagePair) -> list[str]:
    """Return the translatable text of the uploaded file."""
    all_segments: list[str] = []

    def record_segments(segments: list[str]) -> list[str]:
        all_segments.extend(segments)
        return segments

    _translate_upload(query, record_segments, pair)
    return all_segments


def _describe_language(code: str) -> dict[str, Any]:
    return {"code": code, "name": get_language_name(code)}
