"""This package holds what all options share: their base class, YAML, the form and redaction."""
