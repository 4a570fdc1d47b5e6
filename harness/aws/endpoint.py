"""One address for every AWS call. It checks rights, throttles and delays, then answers or asks moto."""

import http.client
import json
import re
import ssl
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from harness.aws import routes
from harness.aws.eks import Eks, Refusal, require
from harness.maps import Json

Answer = tuple[int, dict[str, str], bytes]


@dataclass
class Conditions:
    """What a test may set, and what it may look at afterwards."""

    denied: set[str] = field(default_factory=set)
    policy: list[Json] | None = None
    expired: bool = False
    seconds_a_call: float = 0.0
    throttle_every: int = 0
    # Called with each action before it is answered. It may raise a Refusal.
    hook: Callable[[str], object] = bool
    calls: list[str] = field(default_factory=list)
    most_at_once: int = 0

    def permits(self, action: str, resource: str) -> bool:
        def allows(statement: Json) -> bool:
            return action in statement["Action"] and any(fnmatchcase(resource, own) for own in statement["Resource"])

        is_granted = self.policy is None or action.startswith("sts:") or any(map(allows, self.policy))
        return is_granted and action not in self.denied


class Endpoint(ThreadingHTTPServer):
    request_queue_size = 128
    eks: Eks

    def __init__(self, moto_port: int, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url, self.moto_port = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}", moto_port
        self.conditions, self.lock, self.at_once = Conditions(), threading.Lock(), 0
        self.where: Json = {}
        # The account's other clusters by name, each with its endpoint, CA and issuer.
        self.neighbours: dict[str, tuple[Eks, Json]] = {}
        self.webhooks: dict[str, Callable[[Json], Json]] = {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def admit(self, action: str, resource: str) -> None:
        conditions = self.conditions
        with self.lock:
            conditions.calls.append(action)
            is_throttled = conditions.throttle_every and len(conditions.calls) % conditions.throttle_every == 0
            self.at_once += 1
            conditions.most_at_once = max(conditions.most_at_once, self.at_once)
        time.sleep(conditions.seconds_a_call)
        with self.lock:
            self.at_once -= 1
        conditions.hook(action)
        expired = "The security token included in the request is expired"
        require(not conditions.expired, expired, 403, "ExpiredTokenException")
        require(not is_throttled, "Rate exceeded", 429, "ThrottlingException")
        require(
            conditions.permits(action, resource), f"not authorized to perform: {action}", 403, "AccessDeniedException"
        )


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Endpoint

    def log_message(self, format: str, *args: object) -> None:
        pass

    def serve(self) -> None:
        body, path = self.rfile.read(int(self.headers.get("Content-Length", 0))), urlsplit(self.path).path
        if webhook := self.server.webhooks.get(path):
            status, headers, answer = as_json(webhook(json.loads(body)))
        elif path.startswith("/clusters/"):
            status, headers, answer = self.eks_call(body)
        else:
            status, headers, answer = self.query_call(body)
        self.send_response(status)
        for name, value in {**headers, "Content-Length": str(len(answer))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer)

    do_GET = do_POST = do_DELETE = serve

    def eks_call(self, body: bytes) -> Answer:
        url = urlsplit(self.path)
        call = routes.Call.of(self.command, url.path, dict(parse_qsl(url.query)), json.loads(body or "{}"))
        eks, where = self.server.neighbours.get(call.cluster, (self.server.eks, self.server.where))
        try:
            self.server.admit(f"eks:{call.action}", call.resource(eks))
            is_here = call.cluster == eks.name and self.signed_for(1) == eks.account.region
            require(is_here, f"No cluster found for name: {call.cluster}.", 404, "ResourceNotFoundException")
            if call.collection in ("node-groups", "fargate-profiles"):
                return self.ask_moto(body)
            with self.server.lock:
                eks.catch_up()
                return as_json(routes.answer(eks, call, where))
        except Refusal as refusal:
            return refusal.status, {"x-amzn-ErrorType": refusal.code}, json.dumps({"message": refusal.message}).encode()

    def query_call(self, body: bytes) -> Answer:
        try:
            self.server.admit(f"{self.signed_for(2)}:{dict(parse_qsl(body.decode()))['Action']}", "*")
        except Refusal as refusal:
            error = f"<Code>{refusal.code.removesuffix('Exception')}</Code><Message>{refusal.message}</Message>"
            return refusal.status, {}, f"<ErrorResponse><Error>{error}</Error></ErrorResponse>".encode()
        return self.ask_moto(body)

    def signed_for(self, part: int) -> str:
        """1 is the region, and 2 the service."""
        return str(re.findall(r"Credential=[^/]+/([^,]+)", self.headers["Authorization"])[0].split("/")[part])

    def ask_moto(self, body: bytes) -> Answer:
        connection = http.client.HTTPConnection("127.0.0.1", self.server.moto_port, timeout=60)
        try:
            connection.request(self.command, self.path, body, dict(self.headers))
            response = connection.getresponse()
            kept = {name: value for name, value in response.getheaders() if name.lower().startswith("x-amzn")}
            return response.status, kept, response.read()
        finally:
            connection.close()


def as_json(value: Json) -> Answer:
    return 200, {"Content-Type": "application/json"}, json.dumps(value).encode()
