"""Amazon Personalize as a model: export, pay once for its lists, and leave nothing behind."""
