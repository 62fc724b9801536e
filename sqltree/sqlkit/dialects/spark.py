"""Where Spark's SQL differs from DuckDB's."""

from sqlglot import exp

from sqltree.model.columns import Kind, interval_seconds
from sqltree.sqlkit.build import Expr, binary, own, text
from sqltree.sqlkit.dialects import stand_ins
from sqltree.sqlkit.dialects.rewriting import Rules, call, cast_to, kind_of, types

# From "INTERVAL '-1 02:00:00' DAY TO SECOND" to DuckDB's "-1 day -02:00:00".
_INTERVAL_RESPELLING = (
    ("^INTERVAL .(-?)([0-9]+) ([0-9:.]+).*", "$1$2 days $1$3"),
    ("^-?0 days | -?00:00:00$", ""),
    ("^(-?1) days", "$1 day"),
)


def _string(value: str) -> str:
    # Spark replaces ${name} by a setting or an environment variable, even within quotes.
    return text(value).sql("spark").replace("${", "$\\{")


def _literal(node: exp.Literal) -> Expr:
    return exp.Var(this=_string(node.name)) if node.is_string and "${" in node.name else node


def _identifier(node: exp.Identifier) -> Expr:
    if "${" not in node.name:
        return node
    return exp.Var(this=f"IDENTIFIER({_string(node.sql('spark'))})")


def _interval(spelling: str) -> Expr:
    return exp.Var(this=f"INTERVAL '{interval_seconds(spelling):f}' SECOND")


def _cast(node: exp.Cast) -> Expr:
    value = node.this
    if node.to.is_type(exp.DType.ARRAY) and value.is_string:  # see build.long_list
        return call("FROM_JSON", value, node.to.sql("spark"))
    if node.to.is_type(exp.DType.INTERVAL):
        return _interval(value.name) if value.is_string else cast_to(value, "INTERVAL SECOND")
    if kind_of(node) is Kind.TIMESTAMPTZ:  # a plain cast gives the session's time, with no offset
        utc = binary(exp.Add, exp.Var(this="TIMESTAMP_NTZ '1970-01-01'"), _since_1970(value))
        return call("CONCAT", cast_to(utc, "STRING"), "+00")
    if kind_of(node) is Kind.INTERVAL:
        spelt = cast_to(cast_to(value, "INTERVAL DAY TO SECOND"), "STRING")
        for pattern, replacement in _INTERVAL_RESPELLING:
            spelt = call("REGEXP_REPLACE", spelt, pattern, replacement)
        return spelt
    return node


def _since_1970(moment: Expr) -> Expr:
    """Subtracting would count the session's clock changes."""
    micros = cast_to(call("UNIX_MICROS", moment), "DECIMAL(20, 0)")
    return cast_to(binary(exp.Mul, micros, exp.Var(this="0.000001")), "INTERVAL SECOND")


def _epoch(node: exp.TimeToUnix) -> Expr:
    value, kind = node.this, kind_of(node)
    if kind is Kind.TIMESTAMPTZ:
        return binary(exp.Div, call("UNIX_MICROS", value), 1e6)
    if kind is Kind.INTERVAL:
        value = cast_to(value, "INTERVAL SECOND")
    elif kind is not Kind.TIME:
        start = exp.Var(this="TIMESTAMP_NTZ '1970-01-01'")
        value = binary(exp.Sub, cast_to(value, "TIMESTAMP_NTZ"), start)
    return cast_to(cast_to(value, "DECIMAL(19, 6)"), "DOUBLE")


def _item(node: exp.Anonymous) -> Expr:
    """GET counts from 0, and compiles to far less code than ELEMENT_AT."""
    values, place = node.expressions
    shifted = isinstance(place, exp.Add) and place.expression == own(1)
    index = place.this if shifted else binary(exp.Sub, place, 1)
    return call("GET", values, cast_to(index, "INT"))


def _join(node: exp.Join) -> Expr:
    """Match a column with a table of texts by the column's own collation, as with literals.

    Spark refuses to choose between two columns' collations, but text cast from bytes has none.
    """
    listed, match = node.this, node.args.get("on")
    if isinstance(listed, exp.Values) and isinstance(match, exp.EQ):
        first_row = listed.expressions[0].expressions
        texts = [
            n for n, v in zip(listed.alias_column_names, first_row, strict=False) if _is_text(v)
        ]
        for side in match.this, match.expression:
            if side.name in texts:
                side.replace(cast_to(cast_to(side.copy(), "BINARY"), "STRING"))
    return node


def _is_text(value: Expr) -> bool:
    """Whether it is a text literal, even one that was rewritten or is in pieces."""
    return value.sql("spark").startswith("'")


def _window(node: exp.Window) -> Expr:
    """Spark would read `OVER so_far - n` as one name with a hyphen."""
    return exp.Paren(this=node) if node.alias and isinstance(node.parent, exp.Binary) else node


RULES: Rules = {
    exp.Window: _window,
    exp.Literal: _literal,
    exp.Identifier: _identifier,
    exp.Cast: _cast,
    exp.Join: _join,
    exp.CTE: stand_ins.plain_step,
    exp.TimeToUnix: _epoch,
    exp.DataType: types(
        UTINYINT="SMALLINT",
        USMALLINT="INT",
        UINT="BIGINT",
        UBIGINT="DECIMAL(20, 0)",
        INT128="DECIMAL(38, 0)",
        UINT128="DECIMAL(38, 0)",
        TIMESTAMPTZ="TIMESTAMP_LTZ",  # what TIMESTAMP means is a setting
        TIMESTAMP_S="TIMESTAMP_NTZ",
        TIMESTAMP_MS="TIMESTAMP_NTZ",
        TIMESTAMP_NS="TIMESTAMP_NTZ",
        TIME="TIME",
        TIME_NS="TIME",
    ),
    # Its own ISNAN(NULL) is false, and not NULL.
    exp.IsNan: lambda node: binary(exp.EQ, node.this, call("DOUBLE", "NaN")),
    exp.IsInf: lambda node: binary(exp.EQ, call("ABS", node.this), call("DOUBLE", "Infinity")),
    "HASH": lambda node: binary(exp.BitwiseAnd, call("XXHASH64", *node.expressions), 2**63 - 1),
    "LIST_EXTRACT": _item,
    "LIST_POSITION": lambda node: call("NULLIF", call("ARRAY_POSITION", *node.expressions), 0),
}
