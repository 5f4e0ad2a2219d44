"""ALS from the `implicit` library, which reacts to requests. It needs `pip install implicit`."""

import numpy as np
from implicit.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits


class ImplicitAls:
    def __init__(self, **options):
        self.options = {"random_state": 0, "use_gpu": False, **options}

    def fit(self, data):
        with threadpool_limits(1, "blas"):
            self.model = AlternatingLeastSquares(**self.options)
            self.model.fit(data.likes, show_progress=False)

    def score_requests(self, requests):
        """Solve for each request's factors from its likes. With no like, all its scores are 0."""
        factors = self.model.recalculate_user(np.arange(len(requests)), requests.likes)
        # In float32, rounding would part items with equal factors in one batch and not in another.
        return (factors.astype(np.float64) @ self.model.item_factors.T).astype(np.float32)
