"""The best two-way split of each node of a level, found in its histograms.

A feature's cells are put in some order, to make a *run*. Each cell of a run is a candidate, whose
first branch takes the run up to and including that cell.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sqltree.ensembles.boosting.dealing import FOLDS
from sqltree.ensembles.boosting.gain import Newton, derivatives
from sqltree.ensembles.boosting.histograms import Cells, Real, Whole, stacked
from sqltree.ensembles.boosting.plan import Plan
from sqltree.prepare.cuts import middle
from sqltree.prepare.encoding import Encoding
from sqltree.trees.nodes import NO_CUT, GrowingNode, Rule

MOST_LISTED = 32  # categories that one split picks out of many; scoring must spell them out
PROVEN_ALONE = 4  # the orders from this one on list only values that earlier splits picked
LEAST_GAIN = 1e-12  # of the noise in a node: any less is rounding


class Choice(NamedTuple):
    rule: Rule
    gain: float
    merit: float  # the gain past the penalty, in multiples of the noise
    sums: Whole  # of the first branch
    steps: tuple[Real, Real]


def merit(node: GrowingNode) -> float:
    return node.chosen.scores[0] if node.chosen else 0.0


class SplitSearch:
    def __init__(self, encoding: Encoding, plan: Plan, *, reweighted: bool) -> None:
        profile, tops = encoding.profile, encoding.rows.layout.top_codes
        features = range(len(profile.features))
        self._plan, self._tops, self._reweighted = plan, tops, reweighted
        self._ordered = np.array([index not in profile.categories for index in features])
        self._directions = np.array([plan.directions.get(index, 0) for index in features])
        pooled = {index for index, each in profile.categories.items() if each.pooled}
        self._pooled_code = np.array([tops[index] if index in pooled else -1 for index in features])
        self._logs = np.log([1, *range(1, max(tops, default=0) + 2)])
        self._log_factorials = np.cumsum(self._logs)
        self._first_codes = np.cumsum([0, *(top + 1 for top in tops)])
        # For each lane and code: whether a split has already picked the value out of many.
        self._proven = np.zeros((1 + FOLDS, self._first_codes[-1]), dtype=bool)

    def best(
        self,
        cells: Sequence[Cells],
        totals: Whole,
        lanes: Whole,
        newton: Newton,
        *,
        even_weak: bool,
    ) -> list[Choice | None]:
        """Each node's split. The values that one picks out of many count as proven from then."""
        nodes, features, codes, sums = stacked(cells)
        group, _ = _runs(nodes * len(self._ordered) + features)  # a node's cells of one feature
        sizes = np.bincount(group)[group]
        ordered = self._ordered[features]
        has_missing = np.bincount(group, codes == 0)[group] > 0
        # Unnamed rare values must go with the values that a split does not list.
        listable = np.flatnonzero(~ordered & (codes != self._pooled_code[features]))
        noise = newton.noise(totals)
        excess, hessian = _excess(sums, nodes, totals, newton)
        # How many heavy rows a cell has is chance too. That counts until the node's step is taken.
        gradients, hessians = derivatives(totals, newton.units, newton.n_scores)
        pending = np.abs(gradients / hessians).max(axis=1) * self._reweighted
        inflation = np.square(1 + pending)[nodes]
        # If a column says nothing, its cells' squared gradients add up to the rows' own.
        spread = np.bincount(group, (excess * excess).sum(axis=1))[group]
        by_chance = newton.squares(totals)[nodes] * (1 - 1 / (sizes + 1e-9))
        by_chance *= inflation
        doubt = by_chance / np.maximum(spread, by_chance)  # the share of it that chance explains
        # Smoothing keeps a rare category from sorting first by chance.
        smoothed = hessian[listable] + newton.smoothing[nodes[listable]]
        # Where only a few of many can be listed, those that gain most go first.
        smoothed = np.where(sizes[listable, None] > 2 * MOST_LISTED, np.sqrt(smoothed), smoothed)
        keys = _sort_keys(excess[listable], smoothed, group[listable])
        rising = listable[np.lexsort((keys, group[listable]))]
        values = self._first_codes[features] + codes
        proven = self._proven[lanes[nodes], values]
        known = rising[proven[rising]]
        orders = [
            np.flatnonzero(ordered),  # the missing values go first
            np.flatnonzero(ordered & has_missing & (codes > 0)),  # or last
            *(
                each[_runs(group[each])[1] < MOST_LISTED]
                for each in (rising, rising[::-1], known, known[::-1])
            ),
        ]
        at = np.concatenate(orders)
        kinds = np.repeat(np.arange(len(orders)), [len(each) for each in orders])
        _, places = _runs(group[at] * len(orders) + kinds)
        running = np.cumsum(sums.take(at, axis=0), axis=0)
        starts = np.arange(len(at)) - places
        before = np.vstack([np.zeros_like(running[:1]), running]).take(starts, axis=0)
        first = running - before  # right even if the running sums have wrapped around
        node, is_cut = nodes[at], ordered[at]
        second = totals.take(node, axis=0) - first

        own = newton.at(node)
        first_step, first_gain = own.step_and_gain(first)
        second_step, second_gain = own.step_and_gain(second)
        gain = first_gain + second_gain - newton.step_and_gain(totals)[1][node]
        # The more splits there were to choose from, the more the best gains by chance.
        # A value pays for being picked once, or later rounds could never finish its step.
        is_new = ~proven[at]
        new_so_far = np.cumsum(is_new)
        k = np.maximum(new_so_far - new_so_far[starts] + is_new[starts], 1)
        n, factorial = sizes[at], self._log_factorials
        choices = np.where(
            is_cut, self._logs[n - 1], factorial[n] - factorial[k] - factorial[n - k]
        )
        charge = self._plan.split_penalty * 2 * choices * (doubt * inflation)[at]
        signal = gain / noise[node]
        # Most candidates fail even before the skew is counted, and are spared the rest.
        live = np.flatnonzero(even_weak | (signal >= charge))
        weights = first[live, 0], second[live, 0]
        is_lighter = weights[0] < weights[1]
        skew = _skew(
            own.at(live),
            np.where(is_lighter[:, None], first[live], second[live]),
            np.where(is_lighter, first_gain[live], second_gain[live]),
            noise[node[live]],
        )
        merit = signal[live] - charge[live] * skew
        # Proven values alone are a last resort, or they would crowd out those still to be found.
        merit = np.where(kinds[live] < PROVEN_ALONE, merit, np.minimum(merit, 0))
        least = max(self._plan.min_leaf * (1 - 1e-9) / newton.units[0], 1)
        allowed = (np.minimum(*weights) >= least) & ~(is_cut[live] & (codes[at[live]] == 0))
        rise = second_step[live, 0] - first_step[live, 0]
        allowed &= self._directions[features[at[live]]] * rise >= 0
        allowed &= signal[live] > LEAST_GAIN * totals[node[live], 0] * newton.units[0]
        allowed &= even_weak | (merit >= 0)
        winners = _best_of_each(node[live], np.where(allowed, merit, -np.inf), len(cells))

        found: list[Choice | None] = [None] * len(cells)
        for index, its_merit in zip(live[winners], merit[winners].tolist(), strict=True):
            cell, heavier = at[index], int(second[index, 0] > first[index, 0])
            low = np.searchsorted(group, group[cell])
            present = codes[low : low + sizes[cell]].tolist()
            feature = int(features[cell])
            if is_cut[index]:
                rule = self._cut(feature, present, int(codes[cell]), int(kinds[index]), heavier)
            else:
                taken = at[starts[index] : index + 1]
                rule = self._grouping(feature, present, codes[taken].tolist(), heavier)
                if len(present) > 2 * MOST_LISTED and its_merit >= 0:
                    self._proven[lanes[node[index]], values[taken]] = True
            steps = first_step[index], second_step[index]
            scores = float(gain[index]), its_merit
            found[node[index]] = Choice(rule, *scores, first[index], steps)
        return found

    def _cut(self, feature: int, present: list[int], last: int, missing: int, heavier: int) -> Rule:
        branch_of = {1: 0} | ({0: missing} if present[0] == 0 else {})
        if last == present[-1]:  # the known values against the missing
            return Rule(feature, True, self._tops[feature], branch_of, heavier)
        gap = last, present[present.index(last) + 1]
        return Rule(feature, True, middle(gap), branch_of | {2: 1}, heavier, gaps=(gap,))

    def _grouping(self, feature: int, present: list[int], listed: list[int], heavier: int) -> Rule:
        """Values that the node lacks take the heavier branch, if the other is short to list."""
        branch_of = dict.fromkeys(listed, 0)
        if len(present) <= MOST_LISTED and present[-1] != self._pooled_code[feature]:
            return Rule(feature, False, NO_CUT, dict.fromkeys(present, 1) | branch_of, heavier)
        seen = [code for code in (0, int(self._pooled_code[feature])) if code in present]
        return Rule(feature, False, NO_CUT, dict.fromkeys(seen, 1) | branch_of, default=1)


