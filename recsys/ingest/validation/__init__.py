"""This package checks a finished `Log`, warns of its oddities, and profiles it."""
