"""The rounds of boosting, from the dealt rows to a frozen ensemble."""

from collections.abc import Sequence
from typing import NamedTuple

from sqltree.engines.base import Engine
from sqltree.engines.log import Log
from sqltree.ensembles.boosting.batch import Batch, Round
from sqltree.ensembles.boosting.dealing import Deal
from sqltree.ensembles.boosting.growth import Grower
from sqltree.ensembles.boosting.objective import Objective
from sqltree.ensembles.boosting.plan import Plan
from sqltree.ensembles.boosting.screening import Screen
from sqltree.ensembles.boosting.splits import SplitSearch
from sqltree.ensembles.boosting.stopping import Stopping
from sqltree.errors import require
from sqltree.model.columns import Column
from sqltree.model.ensemble import Ensemble
from sqltree.model.limits import MAX_NODES
from sqltree.model.tree import Cuts, Node, Tree
from sqltree.prepare.cuts import place_cuts
from sqltree.prepare.encoding import Encoding
from sqltree.trees.freezing import frozen_split
from sqltree.trees.nodes import GrowingNode

ROUNDS_PER_BATCH = 20
LOGGED_ROUNDS = 1
LAST_PROGRESS = 0.98
SPLIT_BYTES = 90  # of scoring SQL, about, beside the column's name and the values
VALUE_BYTES = 12


class Boosted(NamedTuple):
    ensemble: Ensemble
    rounds: int  # that were kept
    ending: str  # why no more were grown
    held_weight: float = 0
    first_root: GrowingNode | None = None


def boost(
    engine: Engine,
    encoding: Encoding,
    features: Sequence[Column],
    deal: Deal,
    objective: Objective,
    plan: Plan,
) -> Boosted:
    if objective.n_classes == 1:
        certain = Ensemble((_no_tree(deal, 1),), boosted=True, base=(1.0,))
        return Boosted(certain, 0, "the target has one class")
    log, start = engine.log, engine.log.progress
    batch = Batch(engine, deal, objective, {k for k, of in enumerate(features) if not of.missing})
    search = SplitSearch(encoding, plan, reweighted=objective.reweighted)
    grower = Grower(batch, search, plan)
    batch.load(0, [])
    first = progress = batch.measure()
    stopping = Stopping(plan.learning_rate)
    stopping.record(progress)
    screen = Screen(len(features), plan.screens)
    rounds: list[Round] = []
    trees: list[Tree] = []
    ending = "n_estimators allows no more" if features else "there is no column"
    sql_bytes = n_nodes = logged = skipped = 0
    for number in range(1, plan.rounds + 1) if features else ():
        log.stage = f"round {number:,} of {'up to ' * deal.holds_out}{plan.rounds:,}"
        grown = grower.grow(screen.features(number))
        if not grown.splits:  # what is left may lie in columns that matter only together
            grown = grower.grow(screen.every, even_weak=True)
        screen.record(grown.roots[0])
        tree = _freeze(engine, encoding, grown)
        sql_bytes += _sql_bytes(encoding, tree)
        n_nodes += len(tree.nodes)
        require(
            n_nodes <= MAX_NODES,
            f"The trees would outgrow the limit of {MAX_NODES:,} nodes. "
            "Lower n_estimators or max_depth.",
        )
        if sql_bytes > plan.most_sql_bytes and trees:
            ending = "more would make the scoring SQL too long"
            break
        if not grown.splits:
            ending = "no split gained more than chance would"
            break
        rounds.append(grown)
        trees.append(tree)
        if deal.n_batches > 1 and number % ROUNDS_PER_BATCH == 0 and number < plan.rounds:
            batch.load(number // ROUNDS_PER_BATCH, rounds)
        else:
            batch.add([grown])
        progress = batch.measure()
        stopping.record(progress)
        done = max(number / plan.rounds, sql_bytes / plan.most_sql_bytes)
        log.progress = start + (LAST_PROGRESS - start) * min(done, 1)
        if number <= LOGGED_ROUNDS:
            logged = len(log.queries)
        skipped += _forget(log, logged)
        if progress.held_weight and stopping.has_stalled:
            ending = "the held-out loss had stopped falling"
            break
    if logged and (skipped := skipped + _forget(log, logged)):
        remark = (
            f"Later rounds ran {skipped:,} more statements like those of round 1, with other "
            "splits and values. They are left out here."
        )
        log.annotate(logged - 1, after=[remark])
    kept = stopping.best_round if progress.held_weight else len(trees)
    ensemble = Ensemble(
        tuple(trees[:kept]) or (_no_tree(deal, len(objective.base)),),
        boosted=True,
        base=objective.base,
        link=objective.loss.link,
        held_loss=tuple(stopping.losses) if progress.held_weight else (),
    )
    first_root = rounds[0].roots[0] if rounds else None
    return Boosted(ensemble, kept, ending, first.held_weight, first_root)


def _no_tree(deal: Deal, n_scores: int) -> Tree:
    """A leaf that adds nothing, since an ensemble has at least one tree."""
    return Tree((Node(rows=deal.batch_weight, weight=deal.batch_weight, value=(0.0,) * n_scores),))


def _forget(log: Log, kept: int) -> int:
    """Take all but the first statements out of the log, which would else outweigh the model."""
    count = len(log.queries) - kept
    del log.queries[kept:]
    return count


def _freeze(engine: Engine, encoding: Encoding, grown: Round) -> Tree:
    """The model's own tree. Its rows are weights, since equal rows were merged."""
    numbers = {node: number for number, node in enumerate(grown.roots[0].descend())}
    rules = [node.rule for node in numbers if node.rule and node.rule.gaps]
    gaps = [(rule.feature, *rule.gaps[0]) for rule in rules]
    placed = place_cuts(engine, encoding, gaps, on_a_value=False)
    for rule, gap in zip(rules, gaps, strict=True):
        rule.cuts = (placed[gap][1],)
    nodes = (
        Node(
            rows=round(node.weight, 2),
            weight=float(f"{node.weight:.7g}"),
            value=grown.values[node],
            split=frozen_split(encoding, node.rule, 2) if node.rule else None,
            children=tuple(numbers[child] for child in node.children),
            gain=float(f"{node.gain:.6g}"),
        )
        for node in numbers
    )
    return Tree(tuple(nodes))


def _sql_bytes(encoding: Encoding, tree: Tree) -> int:
    """About what a tree adds to the scoring SQL of one score."""
    size = 0
    for split in filter(None, (node.split for node in tree.nodes)):
        values = split.cuts if isinstance(split, Cuts) else split.groups[1 - split.other]
        size += SPLIT_BYTES + 2 * len(encoding.profile.features[split.feature].name.encode())
        size += sum(len(value.encode()) + VALUE_BYTES for value in values)
    return size
