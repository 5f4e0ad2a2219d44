"""Fitted models' scores and lists, by id."""

import numpy as np

from recsys.models.run import recommend
from recsys.ranking.lists import Layouts
from tests.logs import shown_ids


def scores_of(model, context, user):
    """The user's scores that are not 0."""
    past = context.past
    row = model.fit(past).scores(np.flatnonzero(past.users.user_id == user))[0]
    return {
        item: float(score) for item, score in zip(past.items.item_id, row, strict=True) if score
    }


def tops_of(model, context, k=25):
    return shown_ids(context, recommend(model, context, Layouts(top=k)).lists.top)


def all_shown(model, context):
    """Each test user's top list and page."""
    lists = recommend(model, context, Layouts(top=10, per_category=3)).lists
    tops, pages = shown_ids(context, lists.top), shown_ids(context, lists.page)
    return {user: (tops[user], pages[user]) for user in tops}
