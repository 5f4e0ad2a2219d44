"""What all options share: the base class, YAML, the form, and what may be recorded of them."""
