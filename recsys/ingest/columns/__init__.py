"""This package finds which column plays which role, and reads its cells as ids, numbers or times."""
