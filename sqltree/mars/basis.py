"""The terms so far, and the least-squares fit on them."""

from collections.abc import Sequence

import numpy as np

from sqltree.mars.design import Array, Design
from sqltree.mars.sums import TARGET, Factors, term

# A term with less than this share of its square outside the others' span depends on them.
DEPENDENT = 1e-10
# A squared error below this share of the target's is rounding.
EXACT_FIT = 1e-12


class Basis:
    """A QR factorisation of the weighted terms, of which Q stays in the database.

    Q's columns, the *directions*, are orthonormal sums of the terms.
    """

    def __init__(self, design: Design) -> None:
        self.design = design
        self.terms: list[Factors] = [()]
        self.freedom = [0.0]  # what each term's search used, beyond the usual
        products = [(), (TARGET,), (TARGET, TARGET)]
        weight, total, squares = design.totals(self.terms, products, "Total the target")
        self.weight = float(weight)
        self.r: Array = np.sqrt([[weight]])
        self.directions: Array = 1 / self.r  # a column of the terms' coefficients for each
        self.target: Array = total / self.r[0]  # its projection on each direction
        self.null_error = max(float(squares - self.target[0] ** 2), 0.0)

    def __len__(self) -> int:
        return len(self.terms)

    @property
    def error(self) -> float:
        """The residual sum of squares."""
        explained = float(self.target[1:] @ self.target[1:])
        return max(self.null_error - explained, self.null_error * EXACT_FIT)

    def add(self, new: Sequence[Factors], freedom: float, purpose: str) -> None:
        """Add those of the new terms that do not depend on the others."""
        old, size = len(self), len(self) + len(new)
        others = [*map(term, range(size)), (TARGET,)]
        products = [term(k) + other for k in range(old, size) for other in others]
        sums = self.design.totals([*self.terms, *new], products, purpose).reshape(len(new), -1)
        kept = list(range(old))
        for index, (factors, row) in enumerate(zip(new, sums, strict=True), old):
            inside = row[kept] @ self.directions
            outside = row[index] - inside @ inside
            if outside <= DEPENDENT * row[index]:
                continue
            length = np.sqrt(outside)
            self.r = _with_column(self.r, np.append(inside, length))
            direction = np.append(-self.directions @ inside, 1) / length
            self.directions = _with_column(self.directions, direction)
            self.target = np.append(self.target, (row[-1] - inside @ self.target) / length)
            self.terms.append(factors)
            self.freedom.append(freedom)
            kept.append(index)

    def solve(self, kept: Sequence[int]) -> tuple[Array, float, Array]:
        """For some of the terms: their coefficients, the squared error, and their own R."""
        q, r = np.linalg.qr(self.r[:, kept])
        inside = self.target @ q
        lost = self.target - q @ inside
        return np.linalg.solve(r, inside), self.error + float(lost @ lost), r

    def price_of_freedom(self, error: float) -> float:
        """The fall in squared error that pays for one degree of freedom, in GCV's first order."""
        return 2 * error / self.weight

    def gcv(self, kept: Sequence[int], error: float, penalty: float) -> float:
        """Generalised cross-validation: an estimate of the mean squared error on new rows."""
        used = len(kept) + penalty * (len(kept) - 1) / 2 + sum(self.freedom[k] for k in kept)
        return error / self.weight / (1 - used / self.weight) ** 2 if used < self.weight else np.inf


def _with_column(triangle: Array, column: Array) -> Array:
    grown = np.pad(triangle, (0, 1))
    grown[:, -1] = column
    return grown
