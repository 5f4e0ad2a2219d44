"""SASRec from RecTools. It runs in an environment made from `rectools-requirements.txt`."""

import numpy as np
import pandas as pd
import torch
from rectools.dataset import Dataset
from rectools.models import SASRecModel


def interactions(sequences):
    """RecTools sorts by time, so each event's place stands in for its time and settles ties."""
    users = np.repeat(np.arange(len(sequences)), [len(one) for one in sequences])
    frame = pd.DataFrame({"user_id": users, "item_id": np.concatenate(sequences), "weight": 1.0})
    return Dataset.construct(frame.assign(datetime=pd.to_datetime(frame.index, unit="s")))


class SasRec:
    def __init__(self, seed=0, **options):
        self.seed, self.options = seed, {"deterministic": True, **options}

    def fit(self, data):
        torch.manual_seed(self.seed)
        self.model = SASRecModel(**self.options).fit(interactions(data.sequences))
        self.network = self.model.torch_model.cpu().eval()
        self.vectors = self.network.item_model.get_all_embeddings().detach()
        # RecTools numbers the items that it trained on from 1. The others get its padding, 0.
        theirs = self.model.data_preparator.item_id_map.to_internal
        self.tokens = theirs.reindex(range(len(data.item_ids)), fill_value=0).to_numpy()

    @torch.no_grad()
    def score_requests(self, requests):
        """Call the network itself, since `recommend` would need a new Dataset for every batch."""
        rows = np.zeros((len(requests), self.model.session_max_len), np.int64)
        for row, sequence in zip(rows, requests.sequences, strict=True):
            tokens = self.tokens[sequence]
            tokens = tokens[tokens > 0][-len(row) :]
            row[len(row) - len(tokens) :] = tokens
        states = self.network.encode_sessions({"x": torch.from_numpy(rows)}, self.vectors)[:, -1]
        scores = (states @ self.vectors.T).numpy()[:, self.tokens]
        return np.where(rows.any(axis=1)[:, None] & (self.tokens > 0), scores, -np.inf)
