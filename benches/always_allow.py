"""A webhook that does the least that any can: it reads the request, and finds the uid without parsing it."""

import json
import re
import socket
import ssl
import sys
import threading


def answer(stream: ssl.SSLSocket) -> None:
    with stream, stream.makefile("rb", buffering=1 << 20) as requests:
        while head := b"".join(iter(lambda: requests.readline().rstrip(b"\r\n"), b"")):
            body = requests.read(int(re.findall(rb"Content-Length: (\d+)", head)[0]))
            [uid] = re.findall(rb'"request":\{"uid":"([^"]*)', body[:200])
            response = {"uid": uid.decode(), "allowed": True}
            reply = json.dumps({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
            lead = f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(reply)}\r\n\r\n"
            stream.sendall((lead + reply).encode())


if __name__ == "__main__":
    port, certificate, key = sys.argv[1:]
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with socket.create_server(("127.0.0.1", int(port))) as listener:
        while True:
            connection, _ = listener.accept()
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=answer, args=(context.wrap_socket(connection, server_side=True),)).start()
