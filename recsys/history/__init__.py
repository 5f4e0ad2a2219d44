"""A workspace's runs form a history. It says which runs can be compared, and what changed."""
