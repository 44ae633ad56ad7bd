"""A pass in the middle of a batch load pages nobody, and a real outage pages within the hour."""

import pytest
from project import at, matrix

from monitor.core import scans
from monitor.core.calendar import HOUR
from monitor.counting.loads import follow_load

TODAY = 10


def hours(first, end, unflagged=120, flagged=30):
    """Rows in each of these hours, counted from the start of today."""
    times = (at(TODAY, hour, minutes=10) for hour in range(first, end))
    return [row for time in times for row in matrix(tn=unflagged, tp=flagged, time=time)]


@pytest.fixture(params=["small", "large"])
def alerts_after(request, project, monkeypatch):
    """Loads these rows beside eight usual days, runs a pass, and names the alerts so far."""
    if request.param == "large":
        monkeypatch.setattr(scans, "SMALL_SOURCE", 0)
        monkeypatch.setattr(scans, "LARGE_DAY", 0)
    past = [row for day in range(2, TODAY) for row in matrix(tn=240, tp=60, time=at(day, 23))]

    def run(loaded, hour, minutes):
        project.load(past, loaded)
        project.run(at(TODAY, hour, minutes=minutes))
        return [alert["alert"] for alert in project.listed("alerts")]

    return run


@pytest.mark.parametrize("first", [0, 1], ids=["unflagged first", "flags first"])
@pytest.mark.parametrize(("start", "end"), [(3, 4), (0, 24)], ids=["hourly", "daily"])
def test_passes_during_a_load_page_nobody(alerts_after, first, start, end):
    earlier, load = hours(0, start), hours(start, end)
    half = [row for row in load if row["predicted"] == first]
    alerts_after(earlier, end, -5)
    for minutes, loaded in ((5, half[: len(half) // 2]), (10, half), (45, half), (50, load)):
        assert alerts_after(earlier + loaded, end, minutes) == []
    assert alerts_after(earlier + load, end + 2, 0) == []


@pytest.mark.parametrize(
    ("alert", "counts"), [("FlagsStopped", (150, 0)), ("FlagsFlooding", (0, 150))]
)
@pytest.mark.parametrize(("start", "end"), [(3, 4), (0, 24)], ids=["hourly", "daily"])
def test_an_outage_in_a_load_pages_within_the_hour(alerts_after, alert, counts, start, end):
    earlier, load = hours(0, start), hours(start, end, *counts)
    alerts_after(earlier, end, -5)
    alerts_after(earlier + load, end, 5)
    assert alerts_after(earlier + load, end, 60) == [alert]


def test_a_load_of_several_hours_since_the_last_pass_is_waited_for(alerts_after):
    alerts_after(hours(0, 3), 3, 55)
    assert alerts_after(hours(0, 3) + hours(3, 6, flagged=0), 6, 5) == []
    assert alerts_after(hours(0, 6), 9, 5) == []


def test_an_outage_in_rows_that_stream_in_pages_as_its_hour_ends(alerts_after):
    made = hours(0, 3) + hours(3, 4, flagged=0) + hours(4, 5, flagged=0)
    alerts_after(made, 3, 5)
    assert alerts_after(made, 3, 15) == []
    assert alerts_after(made, 4, 15) == ["FlagsStopped"]


def test_half_a_load_does_not_end_a_flood(alerts_after, project):
    flood = hours(0, 2, unflagged=3, flagged=147)
    assert alerts_after(flood, 2, 55) == ["FlagsFlooding"]
    alerts_after(flood + hours(2, 3, unflagged=30, flagged=0), 3, 5)
    assert project.gauges("alert_open", alert="FlagsFlooding") == [1]


def waits(landed, every, passes):
    """Gives the longest that any hour is in doubt, in minutes, from when it is first seen whole.

    `landed` gives the number of hours that are in the source at a minute.
    """
    load, newest, seen, longest = None, 0, {}, 0
    for minute in range(600, 600 + every * passes, every):
        now, count = minute * 60, landed(minute)
        found = [hour * HOUR for hour in range(count)]
        if newest:
            load = follow_load(
                load, newest, found, has_grown=True, last_pass=now - every * 60, now=now
            )
        newest = found[-1]
        for hour in found:
            if hour + HOUR <= now and load and hour >= load.first_hour:
                longest = max(longest, minute + every - seen.setdefault(hour, minute))
    return longest


@pytest.mark.parametrize("every", [1, 5, 25, 40, 60, 180])
@pytest.mark.parametrize("late", [-59, 0, 20, 200])
def test_hours_that_keep_coming_never_put_off_the_judging_of_earlier_ones(every, late):
    assert waits(lambda minute: (minute - late) // 60, every, 200) < 55 + every + 1


def test_a_long_load_is_waited_for_while_its_hours_keep_coming():
    load, midnight = None, 48 * HOUR
    for step in range(24):  # an hour of yesterday every five minutes
        now, newest = midnight + 300 * step, (23 + step) * HOUR
        load = follow_load(
            load, newest, [newest + HOUR], has_grown=True, last_pass=now - 300, now=now
        )
        assert load.first_hour == 24 * HOUR
