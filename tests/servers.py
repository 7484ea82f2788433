"""Real HTTP servers on loopback."""

import io
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import PIL.Image

from tests.programs import program


def self_signed(folder, name):
    """A certificate for a name such as `IP:127.0.0.1`. Its key is in the same folder."""
    certificate = folder / f"{name.replace(':', '-')}.pem"
    request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test -addext"
    files = ["-keyout", certificate.with_suffix(".key"), "-out", certificate]
    command = [program("openssl"), *request.split(), f"subjectAltName={name}", *files]
    subprocess.run(command, check=True, capture_output=True)
    return certificate


@contextmanager
def serving(respond, certificate=None):
    """Gives the address of a server that calls `respond(handler)` for each GET."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            with suppress(ConnectionError, ssl.SSLError):
                respond(self)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, certificate.with_suffix(".key"))
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http{'s' * bool(certificate)}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def send(handler, body, status=200, length=None):
    handler.send_response(status)
    handler.send_header("Content-Length", str(length or len(body)))
    handler.end_headers()
    handler.wfile.write(body)


def camera(next_image):
    """A `respond` that streams MJPEG, as network cameras do, until `next_image` gives None."""

    def respond(handler):
        handler.send_response(200)
        handler.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        handler.end_headers()
        while (image := next_image()) is not None:
            PIL.Image.fromarray(image).save(jpeg := io.BytesIO(), "JPEG", quality=95)
            head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {jpeg.tell()}\r\n\r\n"
            handler.wfile.write(head.encode() + jpeg.getvalue() + b"\r\n")
            time.sleep(0.04)

    return respond
