"""This module reads the TLS options of a MySQL URL.

The driver would drop some of them, and take the text "false" for true.
"""

import ssl

import sqlalchemy as sa
from sqlalchemy.util import asbool

from monitor.errors import AfterscoreError, suggest

_MODES = ("disabled", "preferred", "required", "verify_ca", "verify_identity")
_FILES = ("ca", "capath", "cert", "key", "key_password", "cipher")
_SWITCHES = ("", "disabled", "verify_cert", "verify_identity", "check_hostname")


def split_off_tls(url: sa.URL) -> tuple[sa.URL, dict[str, object]]:
    """Gives the URL without its TLS options, and the driver's arguments that stand for them."""
    keys = [key for key in url.query if key.lower().startswith("ssl")]
    options = {key.lower()[3:].replace("-", "_").lstrip("_"): str(url.query[key]) for key in keys}
    known = ("mode", *_FILES, *_SWITCHES)
    for name in options.keys() - known:
        raise AfterscoreError(
            f"ssl_{name} is no option of a MySQL URL; "
            + suggest(f"ssl_{name}", (f"ssl_{other}" for other in known if other))
        )
    url, mode = url.difference_update_query(keys), _mode(options)
    if mode in ("disabled", "preferred"):
        return url, {"ssl_disabled": mode == "disabled"}
    try:
        return url, {"ssl": _context(mode, options)}
    except OSError as error:
        raise AfterscoreError(
            f"cannot use the URL's ssl_ca, ssl_cert or ssl_key: {error}"
        ) from None


def _mode(options: dict[str, str]) -> str:
    if "mode" in options:
        if (mode := options["mode"].lower().replace("-", "_")) not in _MODES:
            raise AfterscoreError(f"ssl_mode cannot be {mode!r}; {suggest(mode, _MODES)}")
        return mode
    said = {name: asbool(options[name]) for name in _SWITCHES if name in options}
    if said.get("disabled") or said.get("") is False:
        return "disabled"
    identity = said.get("verify_identity", said.get("check_hostname"))
    if identity:
        return "verify_identity"
    if said.get("verify_cert", "ca" in options or "capath" in options):
        return "verify_identity" if identity is None else "verify_ca"
    return "required" if options.keys() - {"disabled"} else "preferred"


def _context(mode: str, options: dict[str, str]) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=options.get("ca"), capath=options.get("capath"))
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # the certificates that MySQL makes are not
    context.check_hostname = mode == "verify_identity"
    context.verify_mode = ssl.CERT_NONE if mode == "required" else ssl.CERT_REQUIRED
    if "cert" in options:
        context.load_cert_chain(
            options["cert"], options.get("key"), options.get("key_password", "")
        )
    if "cipher" in options:
        context.set_ciphers(options["cipher"])
    return context
