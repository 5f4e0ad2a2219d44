"""This package holds all that a run writes for people.

- The HTML report is `page`, with `sections/` and `templates/`. A log's own page is `profile`.
- Other outputs are `terminal`, `markdown`, `leaderboard` and `explanation`.
- They draw on `findings`, `scores`, `sentences`, `charts`, `formatting` and `templating`.
"""
