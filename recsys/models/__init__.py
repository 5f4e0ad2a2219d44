"""Models learn from the training data and score items.

`model.py` says what a model is, and `registry.py` lists those that a study can name. `run.py` runs
any of them, and has `leakage.py` check the lists. Models are built from the parts in
`scorers.py`, `steps.py`, `rating.py` and `user_features.py`.
"""
