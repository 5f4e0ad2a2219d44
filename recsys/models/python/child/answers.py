"""This module reads each form of answer that a user's class may give as a matrix of scores."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from recsys.errors import ModelError
from recsys.ids import rows_of
from recsys.models.python.child.data import REQUEST
from recsys.models.python.child.user_code import shortened

_LISTS = (list, tuple, np.ndarray, pd.Series, pd.Index, pd.api.extensions.ExtensionArray)
MOST_UNKNOWN = 25


class Answers:
    """This reader turns answers into users × items scores, with -inf for what is left out.

    If the requests have candidates, the columns are their places, and no other item is scored.
    """

    def __init__(self, item_ids: pd.Index) -> None:
        self._items = pd.Index(item_ids)
        self._matched = False
        self.known_new: set[str] = set()
        """The items outside the training data that the latest requests know."""
        self.candidates: Any = None
        """The latest requests are limited to these item numbers, requests × places, or None."""
        self.notes: dict[str, str] = {}
        """What the run should say, once for each topic."""
        self._unknown: tuple[list[int], list[str]] = [], []

    def take_unknown(self) -> tuple[list[int], list[str]]:
        """Return the rows and the ids of each user's best ignored items in the last answer."""
        unknown, self._unknown = self._unknown, ([], [])
        return unknown

    def with_candidates(self, answer: Any, given: pd.DataFrame, scoring: bool) -> Any:
        """Prepare the answer of a class that has read its candidates, the frame `given`.

        It may have a score for each row of that frame. A frame that it made from that one may
        still have the other model's `rank`, which must not pass for its own order.
        """
        if isinstance(answer, pd.DataFrame):
            if not {REQUEST, "item_id", "rank"} <= set(answer.columns):
                return answer
            rows = _request_rows(answer[REQUEST], pd.RangeIndex(len(self.candidates)))
            theirs = self._places(rows, rows_of(answer["item_id"], self._items)) + 1
            kept = (answer["rank"] == theirs).all() and not (scoring and answer.shape[1] == 3)
            return answer.drop(columns="rank") if kept else answer
        if not scoring or isinstance(answer, Mapping) or issparse(answer):
            return answer
        if isinstance(answer, pd.Series):
            if not answer.index.sort_values().equals(given.index.sort_values()):
                return answer
            answer = answer.loc[given.index]
        if np.shape(answer) != (len(given),):
            return answer
        return given[[REQUEST, "item_id"]].assign(score=_numbers(answer))

    def from_scores(self, answer: Any, users: pd.Index) -> np.ndarray:
        """Read an answer of `score`. A result of one row stands for every user."""
        answer = _requests_as_users(answer, users)
        if isinstance(answer, Mapping):
            by_user = any(isinstance(one, (Mapping, *_LISTS)) for one in answer.values())
            answer = _table_of(answer) if by_user else pd.Series(answer)
        if isinstance(answer, pd.Series) and answer.index.nlevels == 2:
            answer = answer.rename_axis(["user_id", "item_id"]).reset_index(name="score")
        if isinstance(answer, pd.Series):
            return self._from_wide(answer.to_frame().T.set_axis(users[:1]), users[:1])
        if isinstance(answer, pd.DataFrame) and "item_id" in answer:
            return self._from_long(_scored(answer), users)
        if isinstance(answer, pd.DataFrame):
            owner = users.name or "user_id"  # Polars and Arrow have no index to hold it.
            return self._from_wide(answer.set_index(owner) if owner in answer else answer, users)
        scores, width = _numbers(answer.toarray() if issparse(answer) else answer), len(self._items)
        if scores.shape not in ((len(users), width), (1, width), (width,)):
            raise ModelError(
                f"`score` gave an array of shape {scores.shape}. It must be {(len(users), width)}: "
                f"a row for each of the {_noun(users)} asked for, and a column for each of "
                "data.item_ids."
            )
        return self._of_candidates(np.atleast_2d(scores))

    def from_lists(self, answer: Any, users: pd.Index) -> np.ndarray:
        """Read an answer of `recommend` as scores that give the order of each list."""
        if isinstance(answer, pd.DataFrame):
            return self._from_long(_requests_as_users(answer, users), users)
        answer = list(answer) if isinstance(answer, Iterator) else answer
        if isinstance(answer, (Mapping, pd.Series)):
            owners, lists = list(answer.keys()), [one for _, one in answer.items()]
        elif isinstance(answer, _LISTS) and len(answer) == len(users):
            owners, lists = list(users), list(answer)
        else:
            raise ModelError(
                f"`recommend` gave {_describe(answer)}. It must give a list of item ids for each "
                f"of the {len(users)} {_noun(users)}: in a list, a dict, or a frame of "
                f"{users.name or 'user_id'} and item_id."
            )
        lists = [_ids_of(one) for one in lists]
        user = np.repeat(np.array(owners, object), [len(one) for one in lists])
        item = np.concatenate([np.empty(0, object), *lists])
        return self._from_long(pd.DataFrame({"user_id": user, "item_id": item}), users)

    def _from_long(self, frame: pd.DataFrame, users: pd.Index) -> np.ndarray:
        """Read a row for each pair, ordered by `score`, by `rank` or as it stands."""
        if not {"user_id", "item_id"} <= set(frame.columns):
            found = ", ".join(map(str, frame.columns[:8]))
            raise ModelError(f"its frame needs the columns user_id and item_id, and has: {found}.")
        rows, columns = self._rows(frame["user_id"], users), self._columns(frame["item_id"])
        if "score" in frame:
            values = _numbers(frame["score"])
        else:  # An export shows these scores, so they must not depend on the rest of the block.
            ranked = "rank" in frame
            values = -_numbers(frame["rank"] if ranked else frame.groupby(rows).cumcount() + 1)
        width, places = len(self._items), columns
        if self.candidates is not None:
            width, places = self.candidates.shape[1], self._places(rows, columns)
        scores = np.full((len(users), width), -np.inf, values.dtype)
        usable = (rows >= 0) & (places >= 0)
        np.maximum.at(scores, (rows[usable], places[usable]), values[usable])
        if (unknown := (rows >= 0) & (columns < 0)).any():
            self._keep_unknown(rows[unknown], pd.Index(frame["item_id"])[unknown], values[unknown])
        return scores

    def _from_wide(self, frame: pd.DataFrame, users: pd.Index) -> np.ndarray:
        rows = self._rows(_labels(frame.index, users), users)
        columns = self._columns(_labels(frame.columns, self._items))
        if frame.index.has_duplicates or frame.columns.has_duplicates:
            raise ModelError("its table of scores has a user or an item twice.")
        rows, values = rows[rows >= 0], _numbers(frame[rows >= 0])
        scores = np.full((len(users), len(self._items)), -np.inf, values.dtype)
        scores[np.ix_(rows, columns[columns >= 0])] = values[:, columns >= 0]
        if len(unknown := np.flatnonzero(columns < 0)):
            count = min(MOST_UNKNOWN, len(unknown))
            best = unknown[np.argpartition(-values[:, unknown], count - 1)[:, :count]]
            theirs = np.take_along_axis(values, best, axis=1).ravel()
            self._keep_unknown(rows.repeat(count), frame.columns[best.ravel()], theirs)
        return self._of_candidates(scores)

    def _of_candidates(self, scores: np.ndarray) -> np.ndarray:
        return scores if self.candidates is None else np.take_along_axis(scores, self.candidates, 1)

    def _places(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Give each item's place among the candidates of its row, or -1."""
        row, place = np.nonzero(self.candidates >= 0)
        stride = len(self._items) + 1
        keys = pd.Index(row * stride + self.candidates[row, place])
        return np.append(place, -1)[keys.get_indexer(rows * stride + columns)]

    def _keep_unknown(self, rows: np.ndarray, ids: pd.Index, values: np.ndarray) -> None:
        order = np.lexsort((-values, rows))
        order = order[values[order] > -np.inf]
        place = np.arange(len(order)) - np.searchsorted(rows[order], rows[order])
        best = order[place < MOST_UNKNOWN]
        self._unknown = rows[best].tolist(), ids[best].astype("str").tolist()

    def _rows(self, ids: Any, users: pd.Index) -> np.ndarray:
        if users.name == REQUEST:
            return _request_rows(ids, users)
        rows = rows_of(ids, users)
        if len(rows) and rows.max() < 0:
            raise ModelError(
                "it answered for other users than those it was asked about. Give their ids as "
                "they were given, as text."
            )
        return rows

    def _columns(self, ids: Any) -> np.ndarray:
        given = pd.Index(ids).infer_objects()
        columns = rows_of(given, self._items)
        self._matched |= bool((columns >= 0).any())
        if given.dtype.kind in "iu" and given.isin(range(len(self._items))).all():
            self._check_for_column_numbers(given, columns)
        if (columns < 0).any():
            example = shortened(str(given[columns.argmin()]), 80)
            if not self._matched and not given.isin(self.known_new).any():
                raise ModelError(
                    f'none of its item ids, such as "{example}", is among data.item_ids, '
                    f'which look like "{self._items[0]}".'
                )
            note = f'Items that are not in the training data, such as "{example}", are ignored.'
            self.notes.setdefault("unknown items", note)
        return columns

    def _check_for_column_numbers(self, given: pd.Index, columns: np.ndarray) -> None:
        """Small whole numbers may be ids, or columns of the matrices that were not turned back."""
        cure = "Turn columns into ids with data.item_ids[columns], and give ids as text."
        if (columns < 0).any():
            odd = given[columns.argmin()]
            raise ModelError(
                f"its items look like column numbers: no item has the id {odd}. {cure}"
            )
        if len(given):
            self.notes["numbers"] = f"Its items are numbers, which are read as ids. {cure}"


def _noun(users: pd.Index) -> str:
    return "requests" if users.name == REQUEST else "users"


def _requests_as_users(answer: Any, users: pd.Index) -> Any:
    """In a long frame for requests, their column takes the place of the users'."""
    if users.name != REQUEST or not isinstance(answer, pd.DataFrame) or "item_id" not in answer:
        return answer
    if REQUEST not in answer:
        found = ", ".join(map(str, answer.columns[:8]))
        raise ModelError(f"its frame needs the columns request and item_id, and has: {found}.")
    return answer.drop(columns="user_id", errors="ignore").rename(columns={REQUEST: "user_id"})


def _request_rows(ids: Any, requests: pd.Index) -> np.ndarray:
    """Text is refused, since a user called "3" would be taken for a request."""
    given = pd.Index(ids).infer_objects()
    rows = requests.get_indexer(given)
    if (rows < 0).any():
        raise ModelError(
            f'it answered for "{given[rows.argmin()]}", which is no request. Name each by its '
            f"number in requests.ids, here 0 to {len(requests) - 1}."
        )
    return rows


def _labels(given: pd.Index, asked: pd.Index) -> pd.Index:
    """The index that pandas gives an array names nothing: the values are in the order asked for."""
    unnamed = isinstance(given, pd.RangeIndex) and given.name is None
    return asked if unnamed and given.equals(pd.RangeIndex(len(asked))) else given


def _table_of(by_user: Mapping) -> pd.DataFrame:
    """Make one frame of each user's scores, which are given by item id or as an array."""
    rows = {user: pd.Series(one) for user, one in by_user.items()}
    if all(isinstance(row.index, pd.RangeIndex) for row in rows.values()):
        return pd.DataFrame(rows).T
    return pd.concat(rows, names=["user_id", "item_id"]).reset_index(name="score")


def _scored(frame: pd.DataFrame) -> pd.DataFrame:
    """Scores must not be taken for a list that is in the order of its rows."""
    others = frame.columns.difference(["user_id", "item_id"])
    if "score" in frame or "rank" in frame or "user_id" not in frame:
        return frame
    if len(others) != 1:
        raise ModelError("its frame of scores needs the columns user_id, item_id and score.")
    return frame.rename(columns={others[0]: "score"})


def _ids_of(answer: Any) -> np.ndarray:
    """Read one user's list, given as ids, (id, score) pairs, scores by id, or None."""
    if answer is None:
        return np.empty(0, object)
    if isinstance(answer, Mapping):
        answer = pd.Series(answer)
    if isinstance(answer, pd.Series) and answer.dtype.kind in "iuf" and answer.name != "item_id":
        by_id = answer.dtype.kind == "f" or answer.index.dtype.kind not in "iu"
        if by_id or answer.index.name == "item_id":
            answer = answer.index[np.argsort(-_numbers(answer), kind="stable")]
    ids = np.asarray(answer, object)
    if isinstance(answer, list) and answer and all(isinstance(one, tuple) for one in answer):
        ids = ids[:, 0] if ids.shape[1:] == (2,) else ids
    if ids.ndim != 1:
        raise ModelError(f"`recommend` gave {_describe(answer)} in place of a list of ids.")
    return ids


def _numbers(values: Any) -> np.ndarray:
    """Convert scores to floats. They are float32 only if they came so, as rounding makes ties."""
    try:
        array = np.asarray(values)
        if array.ndim == 0 or (array.size and array.dtype.kind not in "biufO"):
            raise TypeError
        array = array.astype(np.float32 if array.dtype == np.float32 else np.float64, copy=False)
    except (TypeError, ValueError):
        raise ModelError(f"it gave {_describe(values)} in place of scores.") from None
    if isinstance(values, np.ma.MaskedArray):
        array = np.where(values.mask, -np.inf, array)
    if np.isnan(array).any():
        raise ModelError("it gave a score that is not a number (NaN). Use -inf for no opinion.")
    return array


def _describe(value: Any) -> str:
    if value is None:
        return "None"
    return f"the {type(value).__name__} {' '.join(shortened(repr(value), 60).split())}"
