"""Fetches from ClickHouse."""

import re
import uuid
from collections.abc import Sequence
from typing import Any

from propcache import cached_property

from monitor.source.dialects.base import Select
from monitor.source.loading.batches import Reading, from_arrow
from monitor.source.loading.fetchers.base import Batches, Fetcher

_FOR_ARROW = {
    r"U?Int(8|16|32|64)|Float(32|64)|Bool|Decimal|FixedString": "{0}",
    "String": "if(isValidUTF8({0}), {0}, lower(hex({0})))",
    "Date|Date32": "toDate32({0})",
    "DateTime|DateTime64": "toDateTime64({0}, 6)",
    "Map|Tuple|Array": "toJSONString({0})",
    r"\w+": "toString({0})",
}
"""How to select each type. Left alone, an Enum or a DateTime would arrive as a bare integer."""
_IN_UTC = {r"timestamp\[us, tz=(Etc/)?(UTC|UCT|GMT|Universal|Zulu)\]": Reading("TIMESTAMP")}
"""The driver gives a time in UTC no zone, so that a table's `timezone` applies to it."""


class ClickHouse(Fetcher):
    streams = True

    def connect(self) -> None:
        super().connect()
        client = self.driver.client
        for name, setting in client.server_settings.items():
            # In other modes, a statement that meets a limit gives a part of its rows, and no error.
            mode = client.get_client_setting(name) or setting.value
            if name.endswith("_overflow_mode") and mode != "throw":
                client.set_client_setting(name, "throw")

    def whole(self, select: Select) -> tuple[list[str], Sequence[Sequence[Any]]]:
        return super().whole(select.prefix_with(f"/* {self._tag} */"))

    def batches(self, select: Select, are_ids: list[bool]) -> Batches:
        client, text = self.driver.client, self.text_of(select)
        described = client.query(f"DESCRIBE (\n{text}\n)").result_rows
        values = ", ".join(_for_arrow(name, type_) for name, type_, *_ in described)
        statement = f"SELECT /* {self._tag} */ {values} FROM (\n{text}\n)"
        with client.query_arrow_stream(statement) as tables:
            for table in tables:
                yield from_arrow(table, _IN_UTC)

    def stop(self) -> None:
        with self.engine.connect() as other:
            other.exec_driver_sql(f"KILL QUERY WHERE position(query, '{self._tag}') > 0 ASYNC")

    @cached_property
    def _tag(self) -> str:
        """A comment in each statement, by which to find it."""
        return f"afterscore {uuid.uuid4()}"


def _for_arrow(name: str, type_: str) -> str:
    base = re.sub(r"^(LowCardinality\(|Nullable\()*", "", type_)
    sql = next(sql for types, sql in _FOR_ARROW.items() if re.match(rf"({types})\b", base))
    return sql.format("`" + re.sub(r"([`\\])", r"\\\1", name) + "`")
