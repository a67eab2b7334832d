"""Why a delivery failed, in words that hold no secret."""

import re
import smtplib
import socket
import ssl
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

import requests

_SHORTEST_SECRET = 4


def cause_of(error: BaseException) -> str:
    """An exception's own text is never used, since it may hold the URL. A mail server's reply is."""
    for each in _chain(error):
        match each:
            case smtplib.SMTPAuthenticationError():
                return f"the mail server refused the login ({each.smtp_code})"
            case smtplib.SMTPRecipientsRefused():
                return f"the mail server refused the address ({_reply(*next(iter(each.recipients.values())))})"
            case smtplib.SMTPResponseException():
                return f"the mail server refused it ({_reply(each.smtp_code, each.smtp_error)})"
            case smtplib.SMTPNotSupportedError():
                return "the mail server does not offer STARTTLS or a login: check the port and `mode`"
            case ssl.SSLCertVerificationError():
                return f"the server's certificate is not trusted ({each.verify_message})"
            case ssl.SSLError():
                return f"TLS failed ({each.reason}): check the port and the scheme"
            case socket.gaierror():
                return "the server's name cannot be resolved"
            case TimeoutError() | requests.Timeout():
                return "the server did not answer in time"
            case OSError(strerror=str(words)):
                return f"the server cannot be reached ({words.lower()})"
    return f"no answer ({type(error).__name__})"


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _reply(code: int, text: bytes | str) -> str:
    return f"{code} {text.decode(errors='replace') if isinstance(text, bytes) else text}"


def without_secrets(text: str, url: str, secrets: Iterable[str | None], public: Iterable[str]) -> str:
    """Services keep secrets in every part of a URL, so each part is hidden unless it is known to be public."""
    values = re.sub(r"[?&;][^=&;]*=", "/", url.partition("://")[2])  # without the scheme and the options' names
    parts = {form for part in re.split(r"[/:@,]", values) for form in (part, unquote(part))}
    shown = {piece.lower() for name in public for piece in (name, *re.split(r"[@#:]", name))}
    hidden = {part for part in parts if len(part) >= _SHORTEST_SECRET and part.lstrip("#").lower() not in shown}
    for secret in sorted({*hidden, *filter(None, secrets)}, key=len, reverse=True):
        pattern = re.escape(secret)
        # A short one could be part of an ordinary word.
        text = re.sub(pattern if len(secret) >= 8 else rf"(?<![A-Za-z]){pattern}(?![A-Za-z])", "***", text)
    return text
