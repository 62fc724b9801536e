"""An exposure: the column, such as years insured, that a predicted rate is multiplied by."""

from sqltree.engines.base import Engine
from sqltree.errors import require
from sqltree.model.columns import NUMBERS, Column
from sqltree.sqlkit.build import sql
from sqltree.sqlkit.relations import Source
from sqltree.sqlkit.values import as_double, usable, value

UNEXPOSED = "no exposure, or 0"


def exposure_column(source: Source, name: str, target: Column, *, allowed: bool) -> Column:
    require(
        allowed,
        "exposure needs a model of rates: GradientBoosting with loss='poisson', 'gamma' or "
        "'tweedie', or CART or RandomForest with criterion='poisson'.",
    )
    found = source.column(name)
    require(found.kind in NUMBERS, f"The exposure {name!r} must be a number, not {found.type}.")
    require(found.name != target.name, f"{name!r} cannot be both the target and the exposure.")
    return found


def exposed_rows(engine: Engine, source: Source, exposure: Column) -> tuple[Source, int]:
    """The rows with an exposure above 0, and the number of the others."""
    exposed = usable(exposure, exposure)
    query = sql(
        """SELECT COUNT(*) AS n_rows, COUNT(CASE WHEN $exposed THEN 1 END) AS exposed,
        MIN($known) AS least, MAX(CASE WHEN $exposed THEN $x END) AS greatest FROM $rows""",
        exposed=exposed,
        known=value(exposure),
        x=as_double(exposure),
        rows=source.relation,
    )
    [(n_rows, n_exposed, least, greatest)] = engine.fetch(query, "Check the exposure")
    some = f"Some exposures in {exposure.name!r} are"
    require((least or 0) >= 0, f"{some} negative, such as {least}.")
    require((greatest or 0) <= 1e30, f"{some} infinite, or far too large.")
    require(n_exposed or not n_rows, f"No row has an exposure above 0 in {exposure.name!r}.")
    return (source.where(exposed) if n_exposed < n_rows else source), n_rows - n_exposed
