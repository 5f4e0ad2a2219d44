"""Make a table for `source.vectors` with a public text model, which runs on a CPU.

    pip install onnxruntime "tokenizers>=1" huggingface_hub pandas pyarrow
    python text_vectors.py items.csv vectors.parquet

The first column of `items.csv` is the id, and the others are the text. The model was trained in
2021, so in a test on earlier dates it may know which items became hits.
"""

import sys

import numpy as np
import onnxruntime
import pandas as pd
from huggingface_hub import hf_hub_download
from tokenizers import Padding, Tokenizer, Truncation

MODEL = "Xenova/all-MiniLM-L6-v2"
tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
tokenizer.truncation, tokenizer.padding = Truncation(max_length=128), Padding()
encoder = tokenizer.compile()
session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))


def embed(texts: list[str]) -> np.ndarray:
    """Give each text the mean of its tokens' vectors."""
    encoded = encoder.encode_batch(texts)
    ids = np.array([one.ids for one in encoded])
    mask = np.array([one.attention_mask for one in encoded])
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    tokens = session.run(None, inputs)[0]
    return tokens.mean(axis=1, where=mask[:, :, None] > 0)


items = pd.read_csv(sys.argv[1], dtype=str, keep_default_na=False, index_col=0)
texts = [". ".join(cells) for cells in items.itertuples(index=False)]
vectors = np.vstack([embed(texts[start : start + 64]) for start in range(0, len(texts), 64)])
pd.DataFrame({"item_id": items.index, "vector": list(vectors)}).to_parquet(sys.argv[2])
