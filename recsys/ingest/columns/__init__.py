"""This package finds each column's role, and reads its cells as ids, numbers or times."""
