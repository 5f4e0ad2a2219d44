"""Each file here is one built-in model. `recsys.models.registry` lists them."""
