"""Random tables on which a flexible model can easily do worse than a constant."""

import numpy as np
import pandas as pd

TARGETS = ["normal", "heavy tails", "claims", "spreading", "even classes", "rare class"]


def hard_table(seed, target, n, signal):
    """`n` rows to train on, and 20,000 more."""
    rng, size = np.random.default_rng(seed), n + 20_000
    rows = pd.DataFrame(
        {
            "even": rng.random(size),
            "bell": np.where(rng.random(size) < 0.1, np.nan, rng.normal(size=size)),
            "skewed": rng.lognormal(0, 1.5, size),
            "spiky": rng.lognormal(0, 2, size) * (rng.random(size) < 0.3),
            "count": rng.poisson(2, size),
            "kind": rng.zipf(1.7, size).clip(max=25).astype(str),
        }
    )
    score = signal * (np.log(rows["skewed"]) / 1.5 + 2 * (rows["even"] - 0.5) * (rows["count"] > 1))
    noise = rng.normal(size=size)
    rows["y"] = {
        "normal": score + noise,
        "heavy tails": score + rng.standard_t(2.5, size),
        "claims": (score + rng.logistic(size=size) > 2) * np.exp(1.5 * noise),
        "spreading": score + noise * np.sqrt(rows["skewed"]),
        "even classes": score + rng.logistic(size=size) > 0,
        "rare class": score + rng.logistic(size=size) > 3.7,
    }[target]
    return rows[:n], rows[n:]


def loss_over_a_constants(model, train, unseen):
    """The ratio of log losses, or of mean squared errors."""
    y, mean = unseen["y"].to_numpy(), train["y"].mean()
    if y.dtype == bool:
        p = model.predict(unseen, proba=True)["p_true"].to_numpy()
        return np.log(np.where(y, p, 1 - p)).mean() / np.log(np.where(y, mean, 1 - mean)).mean()
    return ((y - model.predict(unseen)["prediction"].to_numpy()) ** 2).mean() / (
        (y - mean) ** 2
    ).mean()
