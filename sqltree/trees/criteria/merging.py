"""Letting the values of a many-way split share branches."""

from collections.abc import Sequence


def merge_values(
    weights: Sequence[Sequence[float]], min_leaf: float, price: float
) -> list[list[int]]:
    """Group values, given each one's class weights, until every group is heavy enough and differs
    from its neighbours by more than `price`, in weighted Gini impurity.

    Only neighbours in an order by class shares merge, which keeps thousands of values quick.
    """
    totals = [sum(column) for column in zip(*weights, strict=True)]
    whole = sum(totals)

    def leaning(index: int) -> tuple[int, float]:
        weight = sum(weights[index])
        excess = [a / weight - t / whole for a, t in zip(weights[index], totals, strict=True)]
        most = max(excess)
        return excess.index(most), round(most if excess.index(most) else -most, 9)

    order = sorted(range(len(weights)), key=leaning)
    groups = [[index] for index in order]
    sums = [weights[index] for index in order]

    def cost(left: int) -> float:
        """Of merging two neighbours. Infinite if they need not merge."""
        a, b = sum(sums[left]), sum(sums[left + 1])
        distance = sum(
            (x / a - y / b) ** 2 for x, y in zip(sums[left], sums[left + 1], strict=True)
        )
        loss = round(a * b / (a + b) * distance, 9)
        return loss if loss < price or min(a, b) < min_leaf else float("inf")

    costs = [cost(left) for left in range(len(groups) - 1)]
    while costs and (least := min(costs)) < float("inf"):
        if len(groups) == 2 and min(map(sum, sums)) >= min_leaf:
            break  # whether the last two pay for themselves is for pruning to say
        left = costs.index(least)
        groups[left] += groups.pop(left + 1)
        sums[left] = [x + y for x, y in zip(sums[left], sums.pop(left + 1), strict=True)]
        del costs[left]
        for changed in range(max(left - 1, 0), min(left + 1, len(costs))):
            costs[changed] = cost(changed)
    return groups
