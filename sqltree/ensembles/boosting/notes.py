"""What a boosted fit tells the user about their data, and about its own choices."""

from sqltree.ensembles.boosting.dealing import FOLDS, Deal
from sqltree.ensembles.boosting.objective import Objective
from sqltree.ensembles.boosting.rounds import Boosted
from sqltree.prepare.profile import Profile
from sqltree.prepare.summary import leak_note


def boosting_notes(profile: Profile, objective: Objective, boosted: Boosted) -> list[str]:
    notes = _leak_notes(profile, objective, boosted)
    if not boosted.rounds:
        why = "no tree helped the held-out rows" if boosted.first_root else boosted.ending
        notes.append(f"The model is a constant: {why}.")
    return notes


def _leak_notes(profile: Profile, objective: Objective, boosted: Boosted) -> list[str]:
    """Judged by the splits at the top of the first tree that all use its root's column."""
    root, mean = boosted.first_root, objective.target.value
    if not (root and root.rule and root.sums[-1]) or objective.loss.leaf_quantile:
        return []
    removed, stack = 0.0, [root]
    while stack:
        node = stack.pop()
        if node.rule and node.rule.feature == root.rule.feature:
            removed += sum(
                child.weight * (own - parents) ** 2
                for child in node.children
                for own, parents in zip(mean(child.totals), mean(node.totals), strict=True)
            )
            stack += node.children
    return leak_note(profile, profile.features[root.rule.feature], removed / root.sums[-1])


def boosting_choices(profile: Profile, deal: Deal, boosted: Boosted) -> list[str]:
    grown = max(len(boosted.ensemble.held_loss) - 1, boosted.rounds)
    choices = [
        f"Boosting ended after {grown:,} round{'' if grown == 1 else 's'}: {boosted.ending}."
    ]
    if boosted.ensemble.held_loss:
        held = f"{boosted.held_weight:,.0f} rows held out of training"
        if deal.folds:
            held = (
                f"{deal.folds} of {FOLDS} folds of cross-validation. The model trained on all rows"
            )
        choices.append(f"It keeps {boosted.rounds:,}, chosen on {held}.")
    if deal.n_batches > 1 or min(deal.pool.rates) < 1:
        choices.append(
            f"Each tree trained on a batch of about {deal.batch_weight:,.0f} rows, drawn from "
            f"{sum(deal.pool.weights):,.0f} of the {profile.weight_used:,.0f}."
        )
    return choices
