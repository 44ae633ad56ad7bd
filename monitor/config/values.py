"""The kinds of value that the config holds, and how each is read."""

import codecs
import hashlib
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import pairwise, product
from numbers import Real
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from urllib.parse import parse_qs, urlsplit
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, ValidationInfo
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from monitor.config.dialects import DIALECTS, is_a_file, without_prefix
from monitor.errors import is_secret

ENCODING = "utf-8-sig"
"""How bytes become text by default: UTF-8, with or without a byte order mark."""
EPOCH_UNITS = {
    "epoch_seconds": 1,
    "epoch_millis": 1000,
    "epoch_micros": 10**6,
    "epoch_nanos": 10**9,
}
EXCEL_DAYS = "excel_days"
EXCEL_1970 = 25569
"""A spreadsheet's number for 1 January 1970."""
NUMERIC_TIMES = (*EPOCH_UNITS, EXCEL_DAYS)
"""The time formats in which a time is a number."""
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_LONGEST_DAYS = 36500
_DURATION_PART = r"(\d+(?:\.\d+)?) ?([smhdw]) ?"
_OUR_LABELS = "alert alertname class direction feed kind model segment severity stage step value"
_ANYWHERE = ("0.0.0.0", "::")
_USUAL_DATES = (
    *("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y"),
    *("%Y/%m/%d", "%Y%m%d", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y"),
)
_USUAL_TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_DIRECTIVES = "YymdbBHIpMSfz%"


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, value: object) -> "Address":
        host, _, port = str(value).rpartition(":")
        if not (host and port.isdecimal() and int(port) < 65536):
            raise ValueError(f"{value!r} is not a host and port, such as 127.0.0.1:19464")
        return cls(host.strip("[]"), int(port))

    @property
    def url(self) -> str:
        """Gives the address at which a browser on the same host finds it."""
        return f"http://{self._replace(host='localhost') if self.host in _ANYWHERE else self}"

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def _duration(value: object) -> float:
    """Reads a duration as seconds.

    >>> _duration("1h 30m")
    5400.0
    """
    if isinstance(value, timedelta):
        value = f"{value.total_seconds():f}s"
    if str(value) == "0":
        return 0
    if not re.fullmatch(f"({_DURATION_PART})+", str(value)):
        raise ValueError(f"{value!r} is not a duration, such as 30s, 5m, 12h, 45d or 2w")
    seconds = sum(float(n) * _SECONDS[unit] for n, unit in re.findall(_DURATION_PART, str(value)))
    if seconds > _LONGEST_DAYS * _SECONDS["d"]:
        raise ValueError(f"{value!r} is over the limit of {_LONGEST_DAYS}d")
    return seconds


def _instant(text: str) -> str:
    """Checks a date or a time, which is read later in the model's time zone."""
    try:
        datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a date, such as 2026-03-01") from None
    return text


def _zone(value: object) -> ZoneInfo:
    try:
        return ZoneInfo("UTC" if value == "utc" else str(value))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"{value!r} is not a time zone, such as UTC or Europe/Paris") from None


def as_text(value: object) -> object:
    """Turns a number or a boolean into text, as YAML reads the names 1 and true as those types."""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return str(value) if isinstance(value, Real) else value


def as_list(value: object) -> Sequence[Any]:
    """Lets one value stand where a list is expected."""
    return list(value) if isinstance(value, list | tuple | np.ndarray) else [value]


def digest(text: str) -> str:
    """Gives a short hash, by which a text can be compared without being stored.

    >>> digest("SELECT 1")
    'e004ebd5b5532a4b'
    """
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def numeric_time_format(text: str) -> str | None:
    """Names the format in which a number is a time between 1989 and 2096, if there is one.

    >>> [numeric_time_format(text) for text in ("1.77e18", "46083,5", "7", "noon")]
    ['epoch_nanos', 'excel_days', None, None]
    """
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return None
    seconds = {name: number / unit for name, unit in EPOCH_UNITS.items()}
    seconds[EXCEL_DAYS] = (number - EXCEL_1970) * _SECONDS["d"]
    return next((name for name, at in seconds.items() if 6e8 <= at <= 4e9), None)


def time_formats_for(text: str) -> list[str]:
    """Lists the usual formats in which a text is a time.

    >>> time_formats_for("01/02/2026 14:30"), time_formats_for("31 Jan 2026")
    (['%d/%m/%Y %H:%M', '%m/%d/%Y %H:%M'], ['%d %b %Y'])
    """
    if numeric := numeric_time_format(text):
        return [numeric]
    found = []
    for day, time in product(_USUAL_DATES, _USUAL_TIMES):
        with suppress(ValueError):
            datetime.strptime(text.strip(), day + time)  # noqa: DTZ007
            found.append(day + time)
    return found


def _encoding(name: str) -> str | None:
    """Gives a codec's own name, or None for UTF-8."""
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError(
            f"{name!r} is no text encoding that Python knows, such as windows-1252 or utf-16"
        ) from None
    name = codecs.lookup(name).name
    return None if name in ("utf-8", ENCODING) else name


