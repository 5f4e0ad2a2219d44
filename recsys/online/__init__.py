"""This package judges what production served, and measures how that flatters models offline."""
