"""One running `aws-auth-guard serve`, or `watch`."""

import http.client
import json
import ssl
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.maps import Json
from harness.processes import Argument, Daemon


def unverified_connection(port: int, host: str = "127.0.0.1") -> http.client.HTTPSConnection:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return http.client.HTTPSConnection(host, port, context=context, timeout=30)


def post(connection: http.client.HTTPSConnection, body: bytes, path: str = "/validate") -> tuple[int, bytes]:
    connection.request("POST", path, body, {"Content-Type": "application/json"})
    response = connection.getresponse()
    return response.status, response.read()


class Pod(Daemon):
    def __init__(self, command: Sequence[Argument], log: Path, env: Mapping[str, str] | None = None) -> None:
        super().__init__([*command, "--metrics-listen=127.0.0.1:0"], log, env)
        [self.listening] = self.wait_for("the pod to listen", lambda: self.logged("listening"))
        self.metrics_port = int(self.listening["metrics"].split(":")[1])

    def logged(self, message: str) -> list[Json]:
        lines = (json.loads(line) for line in self.log.read_text().split("\n")[:-1] if line.startswith("{"))
        return [line for line in lines if line["message"] == message]

    def get(self, path: str) -> tuple[int, str]:
        connection = http.client.HTTPConnection("127.0.0.1", self.metrics_port, timeout=10)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def is_ready(self) -> bool:
        return self.get("/readyz")[0] == 200

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the series that have these labels, of which there must be one."""
        samples = (line.rsplit(" ", 1) for line in self.get("/metrics")[1].splitlines() if not line.startswith("#"))
        values = [
            float(value)
            for series, value in samples
            if series.split("{")[0] == f"aws_auth_guard_{name}"
            and all(f'{k}="{v}"' in series for k, v in labels.items())
        ]
        if not values:
            raise KeyError(f"no series {name} {labels}")
        return sum(values)


class Guard(Pod):
    def __init__(self, command: Sequence[Argument], log: Path, env: Mapping[str, str] | None = None) -> None:
        super().__init__([*command, "--listen=127.0.0.1:0"], log, env)
        self.port = int(self.listening["webhook"].split(":")[1])
