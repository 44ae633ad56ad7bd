"""Adapts a user's `query` and `where` to files. It imports sqlglot, so import it only when needed.

A `query` has its paths start at the config's folder.

A `where` has to compare the text of CSV and JSON as its writer means it to be. DuckDB would refuse
`amount > 5`, and find that '1.4' = 1, that '9' > '10', and that a time with a T in it is later
than any with a space. So sqlglot parses the condition, DuckDB says which of its operands are text,
and those are cast to the type that their use calls for.
"""

import glob
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import duckdb
import sqlglot
from sqlglot import TokenType, exp

from monitor.config.values import is_remote
from monitor.errors import AfterscoreError
from monitor.source.dialects.base import NUMBER, OFFSET
from monitor.source.dialects.duck_driver import identifier, literal
from monitor.source.loading.file_listing import DATA_SUFFIX
from monitor.source.loading.formats import NOT_AVAILABLE
from monitor.source.loading.nested import Fields

_NUMBER = "DOUBLE"
_TIME = "TIMESTAMPTZ"
_BOOLEAN = "BOOLEAN"
_LONG_NUMBER = "DECIMAL(38, 9)"  # a double lacks the last digits of a long id
_READ_AS = {
    **dict.fromkeys(("tinyint", "smallint", "integer", "utinyint", "usmallint"), _NUMBER),
    **dict.fromkeys(("uinteger", "float", "double", "decimal"), _NUMBER),
    **dict.fromkeys(("bigint", "ubigint", "hugeint", "uhugeint"), _LONG_NUMBER),
    **dict.fromkeys(("date", "timestamp", "timestamp with time zone"), _TIME),
    **dict.fromkeys(("timestamp_s", "timestamp_ms", "timestamp_ns"), _TIME),
    "boolean": _BOOLEAN,
}
"""Text that is compared with a value of one of DuckDB's types is read as this type."""
_WHOLE_NUMBER = r"^-?[1-9]\d*$"
_CODE = r"^0\d|^\d{16,}$|^\d+[eE]\d"
"""Such text is an id, which equals only itself: 007 is not 7, and neither is the hash 7e0."""

_ORDERINGS = (exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Between)
_EQUALITIES = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.In)
# Not //, whose result depends on whether the numbers are whole.
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Neg)
_STORED_VALUES = (exp.Column, exp.Dot, exp.Bracket, exp.JSONExtractScalar)


def urls_in(query: str) -> list[str]:
    """Lists the URLs among the query's strings and quoted names."""
    try:
        tokens = sqlglot.tokenize(query, dialect="duckdb")
    except sqlglot.TokenError:
        return []  # DuckDB will say what is wrong
    quoted = (x.text for x in tokens if x.token_type in (TokenType.STRING, TokenType.IDENTIFIER))
    return list(filter(is_remote, quoted))


def with_paths_from(folder: Path, query: str) -> str:
    """Makes the paths absolute that the query reads in `folder`, and changes nothing else.

    DuckDB is told to search that folder, but would take a file in the current folder first.
    """
    paths = {}
    with suppress(sqlglot.errors.SqlglotError):  # DuckDB has the last word on its own SQL
        for table in sqlglot.parse_one(query, dialect="duckdb").find_all(exp.Table):
            for node in _names_of_files(table):
                if DATA_SUFFIX.search(node.name) and glob.glob(node.name, root_dir=folder):  # noqa: PTH207
                    paths[node.meta["start"], node.meta["end"]] = str(folder / node.name)
    for (start, end), path in sorted(paths.items(), reverse=True):
        query = query[:start] + literal(path) + query[end + 1 :]
    return query


def _names_of_files(table: exp.Table) -> list[exp.Expr]:
    """Gives the x of `FROM 'x'`, `FROM read_csv('x')` or `FROM read_csv(['x'])`."""
    source = table.this
    found: list[exp.Expr]
    if isinstance(source, exp.Identifier):
        found = [source]
    elif isinstance(source, exp.Func):
        found = [node for node in source.find_all(exp.Literal) if node.is_string]
    else:
        found = []
    return [node for node in found if "start" in node.meta]


