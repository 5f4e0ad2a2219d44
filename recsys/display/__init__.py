"""This package writes results as text, for the terminal, the Prefect UI and the report.

sentences, leaderboard  the verdict in words, and the models side by side
nouns                   the words of the log at hand: a shop's nouns, metrics and amounts
changes                 what `recsys runs` says of two runs
terminal, markdown      the two ways out, which keep a user's text from being taken for markup
estimates, formatting   how a mean is looked up, and how numbers and labels are written
"""
