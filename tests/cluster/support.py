import contextlib
import re
import signal
import threading

from harness import maps
from harness.processes import wait_for
from harness.release import NAME

NODES, OPS = maps.ROLE + "nodes", maps.ROLE + "ops"
SRE = maps.ROLE + "sre"
WITH_SRE = maps.GOOD + maps.entry("sre", "sre", "sre", "oncall")


def delete(cluster, *arguments):
    return cluster.kubectl("delete", *arguments, check=False)


def wait_until_stored(cluster):
    path = f"/apis/aws-auth-guard.io/v1/namespaces/{NAME}/awsauthstates/access"
    wait_for("the binding to be stored", lambda: "ClusterRoleBinding sre" in cluster.request("GET", path).text)


def printed_command(output):
    [command] = re.findall(r"^(?:│ )?(kubectl annotate .*)$", output, re.MULTILINE)
    return command


def overrides(cluster):
    annotations = cluster.stored()["metadata"].get("annotations", {})
    return {name: value for name, value in annotations.items() if name.startswith("aws-auth-guard.io/")}


@contextlib.contextmanager
def refused(guard, reason="node_access_lost"):
    """What runs inside leaves the stored map as it was, and moves the metric."""
    stored, blocked = guard.cluster.stored(), guard.metric("blocked_changes_total", reason=reason)
    yield
    assert guard.cluster.stored() == stored
    assert guard.metric("blocked_changes_total", reason=reason) > blocked


def settled_history(guard, versions):
    def settled():
        history = guard.report("history")
        return len(history) >= versions and all(step["outcome"] != "pending" for step in history) and history

    return wait_for(f"{versions} settled versions", settled)


def flushed(guard):
    wait_for("the audit queue to empty", lambda: guard.metric("audit_queued") == 0)


@contextlib.contextmanager
def frozen(daemon):
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        daemon.process.send_signal(signal.SIGCONT)


@contextlib.contextmanager
def traffic(attempt, writers, pause=0.05):
    """Calls attempt(writer, turn) in a loop on each thread, and yields the growing list of results."""
    results, stop = [], threading.Event()

    def loop(writer):
        for turn in range(5000):
            try:
                results.append(attempt(writer, turn))
            except Exception as error:
                results.append(error)
            if stop.wait(pause):
                return

    threads = [threading.Thread(target=loop, args=(writer,)) for writer in range(writers)]
    for thread in threads:
        thread.start()
    try:
        yield results
    finally:
        stop.set()
        for thread in threads:
            thread.join()
