"""The review page, on loopback. Its address holds a secret, which no other page or user has."""

import json
import secrets
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from typing import Any

from pydantic import ValidationError

from defect_perception.errors import InputError, RecordError, describe_invalid
from defect_perception.review.decisions import Decision, Review

_PAGES = {
    "": ("review.html", "text/html"),
    "review.js": ("review.js", "text/javascript"),
    "review.css": ("review.css", "text/css"),
    "report.css": ("report.css", "text/css"),
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_MOST_BODY_BYTES = 20_000


class ReviewServer(ThreadingHTTPServer):
    def __init__(self, review: Review, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.review, self.secret = review, secrets.token_urlsafe(24)
        self.hosts = [f"{name}:{self.server_port}" for name in ("127.0.0.1", "localhost")]
        self.url = f"http://{self.hosts[0]}/{self.secret}/"


class _Handler(BaseHTTPRequestHandler):
    server: ReviewServer
    timeout = 10

    def do_GET(self) -> None:
        if (route := self._route()) is None:
            return
        name, _, picture = route.partition("/")
        if route in _PAGES:
            file, kind = _PAGES[route]
            content = files("defect_perception.review").joinpath(f"templates/{file}").read_bytes()
            self._send(content, f"{kind}; charset=utf-8")
        elif route == "alerts":
            self._send_json(self.server.review.overview())
        elif picture in ("close_up", "context") and (shown := self.server.review.evidence(name)):
            self._send(getattr(shown, picture), "image/jpeg")
        else:
            self._send_json("not found", HTTPStatus.NOT_FOUND)

    def do_POST(self) -> None:
        if (route := self._route()) is None:
            return
        length, review = self.headers.get("Content-Length", "0"), self.server.review
        try:
            if not (length.isdecimal() and len(length) < 9 and int(length) <= _MOST_BODY_BYTES):
                raise InputError(f"a decision has at most {_MOST_BODY_BYTES} bytes")
            body = self.rfile.read(int(length))
            if route == "decide":
                self._send_json(review.decide(Decision.model_validate_json(body)))
            elif route == "undo":
                self._send_json(review.undo())
            else:
                self._send_json("not found", HTTPStatus.NOT_FOUND)
        except ValidationError as error:
            self._send_json(describe_invalid(error), HTTPStatus.BAD_REQUEST)
        except InputError as error:
            self._send_json(str(error), HTTPStatus.BAD_REQUEST)
        except RecordError as error:
            self._send_json(str(error), HTTPStatus.INSUFFICIENT_STORAGE)

    def log_message(self, format: str, *args: Any) -> None:
        """Silent, as each line would hold the secret."""

    def _route(self) -> str | None:
        secret, _, route = self.path.lstrip("/").partition("/")
        host = self.headers.get("Host", "")  # Another name is a page that has rebound its DNS.
        is_ours = host in self.server.hosts
        is_ours &= self.headers.get("Origin", f"http://{host}") == f"http://{host}"
        if is_ours and secrets.compare_digest(secret.encode(), self.server.secret.encode()):
            return route
        self._send_json("open the address that `review` printed", HTTPStatus.FORBIDDEN)
        return None

    def _send_json(self, value: object, status: HTTPStatus = HTTPStatus.OK) -> None:
        self._send(json.dumps(value).encode(), "application/json", status)

    def _send(self, content: bytes, kind: str, status: HTTPStatus = HTTPStatus.OK) -> None:
        self.send_response(status)
        for name, value in (_HEADERS | {"Content-Type": kind}).items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)
