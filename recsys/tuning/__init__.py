"""Tuning searches a model's options, on nothing but the events that the model may train on."""
