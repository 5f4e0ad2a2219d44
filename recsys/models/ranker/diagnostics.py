"""How well the classifier tells hits from misses, among users whom it was not trained on."""

from typing import Any

import numpy as np

from recsys.models.ranker.classifier import Classifier
from recsys.models.ranker.examples import Examples


def diagnose(classifier: Classifier, held_out: Examples, seed: int) -> dict[str, Any]:
    """A feature's importance is the rise in log loss when its values are shuffled between rows."""
    from sklearn.metrics import roc_auc_score

    liked, weights = held_out.labels.liked.to_numpy(), held_out.labels.stands_for.to_numpy()
    if liked.all() or not liked.any():
        return {}
    values = classifier.standardise(dict(held_out.features.items()))
    order = np.random.default_rng(seed).permutation(len(liked))

    def log_loss(chance: np.ndarray) -> float:
        return float(-np.average(np.log(np.where(liked, chance, 1 - chance)), weights=weights))

    def shuffled(feature: int) -> np.ndarray:
        changed = values.copy()
        changed[feature] = values[feature, order]
        return classifier.chance(changed)

    chance = classifier.chance(values)
    loss = log_loss(chance)
    rises = {name: log_loss(shuffled(at)) - loss for at, name in enumerate(classifier.names)}
    return {
        "roc_auc": float(roc_auc_score(liked, chance, sample_weight=weights)),
        "log_loss": loss,
        "importances": dict(sorted(rises.items(), key=lambda entry: -entry[1])),
    }
