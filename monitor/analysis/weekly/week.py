"""One model's week, and the weeks before it."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property

from monitor.analysis.windows import Window
from monitor.config import Model
from monitor.core.calendar import WEEK, day_start


@dataclass(frozen=True)
class Week:
    """The week that starts on `monday`, as known at the pass `as_of`."""

    model: Model
    monday: date
    as_of: float
    weeks: list[Window]
    """This week and the earlier ones, oldest first."""

    @property
    def start(self) -> int:
        return day_start(self.monday, self.model.timezone)

    @property
    def end(self) -> int:
        return day_start(self.monday + WEEK, self.model.timezone)

    @property
    def is_whole(self) -> bool:
        """Says whether the last pass came after the week's end."""
        return self.as_of >= self.end or self.model.labels.complete

    @property
    def is_latest(self) -> bool:
        """Says whether this is the newest report, the only one to say what is open or stalled."""
        return self.as_of < day_start(self.monday + 2 * WEEK, self.model.timezone)

    @cached_property
    def now(self) -> Window | None:
        """Gives this week's window, unless it has no predictions."""
        return next((w for w in self.weeks[-1:] if w.first_day == self.monday and w.rows()), None)

    @cached_property
    def settled(self) -> Window | None:
        """Finds the newest week, this one included, whose recall and base rate do not wait."""
        return self._newest_with("recall", "base_rate")

    @cached_property
    def judged(self) -> Window | None:
        """Finds the newest week, this one included, whose precision does not wait."""
        return self._newest_with("precision")

    @cached_property
    def stand_in(self) -> tuple[str, Window] | None:
        """Finds the newest figure that says how good the flags are, while precision waits."""
        for window in reversed(self.weeks):
            if window is self.judged:
                return "precision", window
            if window["reviewed_precision"].value is not None:
                return "reviewed_precision", window
        return None

    @cached_property
    def final(self) -> Window | None:
        """Finds the newest week that expects no more labels."""
        return next((w for w in reversed(self.weeks) if w.state == "final" and w.rows()), None)

    @cached_property
    def classes(self) -> list[str]:
        """Lists the model's classes, the rarest first."""
        known, watched = self.settled or self.now, self.model.watched_classes

        def rarity(name: str) -> tuple[float, bool]:
            return (known["base_rate", name].value or 0 if known else 0), name not in watched

        return sorted(self.model.classes, key=rarity)

    @cached_property
    def watched(self) -> list[str]:
        return [name for name in self.classes if name in self.model.watched_classes]

    @property
    def weakest_class(self) -> tuple[str, float] | None:
        """Finds the class with the lowest recall in the newest settled week, and that recall."""
        if not self.settled:
            return None
        recalls = ((name, self.settled["recall", name].value) for name in self.model.classes)
        return min(
            ((name, x) for name, x in recalls if x is not None),
            key=lambda pair: pair[1],
            default=None,
        )

    def _newest_with(self, *names: str) -> Window | None:
        def knows(week: Window) -> bool:
            waits = (week[name, c].waiting for name in names for c in self.model.watched_classes)
            return week.rows() > week.rows("invalid") and not any(waits)

        return next(filter(knows, reversed(self.weeks)), None)
