"""A proxy on loopback that ends TLS before a server."""

import contextlib
import select
import socket
import socketserver
import ssl
import subprocess
import threading


@contextlib.contextmanager
def tls_proxy(port, folder):
    """Give the proxy's port. Its certificate is signed by itself."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with (
                contextlib.suppress(OSError),
                context.wrap_socket(self.request, server_side=True) as outer,
                socket.create_connection(("127.0.0.1", port)) as inner,
            ):
                while data := (source := select.select([outer, inner], [], [])[0][0]).recv(65_536):
                    if source is outer:
                        inner.sendall(data.replace(b"\r\nHost:", b"\r\nX-Forwarded-For: 127.0.0.1\r\nHost:"))
                    else:
                        outer.sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield proxy.server_address[1]
        finally:
            proxy.shutdown()