def part_about(where: str, columns: Collection[str]) -> str:
    """Gives a condition on `columns` alone that holds wherever `where` does.

    >>> part_about("shop = 'a' AND (amount > 5 OR shop = 'b')", ["shop"])
    "shop = 'a' AND (TRUE OR shop = 'b')"
    """
    names = {name.casefold() for name in columns}

    def weakened(node: exp.Expr) -> exp.Expr:
        if isinstance(node, exp.And | exp.Or):
            return type(node)(this=weakened(node.this), expression=weakened(node.expression))
        if isinstance(node, exp.Paren):
            return exp.Paren(this=weakened(node.this))
        used = {_sql(column).strip('"').casefold() for column in node.find_all(exp.Column)}
        is_about_them = used and used <= names and not node.find(exp.Query, exp.Rand)
        return node if is_about_them else exp.true()

    return _sql(weakened(_parse(where)))


def with_casts(database: duckdb.DuckDBPyConnection, where: str, fields: Fields) -> str:
    """Rewrites a condition on rows of these `fields`. One that needs no cast stays as written."""
    parsed = exp.Paren(this=_parse(where))
    condition = parsed.copy()
    columns = (f"NULL::{field.type} AS {identifier(name)}" for name, field in fields.items())
    caster = _Caster(database, f"SELECT {', '.join(columns)}")
    # Inner nodes come first, as their types decide those of the outer. A subquery has other rows.
    for node in reversed(list(condition.bfs(prune=lambda node: isinstance(node, exp.Query)))):
        caster.visit(node)
    return where if condition == parsed else _sql(condition)


def _parse(where: str) -> exp.Expr:
    try:
        return sqlglot.parse_one(where, dialect="duckdb", into=exp.Condition)
    except sqlglot.errors.SqlglotError as error:
        near = ""
        if isinstance(error, sqlglot.ParseError) and error.errors:
            near = f" near {error.errors[0]['highlight']!r}"
        raise AfterscoreError(
            f"where: cannot parse {where.strip()!r}{near}. It must be one SQL condition, with "
            "double quotes around a column that is named like a keyword"
        ) from None


@dataclass(frozen=True)
class _Caster:
    """Casts the text operands of a condition's nodes, in place."""

    database: duckdb.DuckDBPyConnection
    row: str
    """A SELECT with the table's columns and types, which reads no file."""

    def visit(self, node: exp.Expr) -> None:
        if isinstance(node, _ORDERINGS + _EQUALITIES):
            self._comparison(node)
        elif isinstance(node, exp.Nullif) or (isinstance(node, exp.Case) and node.this):
            self._cast_to_match(_operands(node))
        elif isinstance(node, exp.Cast):
            self._cast(node)
        elif isinstance(node, (exp.Func, *_ARITHMETIC)) and not isinstance(node, exp.Connector):
            self._call(node)

    def _comparison(self, node: exp.Expr) -> None:
        operands = _operands(node)
        texts = list(filter(self._is_text, operands))
        if not texts or self._cast_to_match(operands):
            return
        quoted = [x.unnest().name for x in operands if x.unnest().is_string]
        if len(texts) + len(quoted) < len(operands):
            return
        is_ordering = isinstance(node, _ORDERINGS)
        if not quoted:
            node.replace(_by_value(node, [_LONG_NUMBER, _NUMBER, _TIME]))
        elif all(re.match(r"\s*\d{4}[-/]\d\d?[-/]\d", text) for text in quoted):
            if is_ordering and all(isinstance(x.unnest(), _STORED_VALUES) for x in texts):
                for operand in operands:  # so that a time in another format fails the pass
                    operand.replace(_read(operand, _TIME))
            else:
                node.replace(_by_value(node, [_TIME]))
        elif all(text.lower() in ("true", "false") for text in quoted):
            node.replace(_by_value(node, [_BOOLEAN]))
        elif is_ordering and all(re.match(NUMBER, text) for text in quoted):
            node.replace(_by_value(node, [_LONG_NUMBER, _NUMBER]))

    def _cast_to_match(self, operands: list[exp.Expr]) -> bool:
        """Reads text as what it is compared with, and says whether any operand has such a type."""
        found = {_READ_AS.get(self._type_of(operand)) for operand in operands}
        for type_ in (_LONG_NUMBER, _NUMBER, _TIME, _BOOLEAN):
            if type_ in found:
                for operand in filter(self._is_text, operands):
                    operand.replace(_read(operand, type_))
                return True
        return False

    def _cast(self, node: exp.Cast) -> None:
        """Has a cast to a date or a timestamp heed the text's UTC offset, which DuckDB drops."""
        if self._is_text(node.this) and _READ_AS.get(self._type_of(node)) == _TIME:
            node.set("this", _read(node.this, _TIME, or_null=isinstance(node, exp.TryCast)))

    def _call(self, node: exp.Expr) -> None:
        """Gives numbers or times to a function or an operator that takes no text."""
        if not any(map(self._is_text, node.iter_expressions())) or self._type_of(node):
            return
        for type_ in (_LONG_NUMBER if isinstance(node, exp.Mod) else _NUMBER, _TIME):
            attempt = node.copy()
            for argument in list(filter(self._is_text, attempt.iter_expressions())):
                argument.replace(_read(argument, type_))
            if self._type_of(attempt):
                node.replace(attempt)
                return

    def _is_text(self, node: exp.Expr) -> bool:
        """Says whether it is text from the rows, which the user has not asked for with a cast."""
        if isinstance(node.unnest(), exp.Cast | exp.Query) or not node.find(exp.Column):
            return False
        return self._type_of(node) == "varchar"

    def _type_of(self, node: exp.Expr) -> str:
        """Names the type that DuckDB gives an expression, or nothing if it refuses it."""
        if node.is_string:
            return "varchar"
        try:
            [type_] = self.database.sql(f"SELECT ({_sql(node)}) FROM ({self.row})").types
        except (duckdb.Error, ValueError):
            return ""
        return type_.id


