"""In the second stage, a classifier gives the chance that a user will like a candidate.

It learns from the candidates of validation windows, labelled as liked or not. Only `Trees` relies
on scikit-learn's internals.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import ThreadpoolController

from recsys.compute.hashing import uniform
from recsys.compute.kernel import vector_kernel
from recsys.compute.sparse import has_entries
from recsys.compute.threads import in_blocks, one_blas_thread
from recsys.models.ranker.candidates import CandidateGenerator
from recsys.models.ranker.features import Columns, Features
from recsys.splits.context import Context
from recsys.surfaces.requests import JudgedRequests

HELD_OUT_SHARE = 0.1
LONGEST_TRUTH = 25
LABELS = ["liked", "sample_weight", "emphasis", "held_out"]
"""A table of examples has a row for each candidate, with its features and these columns:

- `liked`: the candidate is in its request's truth
- `sample_weight`: how many candidates the row represents, since most misses are dropped
- `emphasis`: less for those who like much, since metrics count every user once
- `held_out`: the user is kept from training, to judge the classifier
"""


def examples_of(
    context: Context,
    blend: CandidateGenerator,
    features: Features,
    most: int,
    most_rows: int,
    seed: int,
) -> pd.DataFrame | None:
    """Take about `most_rows` hits at most, and as many misses, of up to `most` requests.

    With no hit, give None.
    """
    hashes, turns = context.past.user_hashes[context.users], _turns(context.users)
    draws = uniform(hashes + turns, np.arange(1, dtype=np.uint64), seed)[:, 0]
    held_out = uniform(hashes, np.arange(2, dtype=np.uint64), seed)[:, 1] <= HELD_OUT_SHARE
    chosen = np.sort(np.argsort(draws, kind="stable")[:most])
    batches = [chosen[numbers] for numbers in context.requests[chosen].batches()]
    asked = [context.requests[numbers] for numbers in batches]
    found = [_candidates(blend, batch) for batch in asked]
    counts = sum(len(one) for one in found), sum(one.liked.sum() for one in found)
    rates = most_rows / np.maximum(counts, most_rows)
    random, parts = np.random.default_rng(seed), []
    for numbers, batch, signals in zip(batches, asked, found, strict=True):
        if signals.empty:
            continue
        row, item, liked = (signals.pop(name).to_numpy() for name in ("row", "item", "liked"))
        rate, emphasis = rates[liked.astype(int)], signals.pop("emphasis").to_numpy()
        keep = random.random(len(row)) < rate
        if not keep.any():
            continue
        row, item, liked = row[keep], item[keep], liked[keep]
        labels = {
            "liked": liked,
            "sample_weight": 1 / rate[keep],
            "emphasis": emphasis[keep],
            "held_out": held_out[numbers[row]],
        }
        columns = features.for_requests(batch.known).of(batch.rows[row], item)
        table = signals[keep].reset_index(drop=True).assign(**columns)
        parts.append(table.astype(np.float32).assign(**labels))
    return pd.concat(parts, ignore_index=True) if any(part.liked.any() for part in parts) else None


def _turns(users: np.ndarray) -> np.ndarray:
    """Count its user's earlier requests for each one, so that requests are drawn, not users."""
    return (np.arange(len(users)) - np.searchsorted(users, users)).astype(np.uint64)


def _candidates(blend: CandidateGenerator, batch: JudgedRequests) -> pd.DataFrame:
    """Give each candidate's `row` in the batch, `item`, `liked`, `emphasis` and its signals."""
    own = blend if batch.known is blend.known else blend.for_requests(batch.known)

    def propose(start: int, stop: int) -> pd.DataFrame:
        block = own.allowed(batch, slice(start, stop))
        found = own.candidates(block.rows, block.candidates)
        return pd.DataFrame({"row": start + found.row, "item": found.item} | found.signals)

    found = pd.concat(in_blocks(propose, len(batch), blend.block), ignore_index=True)
    truth, row = batch.truth(), found.row.to_numpy()
    return found.assign(
        liked=has_entries(truth, row, found.item.to_numpy()),
        emphasis=np.diff(truth.indptr).clip(1, LONGEST_TRUTH)[row] ** -0.5,
    )


PENALTY = 20
"""The regression's penalty goes into the weights, as its option differs between versions."""
LEVELS = 12
"""Standardised features are rounded to this many steps a deviation, which makes binning cheap."""
ROWS_AT_ONCE = 512


