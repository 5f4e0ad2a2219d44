"""Recommend what is often liked together with the user's likes, holding back popular items."""


class MyModel:
    def __init__(self, damping=0.5):
        self.damping = damping

    def fit(self, data):
        together = data.likes.T @ data.likes
        self.table = together.multiply((together.diagonal() + 1) ** -self.damping).tocsr()
        self.data = data

    def score(self, user_ids):
        return self.data.likes_of(user_ids) @ self.table