def _operands(node: exp.Expr) -> list[exp.Expr]:
    """Lists the values that a node compares with each other."""
    if isinstance(node, exp.Case):
        return [node.this, *(branch.this for branch in node.args["ifs"])]
    found: list[exp.Expr] = []
    for operand in node.iter_expressions():
        if isinstance(operand, exp.Any | exp.All):
            operand = operand.this.unnest()
        found += operand.expressions if isinstance(operand, exp.Array) else [operand]
    return found


def _by_value(comparison: exp.Expr, types: list[str]) -> exp.Expr:
    """Compares each row as the first of `types` that fits all its operands, or else as text."""
    case = exp.Case()
    operands = _operands(comparison)
    for type_ in types:
        is_read = [exp.not_(_read(x, type_, or_null=True).is_(exp.null())) for x in operands]
        fits: list[exp.Expr] = [
            exp.or_(read, _trimmed(operand).is_(exp.null()))
            for read, operand in zip(is_read, operands, strict=True)
        ]
        if type_ == _LONG_NUMBER:
            fits += (_matches(operand, _WHOLE_NUMBER) for operand in operands)
        elif type_ == _NUMBER and isinstance(comparison, _EQUALITIES):
            fits += (exp.not_(_matches(operand, _CODE)) for operand in operands)
        as_type = comparison.copy()
        for operand in _operands(as_type):
            operand.replace(_read(operand, type_, or_null=True))
        case = case.when(exp.and_(exp.or_(*is_read), *fits), as_type)
    return case.else_(comparison.copy())


def _matches(text: exp.Expr, pattern: str) -> exp.Expr:
    arguments = [exp.Coalesce(this=text.copy(), expressions=[exp.Literal.string("")])]
    return exp.Anonymous(
        this="regexp_matches", expressions=[*arguments, exp.Literal.string(pattern)]
    )


def _read(text: exp.Expr, type_: str, *, or_null: bool = False) -> exp.Expr:
    """Casts text. What is not of that type fails the pass, unless `or_null` is set."""
    if isinstance(text.unnest(), exp.Greatest | exp.Least | exp.Coalesce):
        # They must choose among the values: as text, '9' is greater than '10', and 'NA' not NULL.
        chosen = text.unnest().copy()
        for argument in list(chosen.iter_expressions()):
            argument.replace(_read(argument, type_, or_null=or_null))
        return chosen
    value = _trimmed(text)
    if type_ == _TIME:  # DuckDB takes no space before an offset
        arguments = [value, *map(exp.Literal.string, (f" {OFFSET}$", r"\1"))]
        value = exp.Anonymous(this="regexp_replace", expressions=arguments)
    cast = exp.TryCast if or_null else exp.Cast
    return cast(this=value, to=exp.DataType.build(type_, dialect="duckdb"))


def _trimmed(text: exp.Expr) -> exp.Expr:
    """Takes the spaces off text, and gives NULL for what stands for a missing number or time."""
    value = exp.Anonymous(this="trim", expressions=[text.copy(), exp.Literal.string(" \t\r\n")])
    return exp.Case().when(exp.not_(value.isin("", *sorted(NOT_AVAILABLE))), value)


def _sql(node: exp.Expr) -> str:
    return node.sql("duckdb", comments=False)
