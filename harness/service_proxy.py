"""Plays kube-proxy: passes each connection to a Service's address on to one ready replica."""

import contextlib
import itertools
import selectors
import socket
import threading


class ServiceProxy:
    def __init__(self, address: str, port: int) -> None:
        self.endpoints: list[int] = []
        # While it is clear, bytes stay on their way, as on a slow network.
        self.flowing = threading.Event()
        self.flowing.set()
        self._listener = socket.create_server((address, port))
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            for turn in itertools.count():
                client, _ = self._listener.accept()
                if endpoints := list(self.endpoints):
                    port = endpoints[turn % len(endpoints)]
                    threading.Thread(target=_relay, args=(client, port, self.flowing), daemon=True).start()
                else:
                    client.close()


def _relay(client: socket.socket, port: int, flowing: threading.Event) -> None:
    with contextlib.suppress(OSError), client, socket.create_connection(("127.0.0.1", port)) as server:
        with selectors.DefaultSelector() as selector:
            for source, sink in ((client, server), (server, client)):
                source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                selector.register(source, selectors.EVENT_READ, (source, sink))
            while selector.get_map():
                for key, _ in selector.select():
                    source, sink = key.data
                    flowing.wait()
                    if data := source.recv(1 << 16):
                        sink.sendall(data)
                    else:
                        selector.unregister(source)
                        sink.shutdown(socket.SHUT_WR)
