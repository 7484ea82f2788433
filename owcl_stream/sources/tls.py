"""Verification of a camera's certificate, which FFmpeg skips by default."""

import socket
import ssl
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from owcl_stream.domain.errors import OwclError, reason

SCHEMES = ("https://", "rtsps://")


@dataclass(frozen=True)
class Trust:
    """The settings that decide which server certificate is accepted."""

    certificate: str | None = None  # a PEM file, in place of the system's authorities
    server_name: str | None = None  # expected in the certificate, in place of the host name

    def context(self) -> ssl.SSLContext:
        try:
            context = _ServerNameContext(ssl.PROTOCOL_TLS_CLIENT)
            context.server_name = self.server_name
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
            if authorities := self._authorities():
                context.load_verify_locations(authorities)
        except OSError as error:
            cause = "it is not in PEM format" if isinstance(error, ssl.SSLError) else reason(error)
            cause = f"the certificate {self._authorities()} cannot be read: {cause}"
            hint = "give a file that starts with -----BEGIN CERTIFICATE-----"
            raise OwclError(cause, hint) from None
        return context

    def ffmpeg_options(self) -> dict[str, str]:
        options = {"ca_file": self._authorities(), "verifyhost": self.server_name}
        return {"tls_verify": "1"} | {key: value for key, value in options.items() if value}

    def certificate_error(self, host: str, port: int, timeout_s: float) -> OwclError | None:
        """Why the server's certificate is refused, if it is. FFmpeg only says "I/O error"."""
        with suppress(OSError, OwclError, ValueError):
            try:
                with socket.create_connection((host, port), timeout_s) as plain:
                    self.context().wrap_socket(plain, server_hostname=host).close()
            except ssl.SSLCertVerificationError as error:
                return refusal(error)
        return None

    def _authorities(self) -> str | None:
        """The file of trusted certificates. PyAV's FFmpeg knows only Red Hat's default path."""
        if self.certificate:
            return self.certificate
        paths = ssl.get_default_verify_paths()
        debian = Path(paths.openssl_capath, "ca-certificates.crt")
        return paths.cafile or (str(debian) if debian.exists() else None)


def refusal(error: ssl.SSLCertVerificationError) -> OwclError:
    return OwclError(
        f"its certificate is refused ({error.verify_message.rstrip('.')})",
        "if it is the camera's own, set this source's `certificate` and `server_name`",
    )


class _ServerNameContext(ssl.SSLContext):
    """Checks certificates for `server_name`, for which urllib has no argument."""

    server_name: str | None = None

    def wrap_socket(self, sock: socket.socket, *args: Any, **options: Any) -> ssl.SSLSocket:
        options["server_hostname"] = self.server_name or options["server_hostname"]
        return super().wrap_socket(sock, *args, **options)
