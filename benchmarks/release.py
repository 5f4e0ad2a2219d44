"""The commands with their default models, against another version's, each from an empty workspace.

OTHER is the `recsys` command of that version, in an environment of its own. A log is a folder, a
study's file, or:

- `demo`
- `shops`: two synthetic shops, judged by value on `basket` and on `similar_items`
- `baskets`: 72,000 lines in baskets of 90 and of 900, for the ratio of our peak memory
"""

import argparse
import tempfile
from itertools import product
from pathlib import Path

import pandas as pd
from synthetic import Shop, write_shop
from timing import RECSYS, timed

SHOPS = [Shop(), Shop(orders=30_000, customers=8_000, items=6_000, lines=9, seed=1)]
SURFACES = ["basket", "similar_items"]
BY_VALUE = ["--set", "source.value=[quantity, price]", "--set", "metric=value"]


def attempt(command, arguments):
    """The time, and the pooled ndcg and value of `ranker`."""
    with tempfile.TemporaryDirectory() as out:
        run = timed(command, *arguments, "--out", out)
        metrics = pd.read_parquet(next(Path(out).glob("runs/*/metrics.parquet")))
    pooled = metrics.query("context == 'all' and segment == 'all' and layout == 'top'")
    own = pooled.query("model == 'ranker' and metric in ['ndcg', 'value']")
    return run, own.set_index("metric").value


def compare(name, other, arguments):
    (ours, own), (theirs, others) = (attempt(one, arguments) for one in (RECSYS, other))
    quality = ", ".join(f"{key} {own[key]:.4f} against {others[key]:.4f}" for key in own.index)
    print(
        f"{name:22} ours {ours}, other {theirs}: {theirs.seconds / ours.seconds:.2f} times ours; "
        f"ranker's {quality}",
        flush=True,
    )


def on_shop(folder, shop, surface):
    return ["evaluate", write_shop(Path(folder), shop), "--surface", surface, *BY_VALUE]


def peak_gib(folder, lines, surface, seed):
    shop = Shop(orders=72_000 // lines, lines=lines, equal=True, guests=0, seed=seed)
    return attempt(RECSYS, on_shop(folder, shop, surface))[0].peak_gib


def measure(log, other, folder):
    if log == "shops":
        for shop, surface in product(SHOPS, SURFACES):
            compare(f"shop {shop.seed}, {surface}", other, on_shop(folder, shop, surface))
    elif log == "baskets":
        for seed, surface in product(range(2), SURFACES):
            small, large = (peak_gib(folder, lines, surface, seed) for lines in (90, 900))
            sizes = f"{small:.2f} GiB in baskets of 90, {large:.2f} in baskets of 900"
            print(f"seed {seed}, {surface:14} {sizes}: {large / small:.2f} times", flush=True)
    else:
        compare(Path(log).name, other, [log] if log == "demo" else ["evaluate", log])


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("other")
    parser.add_argument("logs", nargs="+")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        small = [on_shop(folder, Shop(orders=2000, customers=400), one) for one in SURFACES]
        for command, arguments in product((RECSYS, given.other), [["demo"], *small]):
            attempt(command, arguments)  # It compiles the kernels.
        for log in given.logs:
            measure(log, given.other, folder)


if __name__ == "__main__":
    main()
