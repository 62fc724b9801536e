"""The queries that send out-of-bag rows down finished trees, and score their votes.

The trees are tables here, so one statement moves every row of every tree down a level.
"""

from sqltree.model.reference import SCORE
from sqltree.prepare.layout import Rows
from sqltree.prepare.target import Numeric
from sqltree.sqlkit.build import Expr, column, named, own, product, ref, sql, union_all, with_steps
from sqltree.sqlkit.draws import stream, uniform
from sqltree.sqlkit.relations import subquery


def some_rows(rows: Rows, rate: Expr, greatest_rate: float, seed: int) -> Expr:
    """A sample, in which a row's `share` makes up for its rate."""
    return sql(
        "SELECT *, $greatest / $rate AS share FROM $rows WHERE $draw < $rate",
        greatest=greatest_rate,
        rate=rate,
        rows=rows.table,
        draw=uniform(ref("row_id"), stream(seed, "out of bag")),
    )


def weight_of(rows: Rows) -> Expr:
    return product(map(ref, rows.weight_names)) if rows.weight_names else own(1.0)


def step_down(rows: Rows, code: Expr, nodes: Expr, members: Expr) -> Expr:
    """Each row at its next node. A leaf's branches all lead to itself.

    `code` is what Layout.locate gave for the nodes. `members` lists the categories that do not
    take a node's `high` branch.
    """
    return sql(
        """
        SELECT COALESCE(members.child,
                CASE WHEN $code = 0 THEN f.on_missing WHEN $code <= f.cut THEN f.low ELSE f.high END
            ) AS node, r.row_id, $words
        FROM $rows AS r JOIN $nodes AS f ON f.node = r.node
        LEFT JOIN $members AS members ON members.node = r.node AND members.code = $code
        """,
        words=[column(word, "r") for word in rows.layout.words],
        code=code,
        rows=rows.table,
        nodes=nodes,
        members=members,
    )


def with_targets(rows: Rows, at_leaves: Expr) -> Expr:
    """The rows at their leaves, each with its target and weight again."""
    query = sql(
        "SELECT reached.node, $values FROM $at_leaves AS reached JOIN $rows AS r USING (row_id)",
        values=[ref(label) for label in (*rows.target.carried, *rows.weight_names)],
        at_leaves=at_leaves,
        rows=rows.table,
    )
    return subquery(query, "reached")


def add_votes(at_leaves: Expr, leaves: Expr, earlier: Expr | None) -> Expr:
    """For each row and class, the sum of the leaves' values, and how many leaves gave one."""
    new = sql(
        """SELECT row_id, leaves.class_code, leaves.amount, 1 AS n_trees
        FROM $rows AS r JOIN $leaves ON leaves.node = r.node""",
        rows=at_leaves,
        leaves=leaves,
    )
    old = [sql("SELECT * FROM $votes", votes=earlier)] if earlier else []
    query = sql(
        """SELECT row_id, class_code, SUM(amount) AS amount, CAST(SUM(n_trees) AS INT) AS n_trees
        FROM all_votes GROUP BY 1, 2"""
    )
    return with_steps(query, all_votes=union_all([new, *old]))


def predictions(rows: Rows, votes: Expr) -> Expr:
    """Each row's weight, and its prediction as the column SCORE."""
    if isinstance(rows.target, Numeric):
        score = sql("$centre + SUM(amount) / SUM(n_trees)", centre=rows.target.centre)
    elif rows.target.n_keys <= 2:
        second = "SUM(CASE WHEN class_code = $last THEN amount ELSE 0 END) / SUM(amount)"
        score = sql(second, last=rows.target.n_keys - 1)
    else:
        score = sql("MIN(CASE WHEN CAST(amount AS FLOAT) = most THEN class_code END)")
    return sql(
        """
        SELECT $score, MAX($weight) AS weight
        FROM (SELECT *, MAX(CAST(amount AS FLOAT)) OVER (PARTITION BY row_id) AS most FROM $votes)
            AS votes
        JOIN $rows AS r ON r.row_id = votes.row_id GROUP BY r.row_id
        """,
        score=named(sql("CAST($score AS DOUBLE)", score=score), SCORE.name),
        weight=weight_of(rows),
        votes=votes,
        rows=rows.table,
    )


def errors(rows: Rows, votes: Expr) -> Expr:
    """(rows, error, baseline). The score, accuracy or R², is 1 - error / baseline."""
    weight = weight_of(rows)
    if rows.target.task == "classification":
        # Rounded to single precision, sums that differ only by the order of their terms are tied.
        template = """
            WITH ranked AS (
                SELECT row_id, class_code, ROW_NUMBER() OVER (PARTITION BY row_id
                    ORDER BY CAST(amount AS FLOAT) DESC, class_code) AS place
                FROM $votes
            )
            SELECT COUNT(*) AS n_rows,
                SUM(CASE WHEN ranked.class_code <> target THEN $weight ELSE 0 END) AS wrong,
                SUM($weight) AS baseline
            FROM ranked JOIN $rows AS r ON r.row_id = ranked.row_id WHERE ranked.place = 1
        """
    else:
        template = """
            WITH predicted AS (
                SELECT target, $weight AS weight, votes.amount / votes.n_trees AS prediction
                FROM $votes AS votes JOIN $rows AS r ON r.row_id = votes.row_id
            ), overall AS (
                SELECT SUM(weight * target) / SUM(weight) AS mean FROM predicted
                HAVING MIN(target) < MAX(target)
            )
            SELECT COUNT(*) AS n_rows, SUM(weight * POWER(target - prediction, 2)) AS wrong,
                SUM(weight * POWER(target - mean, 2)) AS baseline
            FROM predicted CROSS JOIN overall
        """
    return sql(template, votes=votes, rows=rows.table, weight=weight)
