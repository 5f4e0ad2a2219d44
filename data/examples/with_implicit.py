"""A model of the `implicit` library, which returns lists. It needs `pip install implicit`."""

from implicit.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits


class ImplicitAls:
    def __init__(self, **options):
        self.options = {"random_state": 0, **options}

    def fit(self, data):
        self.data = data
        with threadpool_limits(1, "blas"):
            self.model = AlternatingLeastSquares(**self.options)
            self.model.fit(data.likes, show_progress=False)

    def recommend(self, user_ids, k):
        """Users who are left out of the answer get the fallback order."""
        data, likes = self.data, self.data.likes_of(user_ids)
        active = likes.getnnz(axis=1) > 0
        if not active.any():
            return {}
        rows = data.user_ids.get_indexer(user_ids)[active]
        items, _ = self.model.recommend(
            rows, likes[active], N=k, filter_already_liked_items=not data.repeats
        )
        return dict(zip(data.user_ids[rows], data.item_ids.to_numpy()[items], strict=True))
