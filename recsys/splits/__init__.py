"""A log becomes contexts: what a model may learn from, and the truth that it is judged on."""
