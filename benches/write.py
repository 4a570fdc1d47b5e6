"""What the guard adds to a real API server's write, beside no webhook and one that always allows."""

import base64
import json
import re
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from benches.measure import entries, header, memory_mib, percentile_ms, row
from harness import maps, processes
from harness.control_plane import AWS_AUTH, ControlPlane
from harness.paths import ROOT, SERVER_BINARY
from harness.release import CONFIGURATION, NAME, Release

WRITES = {20: 300, 200: 300, 2000: 100}
ROUNDS = 2


class AlwaysAllow(BaseHTTPRequestHandler):
    """Reads the body and finds the uid without parsing it."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def do_POST(self) -> None:
        [uid] = re.findall(rb'"request":\{"uid":"([^"]*)', self.rfile.read(int(self.headers["Content-Length"]))[:200])
        response = {"uid": uid.decode(), "allowed": True}
        body = json.dumps({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


def timed_writes(cluster: ControlPlane, size: int) -> list[float]:
    connection, base, latencies = cluster.connect(), "".join(entries(size, "write")), []
    for turn in range(WRITES[size] // ROUNDS + 5):
        body = maps.config_map(base + maps.viewer(f"new-{turn}-{time.time_ns()}"))
        started = time.perf_counter()
        reply = cluster.request("PUT", AWS_AUTH, body, connection=connection)
        latencies.append(time.perf_counter() - started)
        assert reply.status == 200, reply.text
        # Real writes are not back to back, and the guard's history works in between.
        time.sleep(0.02 + size / 20_000)
    return latencies[5:]


def run(folder: Path) -> None:
    processes.run(ROOT / "certs/make-pair", NAME, folder)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "tls.crt", folder / "tls.key")
    with ControlPlane(folder) as cluster, Release(cluster, binary=SERVER_BINARY) as release:
        cluster.kubectl("create", "configmap", "aws-auth", "-n", "kube-system")
        release.install(replicaCount=1).wait_for_status(None)
        guard = cluster.request("GET", CONFIGURATION).json["webhooks"]
        # Both are called straight at their port, so the harness's proxy is in neither figure.
        cluster.kubectl(
            "patch", "service", NAME, "-n", NAME, "-p", '{"spec":{"type":"ExternalName","externalName":"localhost"}}'
        )
        floor = ThreadingHTTPServer(("127.0.0.1", 0), AlwaysAllow)
        floor.socket = context.wrap_socket(floor.socket, server_side=True)
        threading.Thread(target=floor.serve_forever, daemon=True).start()

        def pointed_at(port: int, **client: str) -> list[maps.Json]:
            service = {"name": NAME, "namespace": NAME, "port": port, "path": "/validate"}
            return [{**lane, "clientConfig": {**lane["clientConfig"], "service": service, **client}} for lane in guard]

        floor_ca = base64.b64encode((folder / "ca.crt").read_bytes()).decode()
        setups = [[], pointed_at(floor.server_port, caBundle=floor_ca), pointed_at(release.pods[0].port)]
        header("Entries", "No webhook p50", "p99", "Always allows p50", "p99", "Guard p50", "p99")
        for size in WRITES:
            latencies: list[list[float]] = [[] for _ in setups]
            for webhooks, measured in list(zip(setups, latencies, strict=True)) * ROUNDS:
                assert cluster.request("PATCH", CONFIGURATION, {"webhooks": webhooks}).status == 200
                time.sleep(1)
                measured += timed_writes(cluster, size)
            row(size, *[percentile_ms(measured, percent) for measured in latencies for percent in (50, 99)])
        floor.shutdown()
        print(f"\nTimes in ms. The replica's peak memory, history included: {memory_mib(release.pods[0]):.1f} MiB.")
