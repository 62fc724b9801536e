"""The backward pass: drop terms one by one, and keep the set with the least GCV."""

import numpy as np

from sqltree.mars.basis import Basis
from sqltree.mars.candidates import first_best


def backward(basis: Basis, penalty: float) -> list[int]:
    """The terms to keep. The intercept is always the first."""
    kept = list(range(len(basis)))
    sets, scores = [], []
    while True:
        coefficients, error, r = basis.solve(kept)
        sets.append(list(kept))
        scores.append(basis.gcv(kept, error, penalty))
        if len(kept) == 1:
            break
        rises = coefficients**2 / (np.linalg.inv(r) ** 2).sum(axis=1)
        refunds = basis.price_of_freedom(error) * np.array([basis.freedom[k] for k in kept])
        # Of terms that matter equally, the latest goes.
        del kept[-1 - first_best((refunds - rises - error)[:0:-1])]
    return sets[-1 - first_best(-np.array(scores[::-1]))] if np.isfinite(scores[-1]) else kept
