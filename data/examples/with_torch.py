"""A GRU that predicts the next item, in plain PyTorch. It needs `pip install torch`."""

import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence


def padded(sequences, length):
    """Keep each sequence's last items. Their numbers go up by 1, so that 0 can fill the rows."""
    rows = [torch.as_tensor(one[-length:]) + 1 for one in sequences]
    return pad_sequence(rows, batch_first=True)


class Gru:
    def __init__(self, factors=64, length=50, epochs=10, learning_rate=0.005, seed=0):
        self.factors, self.length, self.epochs = factors, length, epochs
        self.learning_rate, self.seed = learning_rate, seed

    def fit(self, data):
        torch.manual_seed(self.seed)
        count, length = len(data.item_ids), self.length
        self.embed = nn.Sequential(nn.Embedding(count + 1, self.factors), nn.Dropout(0.3))
        self.gru = nn.GRU(self.factors, self.factors, batch_first=True)
        self.head = nn.Linear(self.factors, count)
        network = nn.ModuleList([self.embed, self.gru, self.head])
        optimiser = torch.optim.Adam(network.parameters(), self.learning_rate)
        # A long history is cut into pieces, so that every step of it is learnt from.
        pieces = [one[:stop] for one in data.sequences for stop in range(len(one), 1, -length)]
        rows = padded(pieces, length + 1)
        for _ in range(self.epochs):
            for batch in rows[torch.randperm(len(rows))].split(64):
                states, following = self.gru(self.embed(batch[:, :-1]))[0], batch[:, 1:]
                real = following > 0
                loss = nn.functional.cross_entropy(self.head(states[real]), following[real] - 1)
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
        network.eval()

    @torch.no_grad()
    def score_requests(self, requests):
        """A request that knows no item has scores of 0, so it gets the fallback order."""
        rows = padded(requests.sequences, self.length)
        lengths = (rows > 0).sum(dim=1)
        scores, warm = torch.zeros(len(rows), self.head.out_features), lengths > 0
        if warm.any():
            states = self.gru(self.embed(rows[warm]))[0]
            scores[warm] = self.head(states[torch.arange(len(states)), lengths[warm] - 1])
        return scores.numpy()
