"""This package helps people understand a result: who gets what, and why models differ."""
