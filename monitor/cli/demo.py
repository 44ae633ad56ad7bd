"""The demo command: simulated traffic through the real pipeline."""

import shlex
import sys
import threading
import time
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from monitor.cli.passes import run_models, serve_models
from monitor.cli.show import Selection, select
from monitor.cli.tables import tabulate_windows
from monitor.config import Config, load
from monitor.errors import AfterscoreError, UsageError
from monitor.simulate.bank import Bank
from monitor.simulate.cards import Traffic
from monitor.windows import DAY, day_of, period_start

_DAYS = 105
_FIRST_VERSION = Traffic()
_SECOND_VERSION = replace(_FIRST_VERSION, version="v2", fraud_logit=1.0)
_LIVE = replace(_SECOND_VERSION, per_day=2 * DAY, review_hours=1 / 60)  # brisk enough to watch

_DATABASES = ("demo-cards.db", "demo-store.db")
_MARK = "# Written by `afterscore demo`, which replaces this file and the two databases.\n"
_CONFIG = f"""{_MARK}\
store: sqlite:///demo-store.db
every: 10s
models:
  fraud:
    source: sqlite:///demo-cards.db
    predictions:
      table: predictions
      id: txn_id
      time: scored_at
      score: score
      predicted: decision
      model_version: model_version
      segments: [country]
    labels:
      table: labels
      id: txn_id
      label: is_fraud
      time: labelled_at
      maturity: 45d
      unlabelled: negative_if_unflagged
    costs: {{false_positive: 1, false_negative: 25}}
"""


def run_demo(path: Path, *, live: bool, listen: str | None) -> None:
    _start_afresh(path)
    print(f"Simulating {_DAYS} days of card payments in {path.parent}/", file=sys.stderr)
    now = time.time()
    bank = Bank(path.with_name(_DATABASES[0]), opens_at=(now // DAY - _DAYS) * DAY, seed=7)
    bank.advance(now - 60 * DAY, _FIRST_VERSION)
    bank.advance(now, _SECOND_VERSION)

    config = load(path)
    run_models(config, list(config.models.values()))
    print(_findings(config, now), _next_steps(path, live=live), sep="\n\n", flush=True)
    if live:
        threading.Thread(target=_keep_trading, args=[bank], daemon=True).start()
        serve_models(config, listen)


def _start_afresh(path: Path) -> None:
    """Only ever replaces what an earlier demo wrote."""
    databases = [path.with_name(name + end) for name in _DATABASES for end in ("", "-wal", "-shm")]
    try:
        ours = path.is_file() and path.read_bytes().startswith(_MARK.strip().encode())
        if taken := [file for file in (path, *databases) if file.exists() and not ours]:
            raise UsageError(f"{taken[0]} is not the demo's own; name a new file with --config")
        path.parent.mkdir(parents=True, exist_ok=True)
        for file in databases:
            file.unlink(missing_ok=True)
        path.write_text(_CONFIG)
    except OSError as error:
        raise AfterscoreError(f"cannot write the demo to {path}: {error.strerror}") from None


def _findings(config: Config, now: float) -> str:
    model = config.model("fraud")
    monday = period_start(day_of(now, model.timezone), "week")
    history, weeks = select(config, model, Selection("week", start=monday - timedelta(weeks=11)))
    settled = [week for week in weeks if week["recall"] is not None][-1]
    young = weeks[-3]
    naive = young["tp"] / (young["tp"] + young["fn"])
    return "\n\n".join(
        [
            "\nFlagged payments are reviewed within hours. Missed fraud returns as a chargeback,\n"
            "5 to 45 days later. So precision is known almost at once, and recall has to wait:",
            tabulate_windows(weeks, history, "week"),
            f"Over the labels in so far, recall for the week of {young['start'][:10]} would read "
            f"{naive:.2f}.\nAfterscore withholds that number. The newest week that can be judged "
            f"has {settled['recall']:.2f}:",
            tabulate_windows([settled], history, "week"),
        ]
    )


def _next_steps(path: Path, *, live: bool) -> str:
    config = f"--config {shlex.quote(str(path))}"
    # Spelt as it was typed, so the commands also work where `afterscore` is not on the PATH.
    program = shlex.quote(sys.argv[0]) if "afterscore" in Path(sys.argv[0]).name else "afterscore"
    commands = [
        f"show fraud {config} --by all --segment country",
        f"show fraud {config} --by month --model-version v1",
        f"show fraud {config} --by day --format csv",
        *([] if live else [f"demo {config} --serve"]),
    ]
    lines = (f"  {program} {command}" for command in commands)
    return "\n".join(["Try next:", *lines, f"For your own tables, start from a copy of {path}."])


def _keep_trading(bank: Bank) -> None:
    while True:
        time.sleep(1)
        bank.advance(time.time(), _LIVE)
