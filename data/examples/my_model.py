"""The smallest useful model: recommend what is liked by those who like the same items."""


class MyModel:
    def __init__(self, damping=0.5):
        self.damping = damping

    def fit(self, data):
        self.data = data
        self.together = data.likes.T @ data.likes

    def score(self, user_ids):
        return self.data.likes_of(user_ids) @ self.together.power(self.damping)
