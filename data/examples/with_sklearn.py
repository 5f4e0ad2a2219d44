"""A scikit-learn estimator, which scores every item: PureSVD (Cremonesi et al., 2010)."""

from sklearn.decomposition import TruncatedSVD


class PureSvd:
    def __init__(self, components=16):
        self.svd = TruncatedSVD(components, random_state=0)

    def fit(self, data):
        self.data = data
        self.svd.fit(data.likes)

    def score(self, user_ids):
        return self.svd.inverse_transform(self.svd.transform(self.data.likes_of(user_ids)))
