"""Erasing a person from a workspace and from a scraped folder."""
