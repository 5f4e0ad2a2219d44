"""Of people, a model may know nothing, their attributes, or a few principal components.

Everything is fitted on the users who have training events, so those who are only served, whose
very presence comes from the future, change nobody's features.
"""

import re
from typing import Literal

import numpy as np
import pandas as pd

from recsys.compute.threads import one_blas_thread
from recsys.frames import STRING
from recsys.training.catalogue import contents_of
from recsys.training.data import Training

UserFeatures = Literal["none", "metadata", "pca"]

COMPONENTS = 5
MOST_FLAGS = 100
_POSTCODE = re.compile(r"(?i)(?<![a-z])(zip(code)?|post(al)?[ _-]?code)(?![a-z])")
_AREA_LENGTH = 3


def user_features(past: Training, kind: UserFeatures) -> pd.DataFrame:
    """Give a row for each of `past.users`. Columns are float64 or categorical, and may have gaps.

    - `none`: no columns.
    - `metadata`: the attributes, with a postcode cut to its first three characters.
    - `pca`: the attributes other than postcodes (text as one-hot flags) and the user's liked items
      in each genre, standardised and reduced to at most five components.
    """
    if kind == "none":
        return pd.DataFrame(index=past.users.index)
    attributes = _attributes(past)
    if kind == "metadata":
        return attributes
    blocks = [_numbers(attributes[name], past) for name in attributes if not _POSTCODE.search(name)]
    components = _components(np.hstack([*blocks, _genre_counts(past)]), past.known_users)
    return pd.DataFrame(components, past.users.index).rename(columns=lambda at: f"pca_{at + 1}")


def _commonest(column: pd.Series, known_users: int, count: int) -> pd.Series:
    """Keep only the known users' commonest values of a column. The rest become gaps."""
    counts = column.iloc[:known_users].value_counts(sort=False)
    return column.cat.set_categories(sorted(counts.nlargest(count).index))


def _attributes(past: Training) -> pd.DataFrame:
    columns = {}
    for name, column in past.users.drop(columns="user_id").items():
        if _POSTCODE.search(str(name)):
            column = column.astype(STRING).str[:_AREA_LENGTH]
        elif pd.api.types.is_numeric_dtype(column):
            columns[name] = column.astype(np.float64)
            continue
        known = column.iloc[: past.known_users].dropna().astype(STRING)
        if not _names_people(known):
            values = pd.Index(known.unique()).sort_values()
            codes = values.get_indexer(column.astype(STRING))
            columns[name] = pd.Series(pd.Categorical.from_codes(codes, values), column.index)
    table = pd.DataFrame(columns, past.users.index)
    return table.loc[:, table.iloc[: past.known_users].notna().any()]


def _names_people(values: pd.Series) -> bool:
    """Names and e-mail addresses say nothing about anyone else."""
    return values.nunique() > max(0.9 * len(values), 20)


def _numbers(column: pd.Series, past: Training) -> np.ndarray:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return pd.get_dummies(_commonest(column, past.known_users, MOST_FLAGS)).to_numpy(np.float32)
    return column.fillna(column.iloc[: past.known_users].mean()).to_numpy(np.float32)[:, None]


def _genre_counts(past: Training) -> np.ndarray:
    counts = past.liked.matrix @ contents_of(past.items)[0]
    busiest = np.argsort(-counts.sum(axis=0), kind="stable")[:MOST_FLAGS]
    return counts[:, np.sort(busiest)].toarray()


def _components(values: np.ndarray, known_users: int) -> np.ndarray:
    from sklearn.decomposition import PCA
    from sklearn.preprocessing import StandardScaler

    values = values[:, (values[:known_users] != values[:1]).any(axis=0)].astype(np.float64)
    if not values.shape[1]:
        return values
    scaled = StandardScaler(copy=False).fit(values[:known_users]).transform(values)
    count = min(COMPONENTS, known_users - 1, values.shape[1])
    with one_blas_thread():
        pca = PCA(count, svd_solver="covariance_eigh").fit(scaled[:known_users])
    # Unlike a BLAS product, this rounds a row in the same way however many rows there are.
    return np.einsum("uf,cf->uc", scaled, pca.components_)
