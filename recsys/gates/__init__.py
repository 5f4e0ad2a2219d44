"""Gates say what must hold for a run to pass."""
