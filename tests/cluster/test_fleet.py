"""The reading commands over many contexts."""

import csv
import io
import json
import os
import pty
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest
from support import flushed

from harness import maps
from harness.control_plane import ControlPlane
from harness.paths import DEBUG_BINARY
from harness.processes import free_port, run, wait_for
from harness.release import Release

TIMEOUT = 15


@pytest.fixture
def fleet(cluster, tmp_path):
    class Kubeconfig:
        path, config = tmp_path / "fleet.json", {"clusters": [], "users": [], "contexts": []}

        def add(self, name, of=cluster, port=None, plugin=None):
            own = json.loads(of.kubeconfig.read_text())
            server, user = own["clusters"][0]["cluster"], own["users"][0]["user"]
            if port:
                server["server"] = f"https://127.0.0.1:{port}"
            if plugin:
                script = f"echo $$ >>{tmp_path}/plugins; {plugin}"
                version = "client.authentication.k8s.io/v1beta1"
                user = {"exec": {"apiVersion": version, "command": "sh", "args": ["-c", script]}}
            for kind, value in (("cluster", server), ("user", user), ("context", {"cluster": name, "user": name})):
                self.config[f"{kind}s"].append({"name": name, kind: value})
            self.path.write_text(json.dumps(self.config))

        def run(self, *arguments):
            return run(DEBUG_BINARY, *arguments, "--kubeconfig", self.path, check=False)

        def wait_for_plugins_to_end(self):
            def has_ended(pid):
                status = Path(f"/proc/{pid}/status")
                return not status.exists() or "State:\tZ" in status.read_text()

            wait_for("the plugins to end", lambda: all(map(has_ended, (tmp_path / "plugins").read_text().split())))

    return Kubeconfig()


def test_forty_contexts_with_some_dead_take_under_three_time_outs(guard, fleet):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        for number in range(26):
            fleet.add(f"live-{number:02}")
        for number in range(4):
            fleet.add(f"dead-refuses-{number}", port=free_port())
            fleet.add(f"dead-silent-{number}", port=silent.getsockname()[1])
            fleet.add(f"dead-hangs-{number}", plugin="exec sleep 600")
        fleet.add("dead-asks", plugin="echo 'MFA code:' >&2; read -r code </dev/tty || read -r code")
        fleet.add("dead-nags", plugin="until read -r code; do echo 'MFA code:' >&2; done")
        started = time.monotonic()
        result = fleet.run("status", "--all-contexts", f"--timeout={TIMEOUT}s", "--output=json")
        assert time.monotonic() - started < 3 * TIMEOUT
    items = {item["context"]: item for item in json.loads(result.stdout)}
    assert result.returncode == 2 and list(items) == sorted(items) and len(items) == 40
    for context, item in items.items():
        assert (item.get("protected"), "error" in item) == ((True, False) if "live" in context else (None, True)), item
    assert "timed out after 15s" in items["dead-hangs-0"]["error"]
    assert "dead-asks: MFA code:" in result.stderr and len(result.stderr) < 20_000
    fleet.wait_for_plugins_to_end()


def test_the_table_names_who_is_not_protected_and_audits_merge(guard, cluster, fleet, tmp_path):
    (tmp_path / "other").mkdir()
    with ControlPlane(tmp_path / "other") as other, Release(other) as warning:
        other.kubectl("apply", "-f-", stdin=json.dumps(maps.config_map(maps.GOOD)))
        warning.install(mode="warn", replicaCount=1).wait_for_status("warn_mode")
        # As under the first release's chart.
        other.kubectl("delete", "crd", "awsauthchanges.aws-auth-guard.io")
        fleet.add("Prod-a")
        fleet.add("prod-\x1b[2Jb", of=other)
        fleet.add("gone", port=free_port())

        assert fleet.run("status", "--contexts=prod-a").returncode == 0
        table = fleet.run("status", "--contexts=prod-*")
        rows = [line.split() for line in table.stdout.splitlines()[1:3]]
        assert table.returncode == 1 and rows == [
            ["Prod-a", "yes", "-", "no"],
            ["prod-\\u{1b}[2Jb", "NO", "warn_mode", "no"],
        ]
        assert "Set mode=enforce" in table.stdout and "1 of 2 healthy" in table.stdout
        shown = fleet.run("show", "--all-contexts")
        assert shown.returncode == 2 and shown.stdout.count(maps.ROLE + "ops") == 2 and "gone: " in shown.stdout

        for where, user in ((guard, "=cmd|' /C calc'!A0"), (warning, "second"), (guard, 'third,"x"')):
            where.cluster.write_roles(maps.NO_NODES, user=user)
            flushed(where)
            time.sleep(1)
        audit = fleet.run("audit", "--all-contexts", "--all", "--verdict=denied,warned", "--output=json")
        assert [(item["context"][:5], item.get("verdict"), "error" in item) for item in json.loads(audit.stdout)] == [
            ("Prod-", "denied", False),
            ("prod-", "warned", False),
            ("Prod-", "denied", False),
            ("gone", None, True),
        ]
        assert audit.returncode == 2 and "allowed writes are left out" in audit.stderr
        assert "Could not be read" in fleet.run("audit", "--all-contexts").stdout
        sheet = list(csv.DictReader(io.StringIO(fleet.run("audit", "--all-contexts", "--output=csv").stdout)))
    assert [row["user"] for row in sheet] == ["'=cmd|' /C calc'!A0", "second", 'third,"x"', ""] and sheet[3]["error"]
    alone = list(csv.DictReader(io.StringIO(fleet.run("audit", "--context=Prod-a", "--output=csv").stdout)))
    assert alone == [sheet[0], sheet[2]]


def test_a_terminal_shows_progress_and_ctrl_c_leaves_nothing_behind(fleet, tmp_path):
    fleet.add("hangs", plugin="exec sleep 600")
    screen, terminal = pty.openpty()
    command = [DEBUG_BINARY, "status", "--all-contexts", "--timeout=5m", "--kubeconfig", fleet.path]
    with subprocess.Popen(command, stderr=terminal, env={"PATH": os.environ["PATH"]}) as process:
        wait_for("the plugin", lambda: (tmp_path / "plugins").read_text())
        process.send_signal(signal.SIGINT)
    assert process.returncode == 2 and b"Read 0 of 1 clusters" in os.read(screen, 1000)
    fleet.wait_for_plugins_to_end()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("status --contexts=prd-*", "no context matches prd-*"),
        ("status --all-contexts --context=prod", "cannot be used with"),
        ("status --all-contexts --timeout=0s", "more than 0s"),
        ("show map.yaml --all-contexts", "cannot be used with"),
        ("show --aws --region=eu-west-1 --all-contexts", "cannot be used with"),
        ("doctor --cluster=prod --all-contexts", "cannot be used with"),
        ("migrate --emit=terraform --all-contexts", "cannot be used with"),
        ("audit denied-1 --all-contexts", "cannot be used with"),
        *[(f"{command} --all-contexts", "unexpected argument") for command in ("restore", "allow --clear", "rescue")],
    ],
)
def test_what_cannot_span_a_fleet_is_refused(fleet, arguments, complaint):
    fleet.add("prod")
    result = fleet.run(*arguments.split())
    assert result.returncode == 2 and complaint in result.stderr
