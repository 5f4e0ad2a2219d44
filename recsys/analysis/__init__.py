"""What helps people understand a result: archetypes, personas, the long tail and production."""