class Classifier:
    """Gradient boosting is averaged with a logistic regression, whose output it also sees.

    Trees alone give many candidates the same score, and cannot follow a trend past the values that
    they have met. The regression does both, and the trees add what depends on the kind of user.
    """

    def __init__(
        self, examples: pd.DataFrame, options: dict[str, Any], tree_weight: float, seed: int
    ) -> None:
        """Learn from the examples that are not held out, and measure `diagnostics` on the rest.

        `options` are those of scikit-learn's boosting. `tree_weight` is the trees' weight in the
        average, against the regression's 1.
        """
        from sklearn.ensemble import HistGradientBoostingClassifier
        from sklearn.linear_model import LogisticRegression

        training = examples[~examples.held_out]
        table = training.drop(columns=LABELS)
        table = table.loc[:, table.max() > table.min()]
        self.names, self._tree_weight = list(table), tree_weight
        self._centre = table.mean().to_numpy()[:, None]
        self._spread = table.std().to_numpy()[:, None]
        # One thread: sums shared between several would round differently on each machine.
        openmp = ThreadpoolController().select(user_api="openmp")
        self._line = LogisticRegression(solver="newton-cholesky", tol=1e-5)
        boosting = HistGradientBoostingClassifier(
            **options,
            min_samples_leaf=100,
            l2_regularization=10,
            max_features=0.3,
            early_stopping=False,
            random_state=seed,
        )
        values = self.standardise({name: table[name].to_numpy() for name in table})
        liked, emphasis = training.liked, training.emphasis
        weights = (training.sample_weight * emphasis / emphasis.mean()).to_numpy()
        with one_blas_thread(), openmp.limit(limits=1):
            self._line.fit(np.nan_to_num(values.T).astype(np.float64), liked, weights / PENALTY)
            boosting.fit(_rounded(values, self._linear(values)).T, liked, weights)
        self._trees = Trees(boosting)
        self.diagnostics = _diagnose(self, examples[examples.held_out], seed)

    def standardise(self, columns: Columns) -> np.ndarray:
        """Give `names` × rows, in deviations from the mean. A missing feature is all gaps."""
        gaps = np.full(len(next(iter(columns.values()))), np.nan)
        values = np.stack([columns.get(name, gaps) for name in self.names], dtype=np.float32)
        values -= self._centre
        values /= self._spread
        return values.clip(-8, 8, out=values)

    def chance(self, values: np.ndarray) -> np.ndarray:
        """Give each row's chance of a like, from its standardised features."""
        linear = self._linear(values)
        boosted = self._trees.decide(_rounded(values, linear))
        return expit((linear + self._tree_weight * boosted) / (1 + self._tree_weight))

    def _linear(self, values: np.ndarray) -> np.ndarray:
        """Unlike a BLAS product, this rounds a row in the same way whatever the other rows."""
        total = np.full(values.shape[1], self._line.intercept_[0])
        _add_terms(values, self._line.coef_[0], total)
        return total


def _rounded(values: np.ndarray, linear: np.ndarray) -> np.ndarray:
    steps = np.vstack([values, linear], dtype=np.float32, casting="same_kind")
    steps *= LEVELS
    return np.rint(steps, out=steps)


@vector_kernel
def _add_terms(values: np.ndarray, weights: np.ndarray, total: np.ndarray) -> None:
    for feature in range(len(values)):
        own, weight = values[feature], weights[feature]
        for row in range(len(total)):
            total[row] += 0 if np.isnan(own[row]) else own[row] * weight


def _diagnose(classifier: Classifier, held_out: pd.DataFrame, seed: int) -> dict[str, Any]:
    """Measure the classifier on users whom it was not trained on.

    A feature's importance is the rise in log loss when its values are shuffled between rows.
    """
    from sklearn.metrics import roc_auc_score

    liked, weights = held_out.liked.to_numpy(), held_out.sample_weight.to_numpy()
    if liked.all() or not liked.any():
        return {}
    values = classifier.standardise(dict(held_out.items()))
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


class Trees:
    """Each split is put to a whole run of rows, which takes vector instructions and no branch."""

    def __init__(self, boosting: Any) -> None:
        """Read a fitted `HistGradientBoostingClassifier` of two classes."""
        trees = [tree.nodes for (tree,) in boosting._predictors]
        self._nodes, self._base = np.concatenate(trees), float(boosting._baseline_prediction[0, 0])
        self._starts = np.cumsum([0, *map(len, trees)])

    def decide(self, values: np.ndarray) -> np.ndarray:
        """Give its `decision_function` for features × rows."""
        totals, places = np.full(values.shape[1], self._base), np.empty(ROWS_AT_ONCE, np.int32)
        _add_leaves(self._nodes, self._starts, values, places, totals)
        return totals


@vector_kernel
def _add_leaves(
    nodes: np.ndarray,
    starts: np.ndarray,
    values: np.ndarray,
    places: np.ndarray,
    totals: np.ndarray,
) -> None:
    for first in range(0, len(totals), ROWS_AT_ONCE):
        rows = slice(first, first + ROWS_AT_ONCE)
        total = totals[rows]
        for number in range(len(starts) - 1):
            tree = nodes[starts[number] : starts[number + 1]]
            for row in range(len(places)):
                places[row] = 0
            for place in range(len(tree)):  # A node comes before its children.
                if not tree[place]["is_leaf"]:
                    _split(tree[place], place, values[tree[place]["feature_idx"]][rows], places)
            for row in range(len(total)):
                total[row] += tree[np.uint32(places[row])]["value"]


@vector_kernel
def _split(node: Any, place: int, values: np.ndarray, places: np.ndarray) -> None:
    """Move the rows that are at this node on to its children."""
    here, left, right = np.int32(place), np.int32(node["left"]), np.int32(node["right"])
    limit, gaps = node["num_threshold"], left if node["missing_go_to_left"] else right
    for row in range(len(values)):
        child = left if values[row] <= limit else right
        child = gaps if np.isnan(values[row]) else child
        places[row] = child if places[row] == here else places[row]
