"""The delivery of a report. It counts as sent only once the other side has taken it."""

import json
import smtplib
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from email.message import EmailMessage
from http.client import HTTPException
from importlib.metadata import version
from urllib.error import HTTPError
from urllib.parse import parse_qsl, urlencode, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from monitor.config import Config
from monitor.config.report import Chat, Email
from monitor.outputs.report.messages import chat, mail
from monitor.pipeline.recipients import recipients
from monitor.store import Archive, Edition

_PATIENCE = 30


class _NoRedirects(HTTPRedirectHandler):
    """A handler that refuses to follow redirects.

    A redirected POST becomes a GET, which would succeed with nothing delivered.
    """

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def deliver(config: Config, archive: Archive, edition: Edition) -> Iterator[str]:
    """Sends a report to each recipient that is still owed it, and yields what went wrong."""
    contents, email = archive.contents(edition), config.report.email
    for recipient in [one for one in recipients(config) if one.is_owed(edition)]:
        sent: list[str] = []
        if recipient.chat and recipient.chat.webhook:
            failure = f"cannot post the report to the {recipient.id.replace(' ', ' of ', 1)}"
            message = chat(config, edition, contents, recipient.chat.chat_format)
            problem = _post(recipient.chat, message)
        else:
            assert email
            failure = f"cannot mail the report through {email.host}:{email.port}"
            waiting = [address for address in recipient.mailboxes if address not in edition.sent]
            letter = mail(config, email.sender, recipient.mailboxes, edition, contents)
            sent, problem = _send(email, letter, waiting)
        owed = [other for other in edition.owed if problem or other != recipient.id]
        archive.note_delivery(edition := replace(edition, owed=owed, sent=edition.sent + sent))
        if problem:
            yield f"{failure}: {problem}"


def _send(email: Email, message: EmailMessage, to: list[str]) -> tuple[list[str], str | None]:
    """Mails a message. Gives the addresses that got it, and what went wrong for the rest."""
    if not to:
        return [], None
    try:
        with _session(email) as server:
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


@contextmanager
def _session(email: Email) -> Iterator[smtplib.SMTP]:
    """Ends with QUIT. A failure of that is no failed delivery, as smtplib's own `with` has it."""
    with closing(_connect(email)) as server:
        try:
            yield server
        finally:
            with suppress(OSError):
                server.quit()


def _connect(email: Email) -> smtplib.SMTP:
    if email.security == "tls":
        context = ssl.create_default_context()
        return smtplib.SMTP_SSL(email.host, email.port, timeout=_PATIENCE, context=context)
    return smtplib.SMTP(email.host, email.port, timeout=_PATIENCE)


def _post(to: Chat, message: dict[str, object]) -> str | None:
    """Posts a message to a webhook, and gives what went wrong, if anything did.

    The words leave the URL out, as it is a password.
    """
    assert to.webhook
    # Discord turns away Python's own user agent, and asks for one of this form.
    agent = "DiscordBot (afterscore, %s)" if to.chat_format == "discord" else "afterscore/%s"
    headers = {"Content-Type": "application/json", "User-Agent": agent % version("afterscore")}
    url = to.webhook.get_secret_value()
    if to.chat_format == "discord":
        url = _for_discord(url)
    request = Request(url, json.dumps(message, ensure_ascii=False).encode(), headers)
    try:
        build_opener(_NoRedirects).open(request, timeout=_PATIENCE).close()
    except HTTPError as error:
        return f"it answered {error.code}"
    except OSError as error:
        return str(getattr(error, "reason", error))
    except (HTTPException, UnicodeError) as error:
        return type(error).__name__
    return None


def _for_discord(url: str) -> str:
    """Adds `wait=true`, without which Discord reports success for a message that it drops."""
    parts = urlsplit(url)
    path = parts.path.removesuffix("/slack")  # the endpoint that imitates Slack's
    query = dict(parse_qsl(parts.query, keep_blank_values=True)) | {"wait": "true"}
    return parts._replace(path=path, query=urlencode(query)).geturl()
