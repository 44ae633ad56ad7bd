"""This module defines the top level of the config."""

from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator
from sqlalchemy import URL

from monitor.config.model import UTC, Model
from monitor.config.report import Report
from monitor.config.section import Section, require
from monitor.config.values import Address, Duration, LabelName, Listen, Name, PublicUrl, Url, Zone
from monitor.errors import UsageError, suggest

DEFAULT_LISTEN = Address("127.0.0.1", 19464)


class Links(Section):
    """These are addresses for alerts and delivered reports to link to, in place of our pages."""

    dashboard: str | None = None
    runbooks: str | None = None
    reports: str | None = None


class Config(Section):
    store: Url = Field("sqlite:///afterscore.db", validate_default=True)
    every: Annotated[Duration, Field(gt=0)] = 300
    listen: Listen = DEFAULT_LISTEN
    public_url: PublicUrl | None = None
    timezone: Zone = UTC
    links: Links = Links()
    alert_labels: dict[LabelName, Name] = {}
    report: Report = Report()
    models: Annotated[dict[Name, Model], Field(min_length=1)]

    def model(self, name: str) -> Model:
        if not isinstance(name, str) or name not in self.models:
            raise UsageError(f"the config has no model {name!r}; {suggest(str(name), self.models)}")
        return self.models[name]

    def one_or_all(self, name: str | None) -> list[Model]:
        return [self.model(name)] if name else list(self.models.values())

    @field_validator("store")
    @classmethod
    def _known_store(cls, url: URL) -> URL:
        name, known = url.get_backend_name(), ("sqlite", "postgresql")
        require(name in known, f"{name!r} is not supported here; {suggest(name, known)}")
        return url

    @model_validator(mode="after")
    def _tell_models_their_name_and_zone(self) -> Self:
        for name, model in self.models.items():
            inherited: dict[str, Any] = {"name": name}
            if "timezone" not in model.model_fields_set:
                inherited["timezone"] = self.timezone
            self.models[name] = model.model_copy(update=inherited)
        return self
