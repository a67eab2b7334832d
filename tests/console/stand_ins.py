"""Loopback stand-ins for what messages are sent to: a webhook, a mail server with TLS, and chat and SMS services.

Each enforces its service's length limit, and can be made to refuse a target.
"""

import base64
import email
import email.policy
import html
import json
import re
import ssl
import threading
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from standardwebhooks import Webhook

from roadwatch.broker.certificates import new_authority, new_server_identity
from roadwatch.console.notifications.channels import open_channel
from roadwatch.console.notifications.delivery import deliver_next
from roadwatch.console.notifications.schedule import queue_due
from tests.servers import free_port

SECRET = base64.b64encode(bytes(range(32))).decode()
MAIL_PASSWORD = "mail-Pa55word"


def run_queue(console, now):
    queue_due(console, now)
    for name, recipient in console.settings.notify.items():
        channel = open_channel(name, recipient)
        while deliver_next(console, name, channel, now):
            pass


def ids(messages):
    return [[alert["id"] for alert in message["alerts"]] for message in messages]


@contextmanager
def web_server(handler):
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def body(self):
        return self.rfile.read(int(self.headers["content-length"]))

    def answer(self, status, body=""):
        self.send_response(status)
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    def log_message(self, *_):
        pass


class Hook(_Handler):
    def do_POST(self):
        body = self.body()
        self.server.last_request = body, dict(self.headers)
        message = Webhook(SECRET).verify(body, dict(self.headers))
        self.server.messages.append(message | {"to": self.path[1:], "id": self.headers["webhook-id"]})
        self.answer(self.server.status)

    def do_GET(self):
        self.server.beats += 1
        self.answer(200)


class Services(_Handler):
    """The path starts with the service's name. The server has `received`, by target, and a set of `refused` ones."""

    def do_POST(self):
        body = self.body().decode()
        fields = json.loads(body) if body.startswith("{") else dict(parse_qsl(body))
        getattr(self, self.path.split("/")[1])(fields)

    def take(self, target, text, fits, accepted, unknown="", too_long=""):
        if target in self.server.refused:
            self.answer(*unknown)
        elif not fits:
            self.answer(400, too_long)
        else:
            self.server.received[target].append(text)
            self.answer(200, accepted)

    def telegram(self, fields):
        text = html.unescape(re.sub("<[^>]*>", "", fields["text"]))
        self.take(
            *(str(fields["chat_id"]), text, len(text.encode("utf-16-le")) <= 2 * 4096, {"ok": True}),
            unknown=(400, {"ok": False, "description": f"Bad Request: chat not found by {self.path}"}),
            too_long={"ok": False, "description": "Bad Request: message is too long"},
        )

    def slack(self, fields):
        (attachment,), is_bot = fields["attachments"], "chat.postMessage" in self.path
        blocks = [block["text"]["text"] for block in attachment.get("blocks", ()) if "text" in block]
        text = "\n".join(blocks or [attachment["title"], attachment["text"]])
        self.take(
            *(fields["channel"], text, all(len(block) <= 3000 for block in blocks) and len(text) <= 40_000),
            accepted={"ok": True, "channel": "C1"} if is_bot else "ok",
            unknown=(200, {"ok": False, "error": "channel_not_found"}) if is_bot else (404, "channel_not_found"),
        )

    def discord(self, fields):
        self.take("discord", fields["content"], len(fields["content"]) <= 2000, "")

    def pushover(self, fields):
        fits = len(fields["message"]) <= 1024 and len(fields["title"]) <= 250
        self.take("pushover", f"{fields['title']}\n{fields['message']}", fits, {"status": 1})

    def twilio(self, fields):
        unknown = (400, {"code": 21211, "message": "Invalid 'To' Phone Number"})
        self.take(fields["To"], fields["Body"], len(fields["Body"]) <= 160, {}, unknown)


class Mailboxes:
    def __init__(self):
        self.received, self.refused = defaultdict(list), {}

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address in self.refused:
            return self.refused[address]
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        assert server.transport.get_extra_info("ssl_object") and session.authenticated
        for address in envelope.rcpt_tos:
            self.received[address].append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


@contextmanager
def mail_server(folder, mode):
    """It wants a login, and TLS by `mode`: `starttls` or `ssl`. Its CA's certificate is in `ca_file`."""
    authority, mail = new_authority(), Mailboxes()
    identity, mail.ca_file = new_server_identity(authority, ["127.0.0.1"]), folder / "mail-ca.pem"
    mail.ca_file.write_bytes(authority.certificate)
    (folder / "mail.pem").write_bytes(identity.certificate + identity.key)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(folder / "mail.pem")
    tls = {"tls_context": context, "require_starttls": True}
    if mode == "ssl":
        tls = {"ssl_context": context, "auth_require_tls": False}

    def check_login(server, session, envelope, mechanism, login):
        return AuthResult(success=login.password == MAIL_PASSWORD.encode(), handled=False)

    server = Controller(mail, "127.0.0.1", free_port(), ready_timeout=30, authenticator=check_login, **tls)
    mail.url = f"mailtos://sender:{MAIL_PASSWORD}@127.0.0.1:{server.port}?from=roadwatch@example.org&mode={mode}"
    server.start()
    try:
        yield mail
    finally:
        server.stop()
