"""This module builds the SQL that reads a label or a logged decision as a class index."""

import re
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from monitor.core.counts import PENDING, UNKNOWN_LABEL
from monitor.source.connection import Source
from monitor.source.dialects.base import Column, Kind, Sql

NO = ("0", "false", "f", "no", "n")
YES = ("1", "true", "t", "yes", "y")


def logged_decision(source: Source) -> Sql:
    config, classes = source.model.predictions, source.model.classes
    column = source.predictions.column("predicted", str(config.predicted))
    return _class_in(source, column, {v: classes.index(c) for v, c in config.decisions.items()})


def true_class(source: Source) -> Sql:
    config = source.model.labels
    if not config.label:
        return sa.literal(1)
    column = source.labels.column("label", config.label)
    return _class_in(source, column, dict.fromkeys(config.ignore, PENDING))


def _class_in(source: Source, column: Column, more: Mapping[str, int]) -> Sql:
    """Gives the index of the class that a value names, PENDING for none, or UNKNOWN_LABEL."""
    model = source.model
    names = model.classes if model.listed_classes else ("0", "1")
    fold_case = len({name.lower() for name in names}) == len(names)
    codes: dict[str, int] = {}
    for family in (NO, YES):
        members = [i for i, name in enumerate(names) if name.lower() in family]
        if model.binary and len(members) == 1:
            codes |= dict.fromkeys(family, members[0])
    codes |= {name: i for i, name in enumerate(names)} | {"": PENDING, **more}
    numbers = {
        int(name): i for name, i in codes.items() if re.fullmatch(r"0|-?[1-9]\d{0,17}", name)
    }
    codes = {f"{number}.0": i for number, i in numbers.items()} | codes

    value: Sql = sa.func.trim(source.dialect.text(column))
    if fold_case:
        value = sa.func.lower(value)
        # Some databases lower ASCII letters only.
        codes = {s: i for k, i in codes.items() for s in (k.lower(), k.encode().lower().decode())}
    spelt = sa.case(codes, value=sa.func.coalesce(value, ""), else_=UNKNOWN_LABEL)

    # Nearly all values are spelt plainly, and need not become text, be trimmed and be lowered.
    plain: dict[Any, int] = {}
    match column.kind:
        case Kind.INTEGER:
            plain = numbers
        case Kind.BOOLEAN:
            plain = {b: codes[str(b).lower()] for b in (False, True) if str(b).lower() in codes}
        case Kind.TEXT if not column.declared:
            plain = {name: more.get(name, i) for i, name in enumerate(names)}
    return sa.case(plain, value=column.sql, else_=spelt) if plain else spelt
