"""The config keys that say when the weekly report is made, and where it goes."""

import re
from datetime import time
from typing import Annotated, Literal, get_args
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, SecretStr

from monitor.config.section import Section, require
from monitor.config.values import Name, as_list, as_text

Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
Channel = Literal["email", "webhook"]
ChatFormat = Literal["slack", "discord", "teams"]

_CHAT_PATHS: dict[ChatFormat, str] = {
    "discord": r"/api(/v\d+)?/webhooks/\d+/",
    "teams": r"/workflows/[^/]+/triggers/",
}
_PORTS = {"starttls": 587, "tls": 465, "none": 25}


def _clock_time(value: object) -> time:
    if not (match := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)", str(value))):
        raise ValueError(f"{value!r} is not a time of day, such as 08:00")
    return time(int(match[1]), int(match[2]))


def _mailbox(address: str) -> str:
    if not re.fullmatch(r"[\w.!#$%&'*+/=?^`{|}~-]+@[\w.-]+", address, re.ASCII):
        raise ValueError(f"{address!r} is not one address, such as owner@example.com")
    return address


def _web_address(secret: SecretStr) -> SecretStr:
    # No message here repeats the value: whoever has it can post.
    url = secret.get_secret_value()
    host = r"([\w.-]+|\[[\da-fA-F:.]+\])(:\d{1,5})?"
    well_formed = re.fullmatch(rf"https?://{host}([/?][!-~]*)?", url, re.ASCII)
    require(well_formed and urlsplit(url).port != 0, "not an http:// or https:// URL")
    return secret


Mailbox = Annotated[str, AfterValidator(_mailbox)]
Mailboxes = Annotated[tuple[Mailbox, ...], BeforeValidator(as_list), Field(min_length=1)]
Webhook = Annotated[SecretStr, AfterValidator(_web_address)]


class Email(Section):
    host: Name
    given_port: Annotated[int, Field(gt=0, lt=65536)] | None = Field(None, alias="port")
    security: Literal["starttls", "tls", "none"] = "starttls"
    username: Name | None = None
    password: Annotated[SecretStr, BeforeValidator(as_text)] | None = None
    sender: Mailbox = Field(alias="from")
    to: Mailboxes = ()
    """The recipients of the report on all models."""

    @property
    def port(self) -> int:
        return self.given_port or _PORTS[self.security]

    def _rule_can_log_in(self) -> None:
        require(bool(self.username) == bool(self.password), "set both username and password")
        if self.password:
            require(self.security != "none", "a password needs security: starttls or tls")
            login = f"{self.username}{self.password.get_secret_value()}"
            require(login.isascii(), "the username and password must be ASCII")


class Chat(Section):
    webhook: Webhook | None = None
    webhook_format: ChatFormat | None = None

    @property
    def chat_format(self) -> ChatFormat:
        """Gives the format that is set, or else that of the service whose URLs look like this."""
        path = urlsplit(self.webhook.get_secret_value()).path if self.webhook else ""
        known = (name for name, pattern in _CHAT_PATHS.items() if re.search(pattern, path))
        return self.webhook_format or next(known, "slack")


class Report(Chat):
    weekday: Annotated[Weekday, BeforeValidator(lambda name: str(name).lower())] = "monday"
    at: Annotated[time, PlainValidator(_clock_time)] = Field(default=time(8), alias="time")
    email: Email | None = None

    @property
    def days_after_monday(self) -> int:
        return get_args(Weekday).index(self.weekday)


class Owners(Section):
    to: Mailboxes


class ModelReport(Chat):
    """The keys that say who gets a report on a model, without the models that are not theirs."""

    email: Owners | None = None
