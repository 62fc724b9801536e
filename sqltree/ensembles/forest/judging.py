"""What the rows out of bag say of a forest's shrinkage, and of its splits."""

from collections.abc import Mapping, Sequence

import numpy as np

from sqltree.engines.base import Engine
from sqltree.ensembles.forest.votes import weight_of
from sqltree.prepare.layout import Rows
from sqltree.prepare.target import Target, Totals, add_up
from sqltree.sqlkit.build import Expr, named, sql, with_steps
from sqltree.trees.nodes import GrowingNode
from sqltree.trees.sizing.shrinkage import Estimates

# The last leaves next to nothing of any split, as pure noise deserves.
SHRINKAGES = np.array([0.25, 1, 4, 16, 64, 256, 1024, 4096, 1e6])
NOISY_ROWS = 10  # the gain of a branch so small is mostly noise, and counts for half
LEAD = 7  # in log-likelihood, to beat that last one: nearly four standard errors
STANDARD_ERRORS = 2  # a number's lead must also pass this many, as the rows' own leads vary


def best_shrinkage(
    engine: Engine,
    rows: Rows,
    at_leaves: Expr,
    roots: Sequence[GrowingNode],
    numbers: Mapping[GrowingNode, int],
    reached: Mapping[GrowingNode, Totals],
    n_trees: int,
    variance: float,
) -> float:
    """The one of least log loss or squared error, for a forest of `n_trees` like these.

    `at_leaves` has each row at its leaf in the trees that left it out, and `reached` their totals.
    """
    has_classes = rows.target.task == "classification"
    walk = Estimates(rows.target, roots, SHRINKAGES)
    keys, estimates = [], []
    while True:
        # A log loss needs only the estimate for a row's own class.
        wanted = [
            (place, k)
            for place, node in enumerate(walk.level)
            if not node.children and reached[node].rows
            for k, weight in enumerate(reached[node].sums)
            if weight or not has_classes
        ]
        keys += [(numbers[walk.level[place]], k) for place, k in wanted]
        estimates.append(walk.values[:, [p for p, _ in wanted], [k for _, k in wanted]])
        if not walk.descend():
            break
    if not keys:
        return float(SHRINKAGES[0])
    labels = [f"estimate_{index}" for index in range(len(SHRINKAGES))]
    node, class_code = zip(*keys, strict=True)
    columns = dict(zip(labels, np.concatenate(estimates, axis=1).tolist(), strict=True))
    leaves = engine.constants("leaves", node=node, class_code=class_code, **columns)
    unit = 1.0 if has_classes else variance or 1.0
    query = _totals(_losses(rows, at_leaves, leaves, labels, n_trees), labels, unit)
    [(weight, *found)] = engine.fetch(query, "Out of bag: try each shrinkage")
    losses, variances = np.array(found, dtype=float).reshape(2, -1)
    if has_classes:
        losses[-1] -= LEAD
    else:
        # Two outliers that happen to be neighbours predict each other.
        losses[losses[-1] - losses < STANDARD_ERRORS * np.sqrt(variances)] = np.inf
        losses[-1] *= 1 - 2 * LEAD / max(weight, 2 * LEAD)
    tied = losses <= losses.min() + 1e-7 * abs(losses.min())
    return float(SHRINKAGES[tied.argmax()])


def _losses(rows: Rows, at_leaves: Expr, leaves: Expr, labels: Sequence[str], n_trees: int) -> Expr:
    """Each row's loss under each shrinkage.

    A forest has many more votes for each row than these few trees give it. So the scatter of
    the votes, which more of them would average away, is taken off.
    """
    has_classes = rows.target.task == "classification"
    scatter = "COALESCE(VAR_SAMP({0}) * (1e0 / COUNT(*) - 1 / $n), 0) AS scatter_{0}"
    same_leaf = "leaves.node = reached.node"
    voted = sql(
        """SELECT row_id, MAX(target) AS target, MAX($weight) AS weight, COUNT(*) AS votes,
            $means, $scatters
        FROM $at_leaves AS reached JOIN $rows AS r USING (row_id) JOIN $leaves ON $match
        GROUP BY row_id""",
        weight=weight_of(rows),
        means=[sql(f"AVG({x}) AS {x}") for x in labels],
        scatters=[sql(scatter.format(x), n=float(n_trees)) for x in labels],
        at_leaves=at_leaves,
        rows=rows.table,
        leaves=leaves,
        match=sql(f"{same_leaf} AND class_code = target" if has_classes else same_leaf),
    )
    loss = (
        "GREATEST(-LN(GREATEST({0}, 1e-12)) - scatter_{0} / (2 * {0} * {0} + 1e-24), 0)"
        if has_classes
        else "(target - {0}) * (target - {0}) - scatter_{0}"
    )
    each = sql(
        "SELECT weight, $losses FROM voted", losses=[named(sql(loss.format(x)), x) for x in labels]
    )
    return with_steps(each, voted=voted)


def _totals(losses: Expr, labels: Sequence[str], unit: float) -> Expr:
    """The weight, each label's loss, and the variance of each one's lead over the last.

    Losses are in this unit, or their squares could overflow.
    """
    lead = "SUM(weight * POWER(({0} - {1}) / $unit, 2)) AS variance_{0}"
    query = sql(
        "SELECT SUM(weight) AS weight, $losses, $variances FROM losses",
        losses=[sql(f"GREATEST(SUM(weight * {x}), 0) / $unit AS {x}", unit=unit) for x in labels],
        variances=[sql(lead.format(x, labels[-1]), unit=unit) for x in labels],
    )
    return with_steps(query, losses=losses)


def totals_reached(
    target: Target, roots: Sequence[GrowingNode], at_leaves: Mapping[GrowingNode, Totals]
) -> dict[GrowingNode, Totals]:
    """From the leaves' totals to every node's."""
    reached, nothing = dict(at_leaves), target.nothing()
    for node in (node for root in roots for node in root.ascend()):
        if node.children:
            reached[node] = add_up(reached[child] for child in node.children)
        else:
            reached.setdefault(node, nothing)
    return reached


def measure_gains(roots: Sequence[GrowingNode], reached: Mapping[GrowingNode, Totals]) -> None:
    """Make each split's gain the part of it that the rows out of bag bear out: its change to the
    estimates, times the change in those rows' means. For noise that is 0 on average, where on the
    rows that chose the split, noise would gain the most."""

    def borne_out(child: GrowingNode, parent: Totals) -> float:
        _, weight, sums = reached[child]
        share = weight / parent.weight if weight else 0.0
        terms = zip(child.estimate or child.totals.means(), sums, parent.sums, strict=True)
        return sum(estimate * (own - share * whole) for estimate, own, whole in terms)

    for node in (node for root in roots for node in root.descend()):
        if node.chosen and node.children:
            gain = sum(borne_out(child, reached[node]) for child in node.children)
            least = min(child.weight for child in node.children)
            node.chosen = node.chosen._replace(gain=gain * least / (least + NOISY_ROWS))
