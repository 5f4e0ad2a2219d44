import subprocess
import sys

import pytest

from recsys.personalize.delivery import from_purchase
from recsys.personalize.life_cycle import clean_up
from tests.conftest import REPOSITORY
from tests.personalize.shop import order_for, small_context

pytestmark = pytest.mark.slow

ONCE = {
    "DatasetGroup": 1,
    "Schema": 2,
    "Dataset": 2,
    "DatasetImportJob": 2,
    "Solution": 1,
    "SolutionVersion": 1,
    "BatchInferenceJob": 1,
    "Campaign": 1,
}


def kill(shop, *operation):
    line = [sys.executable, "-m", "tests.personalize.killer", shop.ledger.workspace]
    done = subprocess.run(
        [*line, shop.account.bucket, *operation],
        cwd=REPOSITORY,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    return {tuple(line.split()[:2]) for line in done.stdout.splitlines()}


def test_a_kill_at_every_step_duplicates_nothing_and_leaves_nothing(aws, shop):
    deaths = kill(shop)

    deleted = ("Campaign", "Solution", "Dataset", "Schema", "DatasetGroup", "Object")
    steps = [f"Create{kind}" for kind in ONCE] + [f"Delete{kind}" for kind in deleted]
    steps += ["PutObject", "GetObject", "GetSolutionMetrics", "GetRecommendations"]
    assert deaths == {(when, step) for when in ("before", "after") for step in steps}
    assert aws.created == ONCE
    assert aws.left() == shop.ledger.open_keys() == []
    served = from_purchase(order_for(), shop.ledger).lists["user_id"].to_pylist()
    assert set(served) == set(small_context().user_ids)


def test_cleanup_after_a_kill_removes_only_what_is_ours(aws, shop):
    aws.handle("CreateDatasetGroup", {"name": "recsys-0123456789abcdef"})
    aws.s3.put_bucket_versioning(Bucket=aws.bucket, VersioningConfiguration={"Status": "Enabled"})
    aws.s3.put_object(Bucket=aws.bucket, Key="recsys/theirs.csv", Body="")
    theirs = aws.left()
    kill(shop, "CreateCampaign")
    assert aws.of_kind("Campaign")
    (key,) = shop.ledger.open_keys()
    assert shop.ledger.read(key).of_kind("campaign")[0].arn is None

    ((sentence, wrong),) = clean_up(shop.ledger, shop.polling)

    assert sentence.startswith("Deleted recsys-") and not wrong
    assert aws.left() == theirs
    assert order_for().is_filled(shop.ledger)
