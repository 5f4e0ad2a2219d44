"""What today's lists are made with: the settings and the model that a run found best."""
