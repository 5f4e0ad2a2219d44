"""The smallest useful model: recommend what is liked by those who like the same items."""


class MyModel:
    def __init__(self, power=2):
        self.power = power

    def fit(self, data):
        self.data = data
        self.together = (data.likes.T @ data.likes).power(self.power)

    def score(self, user_ids):
        return self.data.likes_of(user_ids) @ self.together
