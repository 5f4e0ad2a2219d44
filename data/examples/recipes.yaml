# recsys evaluate data/examples/recipes.yaml
# docs/how-to/recipes.md says how to make the two environments.
source: ml-100k
surface: next_item
split: {pivots: [1998-04-01], window: 3w}
models:
  - popular
  - item_knn
  - sequential_rules
  - name: python
    label: implicit_als
    path: with_implicit.py:ImplicitAls
    params: {factors: 16, iterations: 10}
    depends_on: []
  - name: python
    label: gru
    path: with_torch.py:Gru
    interpreter: torch-env/bin/python
    depends_on: []
  - name: python
    label: sasrec
    path: with_rectools.py:SasRec
    params: {n_factors: 64, n_heads: 1, session_max_len: 50, batch_size: 32, lr: 0.005, epochs: 30}
    interpreter: rectools-env/bin/python
    depends_on: []
