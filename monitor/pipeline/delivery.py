"""The delivery of a report. It counts as sent only once the other side has taken it."""

import json
import smtplib
import ssl
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from email.message import EmailMessage
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.request import HTTPRedirectHandler, Request, build_opener

from monitor.config import Config
from monitor.config.report import Email
from monitor.outputs.report.messages import chat, mail
from monitor.store import Archive, Edition

_PATIENCE = 30


class _NoRedirects(HTTPRedirectHandler):
    """A handler that refuses to follow redirects.

    A redirected POST becomes a GET, which would succeed with nothing delivered.
    """

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def deliver(config: Config, archive: Archive, edition: Edition) -> Iterator[str]:
    """Sends a report through each channel that is still owed it, and yields what went wrong."""
    contents, email, webhook = archive.contents(edition), config.report.email, config.report.webhook

    def note(channel: str, problem: str | None, sent: list[str]) -> Edition:
        owed = [other for other in edition.owed if problem or other != channel]
        noted = replace(edition, owed=owed, sent=edition.sent + sent)
        archive.note_delivery(noted)
        return noted

    if email and "email" in edition.owed:
        waiting = [address for address in email.to if address not in edition.sent]
        sent, problem = _send(email, mail(config, email, edition, contents), waiting)
        edition = note("email", problem, sent)
        if problem:
            yield f"cannot mail the report through {email.host}:{email.port}: {problem}"
    if webhook and "webhook" in edition.owed:
        problem = _post(webhook.get_secret_value(), chat(config, edition, contents))
        edition = note("webhook", problem, [])
        if problem:
            yield f"cannot post the report to the webhook: {problem}"


def _send(email: Email, message: EmailMessage, to: list[str]) -> tuple[list[str], str | None]:
    """Mails a message. Gives the addresses that got it, and what went wrong for the rest."""
    if not to:
        return [], None
    try:
        with closing(_connect(email)) as server:
            if email.security == "starttls":
                server.starttls(context=ssl.create_default_context())
            if email.username and email.password:
                server.login(email.username, email.password.get_secret_value())
            refused = server.send_message(message, email.sender, to)
    except smtplib.SMTPRecipientsRefused as error:
        refused = dict.fromkeys(to, (0, b"not tried")) | error.recipients
    except smtplib.SMTPResponseException as error:
        return [], f"it answered {error.smtp_code} {error.smtp_error!r}"
    except smtplib.SMTPNotSupportedError as error:
        return [], f"{error} Check report.email.security"
    except (OSError, UnicodeError) as error:
        return [], str(error)
    reasons = "; ".join(f"{who}: {code} {text!r}" for who, (code, text) in refused.items())
    return [who for who in to if who not in refused], f"it refused {reasons}" if refused else None


def _connect(email: Email) -> smtplib.SMTP:
    if email.security == "tls":
        context = ssl.create_default_context()
        return smtplib.SMTP_SSL(email.host, email.port, timeout=_PATIENCE, context=context)
    return smtplib.SMTP(email.host, email.port, timeout=_PATIENCE)


def _post(url: str, message: dict[str, object]) -> str | None:
    """Posts a message to a webhook, and gives what went wrong, if anything did.

    The words leave the URL out, as it is a password.
    """
    request = Request(url, json.dumps(message).encode(), {"Content-Type": "application/json"})
    try:
        build_opener(_NoRedirects).open(request, timeout=_PATIENCE).close()
    except HTTPError as error:
        return f"it answered {error.code}"
    except OSError as error:
        return str(getattr(error, "reason", error))
    except (HTTPException, UnicodeError) as error:
        return type(error).__name__
    return None