def _skew(newton: Newton, lighter: Whole, its_gain: Real, noise: Real) -> Real:
    """How many times more than usual chance gains, where the lighter branch has large gradients.

    For a rare class, the square root turns the gain into about the deviance, whose tail is a normal
    one. A bound on the step takes its share of what chance gains too.
    """
    skew = np.sqrt(np.maximum(newton.noise(lighter) / noise, 1))
    kept = its_gain / np.maximum(newton.unbounded_gain(lighter), 1e-300)
    bounded: Real = np.clip(kept * skew, 1, skew)
    return bounded


def _runs(labels: Whole) -> tuple[Whole, Whole]:
    """Each item's run of equal labels, and its place in that run, both from 0."""
    begins = np.ones(len(labels), dtype=bool)
    begins[1:] = labels[1:] != labels[:-1]
    run = np.cumsum(begins) - 1
    return run, np.arange(len(labels)) - np.flatnonzero(begins)[run]


def _excess(sums: Whole, nodes: Whole, totals: Whole, newton: Newton) -> tuple[Real, Real]:
    """Each cell's gradients, less its share of its node's, and its hessians."""
    gradient, hessian = derivatives(sums, newton.units, newton.n_scores)
    all_gradient, all_hessian = derivatives(totals, newton.units, newton.n_scores)
    return gradient - hessian * (all_gradient / all_hessian).take(nodes, axis=0), hessian


def _sort_keys(excess: Real, hessian: Real, group: Whole) -> Real:
    """How far each category's step is from its node's, in the score where they differ most."""
    keys: Real = excess / hessian
    if keys.shape[1] == 1 or not len(keys):
        return keys[:, 0]
    run, places = _runs(group)
    score = np.add.reduceat(keys * excess, np.flatnonzero(places == 0)).argmax(axis=1)
    chosen: Real = keys[np.arange(len(keys)), score[run]]
    return chosen


def _best_of_each(nodes: Whole, merit: Real, n_nodes: int) -> NDArray[np.intp]:
    """The index of each node's best candidate, if it has any. The first wins a tie."""
    best = np.full(n_nodes, -np.inf)
    np.maximum.at(best, nodes, merit)
    winners = np.flatnonzero((merit == best[nodes]) & (merit > -np.inf))
    return winners[np.unique(nodes[winners], return_index=True)[1]]
