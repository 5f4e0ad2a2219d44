"""Models written to files, and a log that tells which of them answered."""

import textwrap

from recsys.study import build_study
from tests.models.fitted import tops_of

ROWS = [("u", "1", 1), ("v", "1", 1), ("v", "2", 2), ("v", "3", 3), ("v", "007", 4)]
WINDOW = [("u", "3", 5), ("new", "unseen", 6)]
GUARDED = """
class Mine:
    def __init__(self, dsn, word, item):
        assert dsn == "host=db password=hunter2", dsn
        self.items = [item if word == "hunter3" else "i9"]
    def fit(self, data): pass
    def recommend(self, users, k): return [self.items for _ in users]
"""


def write(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(textwrap.dedent(text))


def favouring(item, head="", fit="pass"):
    """The source of a class that recommends what the expression `item` gives."""
    return f"""\
import os, sys, time
HERE = os.path.dirname(__file__)
{textwrap.dedent(head)}
class Mine:
    def fit(self, data):
{textwrap.indent(textwrap.dedent(fit), " " * 8)}
    def recommend(self, users, k): return [[{item}] for _ in users]
"""


def model_in(folder, path, **options):
    listed = [{"name": "python", "path": path, **options}]
    return build_study({"source": "log.csv", "models": listed}, folder, "study").models[0]


def written(folder, item="'3'", head="", fit="pass", **options):
    write(folder / "mine.py", favouring(item, head, fit))
    return model_in(folder, "mine.py:Mine", label="mine", **options)


def first(model, context):
    return tops_of(model, context)["new"][0]
