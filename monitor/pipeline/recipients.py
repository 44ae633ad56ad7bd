"""Who gets a weekly report, and on which models."""

from dataclasses import dataclass

from monitor.config import Config
from monitor.config.report import Channel, Chat
from monitor.store import Edition


@dataclass(frozen=True)
class Recipient:
    """Some mailboxes or one chat. Those of the top level get all models, and have no `models`."""

    id: str
    """What stands in an edition's `owed` until they have it. It has no secret."""
    models: frozenset[str] | None
    mailboxes: tuple[str, ...] = ()
    chat: Chat | None = None

    @property
    def channel(self) -> Channel:
        return "webhook" if self.chat else "email"

    def is_owed(self, edition: Edition) -> bool:
        may_see = self.models is None or self.models >= edition.as_of.keys()
        return may_see and self.id in edition.owed


def recipients(config: Config) -> list[Recipient]:
    """Lists each recipient once, with all the models that name it."""
    top, found = config.report, []
    everything = top.email.to if top.email else ()
    if everything:
        found.append(Recipient("email", None, mailboxes=everything))
    if top.webhook:
        found.append(Recipient("webhook", None, chat=top))

    reports = {name: model.report for name, model in config.models.items()}
    to = {name: report.email.to for name, report in reports.items() if report.email}
    for address in dict.fromkeys(x for own in to.values() for x in own if x not in everything):
        models = frozenset(name for name in to if address in to[name])
        found.append(Recipient(f"email {address}", models, mailboxes=(address,)))
    for url in dict.fromkeys(x.webhook for x in reports.values() if x.webhook):
        names = [name for name, report in reports.items() if report.webhook == url]
        if url != top.webhook:
            found.append(Recipient(f"webhook {names[0]}", frozenset(names), chat=reports[names[0]]))
    return found
