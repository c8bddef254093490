"""The Starlette application: its routes and its error responses."""

from collections.abc import Sequence

from prometheus_client.exposition import choose_encoder
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from nmtflow.server.metrics import MetricsMiddleware, ServerMetrics
from nmtflow.server.scheduler import FlowCancelledError
from nmtflow.server.service import TranslationService
from nmtflow.translator import Translator
from nmtflow.utils.errors import UserError

CLIENT_CLOSED_REQUEST = 499
"""nginx's status for an abandoned request. It appears only in the metrics."""


def create_app(translators: Sequence[Translator]) -> Starlette:
    metrics = ServerMetrics()
    service = TranslationService(translators, metrics)

    async def get_metrics(request: Request) -> Response:
        encode_metrics, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode_metrics(metrics.registry), media_type=content_type)

    routes = [
        Route("/translate", service.translate_text, methods=["POST"]),
        Route("/translate_file", service.translate_file, methods=["POST"]),
        Route("/download_file/{key}", service.download_file),
        Route("/languages", service.list_languages, methods=["GET", "POST"]),
        Route("/detect", service.detect_language, methods=["POST"]),
        Route("/suggest", _refuse_suggestion, methods=["POST"]),
        Route("/frontend/settings", service.get_settings),
        Route("/health", _get_health),
        Route("/metrics", get_metrics),
        Route("/", service.get_page),
    ]
    error_types = HTTPException, UserError, ClientDisconnect, FlowCancelledError, Exception
    return Starlette(
        routes=routes,
        middleware=[Middleware(MetricsMiddleware, metrics, [route.path for route in routes])],
        exception_handlers=dict.fromkeys(error_types, _handle_error),
    )


async def _get_health(_: Request) -> Response:
    return JSONResponse({"status": "ok"})


async def _refuse_suggestion(_: Request) -> Response:
    raise HTTPException(403, "This server does not accept suggestions.")


async def _handle_error(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, UserError):
        return JSONResponse({"error": str(error)}, 400)
    if isinstance(error, ClientDisconnect | FlowCancelledError):
        return Response(status_code=CLIENT_CLOSED_REQUEST)
    return JSONResponse({"error": "Internal error. The server's log has the cause."}, 500)
