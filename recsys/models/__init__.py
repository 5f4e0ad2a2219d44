"""One file for each model. `model.py` is the protocol, and `registry.py` lists them."""
