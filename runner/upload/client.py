"""The leaderboard's REST API, through urllib alone."""

import json
import time
import urllib.request
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, urlencode, urljoin, urlsplit

from zoo import documents
from zoo.errors import InputError, Problem, excerpt
from zoo.results import RunResult

_BACKOFF_S = (0.25, 0.5, 1.0, 2.0)
# No new attempt starts after this long, so a silent server costs one time-out, not five.
_RETRY_WITHIN_S = 15.0
_MAX_ANSWER_BYTES = 64 * 2**20
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class ServerError(OSError):
    """The request did not succeed. The status is None when no answer came."""

    def __init__(self, message: str, status: int | None = None, retry_after_s: float = 0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after_s = retry_after_s

    @property
    def transient(self) -> bool:
        return self.status is None or self.status in (408, 429) or self.status >= 500

    @property
    def refused(self) -> bool:
        """The fault lies in what was sent, so sending it again cannot help."""
        return self.status in (400, 413, 422)


@dataclass(frozen=True)
class Client:
    url: str
    token: str | None = field(default=None, repr=False)
    timeout_s: float = 30.0
    backoff_s: tuple[float, ...] = _BACKOFF_S

    def __post_init__(self) -> None:
        if self.token and not (self.token.isascii() and self.token.isprintable()):
            raise InputError("ZOO_TOKEN holds characters that no token has")

    def upload(self, document: bytes, *, adopt_cases: bool = False) -> dict[str, Any]:
        """Safe to repeat: the server stores a document once."""
        route = "submissions/?adopt_cases=1" if adopt_cases else "submissions/"
        status, answer = self.request(route, body=document)
        if not (isinstance(answer, dict) and "id" in answer and "url" in answer):
            raise ServerError(f"{self.url} did not answer as a Kernel Zoo server does", status)
        return answer | {"url": urljoin(self.url, str(answer["url"])), "created": status == 201}

    def get(self, route: str, **query: str) -> Any:
        return self.request(f"{route}?{urlencode(query)}" if query else route)[1]

    def listed(self, route: str) -> Iterator[Any]:
        """The results of a list, through all its pages."""
        page = self.get(route)
        yield from page["results"]
        while page["next"]:
            page = self.get(f"{route}?{urlsplit(page['next']).query}")
            yield from page["results"]

    def post(self, route: str, content: Any) -> Any:
        """Repeated after a fault, so the route must be safe to repeat."""
        return self.request(route, body=json.dumps(content).encode())[1]

    def submission(self, submission_id: str) -> RunResult:
        return documents.accept(self.get(f"submissions/{quote(submission_id, safe='')}/document/"))

    def board(self, kernel: str, device: str, **filters: str) -> Any:
        given = {name: value for name, value in filters.items() if value}
        return self.get("leaderboard/", kernel=kernel, device=device, **given)

    def request(self, route: str, body: bytes | None = None) -> tuple[int, Any]:
        """The status and JSON of a route under /api/v1/, tried again after a transient fault."""
        give_up = time.monotonic() + _RETRY_WITHIN_S
        for backoff_s in self.backoff_s:
            try:
                return self._request_once(route, body)
            except ServerError as error:
                pause_s = max(backoff_s, error.retry_after_s)
                if not error.transient or time.monotonic() + pause_s > give_up:
                    raise
                time.sleep(pause_s)
        return self._request_once(route, body)

    def _request_once(self, route: str, body: bytes | None) -> tuple[int, Any]:
        request = urllib.request.Request(f"{self.url}/api/v1/{route}", body)
        request.add_header("Accept", "application/json")
        request.add_header("Content-Type", "application/json")
        if self.token:
            request.add_unredirected_header("Authorization", f"Bearer {self.token}")
        proxies: dict[str, str] | None = {} if urlsplit(self.url).hostname in _LOOPBACK else None
        opener = urllib.request.build_opener(_NoRedirects, urllib.request.ProxyHandler(proxies))
        try:
            try:
                response = opener.open(request, timeout=self.timeout_s)
            except HTTPError as error:
                response = error
            with response:
                content = response.read(_MAX_ANSWER_BYTES)
            if getattr(response, "length", None):
                raise HTTPException("the answer was cut short")
        except (OSError, HTTPException) as error:
            reason = getattr(error, "reason", error)
            raise ServerError(f"{self.url} cannot be reached: {reason}") from None
        answer = _parse(content)
        if response.status >= 300:
            raise self._explain(response.status, response.headers, answer)
        if answer is None and content:
            raise ServerError(f"{self.url} did not answer with JSON", response.status)
        return response.status, answer

    def _explain(self, status: int, headers: Mapping[str, str], answer: Any) -> ServerError:
        if status < 400:
            target = excerpt(headers.get("Location", "elsewhere"), 200)
            reasons = f"it redirects to {target}; name that server itself"
        elif status == 401:
            reasons = "set ZOO_TOKEN to a valid token, which create_token makes there"
        else:
            reasons = _reasons(answer)
        message = f"{self.url} answered {status}" + (f": {reasons}" if reasons else "")
        wait = headers.get("Retry-After", "")
        return ServerError(
            message.replace(self.token, "[token]") if self.token else message,
            status,
            float(wait) if wait.isdecimal() else 0,
        )


def server_url(text: str) -> str:
    """A server's address in one spelling, without the API's prefix."""
    try:
        parts = urlsplit(text.strip())
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if "@" in text:
        raise InputError("the server's address may hold no user or password; set ZOO_TOKEN")
    if not sound or parts.query or not all("!" <= c <= "~" for c in text.strip()):
        raise InputError(f'"{excerpt(text)}" is not a server\'s address, like http://host:8000')
    path = parts.path.rstrip("/").removesuffix("/submissions").removesuffix("/api/v1")
    return f"{parts.scheme}://{parts.netloc.lower()}{path}"


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would turn a redirected upload into a GET, and report success."""

    def redirect_request(self, *args: Any, **kwargs: Any) -> None:
        return None


def _parse(content: bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        return None


def _reasons(answer: Any) -> str:
    try:
        return "\n".join(str(Problem(e["path"], str(e["message"]))) for e in answer["errors"])
    except (LookupError, TypeError):
        return str(answer.get("detail", "")) if isinstance(answer, dict) else ""
