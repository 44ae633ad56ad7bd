"""A row's route as one number, by which it is grouped, and the text under which that is stored.

The lowest digits are the holdout and the action. Above those, each feed has a digit: whether it has
labelled the row, or for a proxy which class it gave, or that its label is no class.
"""

from collections.abc import Iterable
from contextlib import suppress
from itertools import accumulate
from operator import mul

import numpy as np
import sqlalchemy as sa

from monitor.config import Model
from monitor.core.arrays import Ints
from monitor.core.counts import Coded
from monitor.core.routes import Route
from monitor.source.dialects.base import Sql
from monitor.source.rows import constant

NO_ROUTE = -1
"""In place of the number, for rows that are pooled whatever their routes."""


def of_prediction(model: Model, rows: sa.FromClause, predicted: Sql) -> Sql:
    """Numbers a row's action and holdout. With more classes than two, the action is left out."""
    if not model.binary:
        return constant(0)
    action = predicted
    if "done" in rows.c:
        action = sa.case((rows.c.done >= 0, rows.c.done), else_=predicted)
    if name := model.predictions.holdout_action:
        instead = [action.name for action in model.actions].index(name)
        action = sa.case((rows.c.holdout == 1, constant(instead)), else_=action)
    number = (action + constant(1)) * constant(2)
    return number + rows.c.holdout if "holdout" in rows.c else number


def is_unreadable(rows: sa.FromClause) -> list[Sql]:
    """Gives the conditions under which nobody can say what was done with a row."""
    limits = {"done": -1, "holdout": 0, "shadow": 0}  # a blank action is the model's own decision
    return [rows.c[name] < least for name, least in limits.items() if name in rows.c]


def of_label(model: Model, feed: Sql, actual: Sql) -> Sql:
    """Gives what one feed's label adds to the number. `feed` is an index into the model's."""
    of_a_proxy = sa.case((actual >= 0, actual), else_=len(model.classes)) + 1
    digits = {
        i: of_a_proxy * constant(place) if own.proxy else constant(place)
        for i, (own, place) in enumerate(zip(model.feeds, places(model), strict=True))
    }
    return sa.case(digits, value=feed)


def places(model: Model) -> list[int]:
    """Gives the place value of each feed's digit."""
    return list(accumulate(_bases(model), mul))[1:-1]


def named(model: Model, numbers: Ints) -> Coded[str]:
    """Turns the numbers into stored texts."""
    distinct, index = np.unique(numbers, return_inverse=True)
    return Coded.of(_text(model, number) for number in distinct.tolist())[index]


def numbered(model: Model, texts: Iterable[str]) -> list[int]:
    """Turns stored texts back into numbers, but for those that today's config cannot give."""
    actions = ["", *(action.name for action in model.actions)]
    labels = [(None, *model.classes, "") if feed.proxy else (None, "") for feed in model.feeds]
    found = []
    for text in texts:
        route = Route.read(text)
        with suppress(ValueError):
            by_feed = zip(model.feeds, labels, strict=True)
            digits = [own.index(route.labels.get(feed.name)) for feed, own in by_feed]
            of_feeds = sum(map(mul, digits, places(model)))
            found.append(route.holdout + 2 * actions.index(route.action) + of_feeds)
    return found


def _bases(model: Model) -> list[int]:
    of_feeds = (len(model.classes) + 2 if feed.proxy else 2 for feed in model.feeds)
    return [2, len(model.actions) + 1, *of_feeds]


def _text(model: Model, number: int) -> str:
    if number == NO_ROUTE:
        return ""
    digits = []
    for base in _bases(model):
        number, digit = divmod(number, base)
        digits.append(digit)
    holdout, action, *by_feed = digits
    labels = {
        feed.name: (*model.classes, "")[digit - 1] if feed.proxy else ""
        for feed, digit in zip(model.feeds, by_feed, strict=True)
        if digit
    }
    return Route(model.actions[action - 1].name if action else "", bool(holdout), labels).text
