"""Searching a model's options, on nothing but the events that it may train on."""