def _time_format(pattern: str) -> str:
    if pattern in NUMERIC_TIMES:
        return pattern
    used = set(re.findall("%(.?)", pattern))
    if unknown := used - set(_DIRECTIVES):
        known = " ".join(f"%{directive}" for directive in _DIRECTIVES)
        raise ValueError(f"%{min(unknown)} is not supported; use {known}")
    if not (used & set("Yy") and used & set("mbB") and "d" in used):
        raise ValueError(
            f"{pattern!r} is not {', '.join(NUMERIC_TIMES)}, "
            "or a strptime pattern with a year, month and day, such as '%d/%m/%Y %H:%M'"
        )
    try:
        datetime.strptime(datetime(2000, 1, 2, tzinfo=UTC).strftime(pattern), pattern)  # noqa: DTZ007
    except re.error:
        raise ValueError(f"{pattern!r} uses a directive twice") from None
    return pattern


def _label_name(name: str) -> str:
    if not re.fullmatch("[a-zA-Z][a-zA-Z0-9_]*", name):
        raise ValueError(f"{name!r} is not a label name; use letters, digits and underscores")
    if name in _OUR_LABELS.split():
        raise ValueError(f"alerts already have a label {name!r}")
    return name


def _mark(value: object) -> str | None:
    if value in (None, ""):  # as from a variable that is set only for one deployment
        return None
    mark = str(value).strip().lower()
    if not re.fullmatch("[0-9a-f]{8}", mark):
        raise ValueError("not a mark; a refused pass prints it, as eight digits and letters a to f")
    return mark


def _public_url(url: str) -> str:
    # The message does not repeat the value, which may hold a password.
    if not re.fullmatch(r"https?://[\w.\[\]:-]+(/[\w.~%/-]*)?", url, re.ASCII):
        raise ValueError("not an address with no login or query, such as https://example.com/path")
    return url.rstrip("/")


def folder_of_config(context: Any) -> Path:
    folder: Path = (context or {}).get("folder", Path.cwd())
    return folder


def _beside_config(path: str | Path, info: ValidationInfo) -> Path:
    return folder_of_config(info.context) / os.path.expanduser(path)  # noqa: PTH111  Path's can raise


def is_remote(file: str) -> bool:
    """Says whether a path is the URL of something in an object store, such as s3://bucket/key."""
    return bool(re.match(r"\w{2,}://", file))


def _file(value: object, info: ValidationInfo) -> str:
    if not isinstance(value, str | Path) or not value:
        raise ValueError("expected a path, such as logs/*.parquet or s3://bucket/logs")
    path = str(value).removeprefix("file://")
    if not is_remote(path):
        return str(_beside_config(path, info))
    if path.startswith("http"):
        raise ValueError(
            "a file cannot be read from the web; name its store, as in s3://bucket/key"
        )
    if urlsplit(path).password or any(map(is_secret, parse_qs(urlsplit(path).query))):
        raise ValueError("a file's URL cannot hold a password; set that in the environment")
    return path.rstrip("/")


def _refuse_split_secrets(text: str, url: URL) -> None:
    """Refuses a secret option with an @ or an &, of which a part would be taken for other text."""
    if any(map(is_secret, re.findall(r"[?&]([\w.-]+)=", url.password or ""))):
        raise ValueError("the URL has an @ among its options; in a password write @ as %40")
    for option, following in pairwise(text.partition("?")[2].split("&")):
        if is_secret(option.partition("=")[0]) and following and "=" not in following:
            raise ValueError("the URL has an option with no value; in a password write & as %26")


def _url(value: object, info: ValidationInfo) -> URL:
    # No message here repeats the value: it may hold a password.
    try:
        url = make_url(str(value))
    except (ArgumentError, ValueError):
        raise ValueError(
            "not a database URL, such as postgresql://user@host/db or sqlite:///file.db"
        ) from None
    is_file = is_a_file(url)
    _refuse_split_secrets(str(value), url)
    ats_in_login = url.username.count("@") + 1 if url.username else 0
    if url.host and str(value).count("@") > ats_in_login:
        raise ValueError("the URL has more than one @; in a password write @ as %40 and / as %2F")
    if not url.host and re.search(":.*@", url.database or "") and not is_file:
        raise ValueError("the URL has a login where its database belongs; check its slashes")
    scheme = without_prefix(url).drivername
    if spec := DIALECTS.get(scheme):
        url = url.set(drivername=url.drivername.removesuffix(scheme) + spec.default_scheme)
    if is_file:
        if url.host or url.database in (None, "", ":memory:"):
            raise ValueError(f"name a file, as in {scheme}:///file.db")
        return url.set(database=str(_beside_config(str(url.database), info)))
    return url


Duration = Annotated[float, BeforeValidator(_duration)]
Zone = Annotated[ZoneInfo, PlainValidator(_zone)]
Listen = Annotated[Address, PlainValidator(Address.parse)]
Text = Annotated[str, BeforeValidator(as_text)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(as_list)]
Name = Annotated[str, Field(min_length=1), BeforeValidator(as_text)]
Names = Annotated[tuple[Name, ...], BeforeValidator(as_list)]
Instant = Annotated[str, BeforeValidator(str), AfterValidator(_instant)]
Number = Annotated[float, Field(allow_inf_nan=False)]
TimeFormat = Annotated[str, AfterValidator(_time_format)]
Encoding = Annotated[Name, AfterValidator(_encoding)]
LabelName = Annotated[str, AfterValidator(_label_name)]
Mark = Annotated[str | None, PlainValidator(_mark)]
PublicUrl = Annotated[str, AfterValidator(_public_url)]
LocalFile = Annotated[Path, AfterValidator(_beside_config)]
File = Annotated[str, PlainValidator(_file)]
Url = Annotated[URL, PlainValidator(_url)]
