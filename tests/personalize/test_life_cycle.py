import json
import re
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from recsys.errors import InputError, ModelError, TransientError
from recsys.personalize.aws import Interrupted
from recsys.personalize.delivery import from_purchase
from recsys.personalize.life_cycle import clean_up
from recsys.personalize.model import Account
from recsys.personalize.orders import check_consent, plan_table, purchases_for
from recsys.personalize.policies import policies
from tests.personalize.shop import ROLE, order_for, small_context
from tests.personalize.standin import MOST_JOBS, CoOccurrence, Fault


def lists_of(order, shop):
    lists = from_purchase(order, shop.ledger).lists.to_pandas().astype("str")
    return lists.groupby("user_id").item_id.agg(list).to_dict()


def model_of(order):
    events = order.table("interactions")
    return CoOccurrence(events[events.EVENT_TYPE == "like"])


def on(operation, act):
    return lambda seen: act() if seen == operation else None


def refuse(code, status=400):
    raise Fault(code, "no", status)


@pytest.mark.parametrize("inference", ["batch", "campaign"])
def test_each_user_gets_their_own_list_and_nothing_is_left(aws, shop, inference):
    order = order_for(inference=inference, spare=0)
    shop.buy(order)

    model, context = model_of(order), small_context()
    assert not context.warm.all()
    assert lists_of(order, shop) == {user: model.order(user)[:500] for user in context.user_ids}
    assert from_purchase(order, shop.ledger).seconds["fit_seconds"] == 2100
    assert aws.created["Campaign"] == 1 - aws.created["BatchInferenceJob"] == (inference != "batch")
    assert aws.left() == shop.ledger.open_keys() == []
    caller = policies(shop.account)["caller_permissions"]["Statement"]
    allowed = {action for statement in caller for action in statement["Action"]}
    assert {f"personalize:{operation}" for operation in aws.calls} <= allowed


@pytest.mark.parametrize("inference", ["batch", "campaign"])
def test_a_ranking_recipe_orders_the_candidates(aws, shop, inference):
    order = order_for(
        recipe="aws-personalized-ranking-v2", candidates="popular", inference=inference, spare=0
    )
    shop.buy(order)

    context, model = small_context(), model_of(order)
    past, lists = context.past, lists_of(order, shop)
    by_events = past.items.item_id.iloc[(-past.within("30d").event_counts).argsort(kind="stable")]
    for row, user in zip(context.users, context.user_ids, strict=True):
        unseen = by_events.drop(past.hidden[[row]].indices)
        assert lists[user] == model.rank(user, list(unseen[:30]))


def test_another_window_or_way_of_asking_pays_nothing(aws, shop):
    shop.buy(order_for(small_context(days=1)))
    calls = aws.calls.total()
    wider = order_for(small_context(days=8), inference="campaign", label="renamed")
    shop.buy(wider)

    assert aws.calls.total() == calls
    assert len(lists_of(wider, shop)) == len(small_context(days=8).users)
    assert len(small_context(days=8).users) > len(small_context(days=1).users)


@pytest.mark.parametrize(
    ("kind", "taken"),
    [
        ("DatasetImportJob", MOST_JOBS - 1),
        ("DatasetImportJob", MOST_JOBS),
        ("BatchInferenceJob", MOST_JOBS),
    ],
)
def test_jobs_wait_for_room_in_the_region(aws, shop, kind, taken):
    theirs = {f"theirs-{n}": {"kind": kind, "status": "PENDING"} for n in range(taken)}
    aws.resources |= theirs

    def end_theirs(operation):
        if aws.refused_jobs == 3 or (aws.refused_jobs and operation == "CreateSolution"):
            for arn in theirs:
                aws.resources.pop(arn, None)

    aws.before = end_theirs
    shop.buy(order := order_for())
    assert aws.refused_jobs and order.is_filled(shop.ledger)
    assert (aws.created["DatasetImportJob"], aws.created["BatchInferenceJob"]) == (2, 1)
    assert aws.left() == []


def test_a_batch_too_large_for_one_job_is_split(aws, shop, monkeypatch):
    order = order_for(spare=0)
    size = sum(len(line) + 1 for line in set(order.table("questions").question))
    aws.largest_batch = size * 2 // 5
    monkeypatch.setattr("recsys.personalize.questions.LARGEST_BATCH", aws.largest_batch)
    shop.buy(order)
    model, users = model_of(order), small_context().user_ids
    assert lists_of(order, shop) == {user: model.order(user)[:500] for user in users}
    assert (aws.created["SolutionVersion"], aws.created["BatchInferenceJob"]) == (1, 3)


@pytest.mark.parametrize(
    ("learn_from", "kinds"), [("likes", ["like"]), ("all", ["like", "dislike", "bookmark"])]
)
def test_only_the_events_to_learn_from_are_uploaded(aws, shop, learn_from, kinds):
    shop.buy(order := order_for(learn_from=learn_from))
    expected = order.table("interactions").EVENT_TYPE.value_counts()[kinds].to_dict()
    assert aws.imported["Interactions"].EVENT_TYPE.value_counts().to_dict() == expected
    assert plan_table([order], []).events[0] == sum(expected.values())


def test_two_runs_at_once_pay_once(aws, shop):
    with ThreadPoolExecutor() as pool:
        list(pool.map(shop.buy, [order_for(), order_for()]))
    assert aws.created["SolutionVersion"] == aws.created["BatchInferenceJob"] == 1


def test_trainings_queue_for_the_groups_that_other_people_leave_free(aws, shop):
    for number in range(4):
        aws.handle("CreateDatasetGroup", {"name": f"theirs-{number}"})
    theirs = aws.left()
    with ThreadPoolExecutor() as pool:
        list(pool.map(shop.buy, [order_for(), order_for(learn_from="all")]))
    assert aws.calls["CreateDatasetGroup"] == 4 + 2
    assert (aws.created["SolutionVersion"], aws.most_groups, aws.left()) == (2, 5, theirs)


@pytest.mark.parametrize("quota", [5, 2])
def test_a_quota_that_others_fill_is_a_clear_failure(aws, shop, quota):
    aws.quota = quota
    for number in range(quota):
        aws.handle("CreateDatasetGroup", {"name": f"theirs-{number}"})
    with pytest.raises(ModelError, match=f"eu-west-1 has {quota} dataset groups, which fills"):
        shop.buy(order_for())
    assert len(aws.left()) == quota


@pytest.mark.parametrize("kind", ["DatasetImportJob", "SolutionVersion", "BatchInferenceJob"])
def test_a_failure_gives_its_reason_and_leaves_nothing(aws, shop, kind):
    aws.fails = lambda resource: resource["kind"] == kind and "Row 7 is wrong"
    with pytest.raises(ModelError, match="ended as CREATE FAILED: Row 7 is wrong"):
        shop.buy(order_for())
    assert aws.left() == shop.ledger.open_keys() == []


def test_throttling_and_lost_replies_create_nothing_twice(aws, shop):
    seen = Counter()

    def throttle(operation):
        seen[operation] += 1
        if seen[operation] <= 2:
            refuse("Throttling")

    def lose_the_reply(operation):
        if operation.startswith(("Create", "Delete")):
            refuse("InternalFailure", 500)

    aws.before, aws.after = throttle, lose_the_reply
    shop.buy(order_for())
    assert aws.created["SolutionVersion"] == aws.created["BatchInferenceJob"] == 1
    assert aws.left() == []


def test_a_refusal_after_a_lost_reply_keeps_the_resource_on_record(aws, shop):
    hidden = {}

    def lose_the_reply_and_list_it_late():
        hidden.update(aws.resources)
        aws.resources.clear()
        aws.before, aws.after = on("CreateDatasetGroup", appear_and_refuse), lambda operation: None
        refuse("InternalFailure", 500)

    def appear_and_refuse():
        aws.resources.update(hidden)
        refuse("AccessDenied")

    aws.after = on("CreateDatasetGroup", lose_the_reply_and_list_it_late)
    with pytest.raises(ModelError, match="AccessDenied"):
        shop.buy(order_for())
    assert (len(hidden), aws.left()) == (1, [])


def test_endless_throttling_ends_with_a_message(aws, shop):
    aws.before = on("CreateSolution", lambda: refuse("Throttling"))
    with pytest.raises(TransientError, match="create_solution with ThrottlingException"):
        shop.buy(order_for())
    assert aws.left() == []


def test_failed_lines_are_asked_once_more_then_reported(aws, shop):
    context, asked = small_context(), Counter()
    once, always = context.user_ids[context.warm][:2]

    def line_error(user):
        asked[user] += 1
        return (user == always or (user == once and asked[user] == 1)) and "Out of luck"

    aws.line_error = line_error
    shop.buy(order := order_for())

    assert {user for user, times in asked.items() if times == 2} == {once, always}
    assert set(context.user_ids) - set(lists_of(order, shop)) == {always}
    note = from_purchase(order, shop.ledger).notes[0]
    assert f"failed for 1 of {len(context.users)} users. The first error: Out of luck" in note
    assert order.is_filled(shop.ledger)


def test_an_unreadable_line_costs_neither_the_other_lists_nor_the_training(aws, shop):
    written = []

    def cut_the_first(line):
        written.append(line)
        return json.dumps(line)[: 20 if len(written) == 1 else None]

    aws.spell = cut_the_first
    shop.buy(order := order_for(spare=0))
    assert len(written) == order.table("questions").question.nunique() + 1
    assert written[-1] == written[0]
    assert set(lists_of(order, shop)) == set(small_context().user_ids)


def test_newcomers_who_share_a_question_share_its_time(aws, shop):
    context = small_context(pivot=24, days=16)
    shop.buy(order := order_for(context, spare=0, learn_from="all"))
    assert (~context.warm).sum() > 1
    assert from_purchase(order, shop.ledger).seconds["recommend_seconds"] == pytest.approx(600)


def test_a_stop_ends_the_training_and_deletes(aws, shop):
    aws.stuck, aws.after = {"SolutionVersion"}, on("CreateSolutionVersion", shop.polling.stop.set)
    with pytest.raises(Interrupted):
        shop.buy(order_for())
    assert aws.calls["StopSolutionVersionCreation"] == 1
    assert aws.left() == []


def test_a_stop_keeps_the_lists_of_a_job_that_is_already_running(aws, shop):
    aws.after = on("CreateBatchInferenceJob", shop.polling.stop.set)
    shop.buy(order_for())
    assert order_for().is_filled(shop.ledger)
    assert aws.left() == []


def test_what_cannot_be_deleted_stays_on_record_for_cleanup(aws, shop):
    aws.before = on("DeleteSolution", lambda: refuse("AccessDenied"))
    with pytest.raises(ModelError, match=r"may still bill.*policies.*personalize cleanup"):
        shop.buy(order_for())
    assert [wrong for _, wrong in clean_up(shop.ledger, shop.polling)] == [True]
    aws.before = lambda operation: None
    assert [wrong for _, wrong in clean_up(shop.ledger, shop.polling)] == [False]
    assert aws.left() == []


def test_a_run_that_only_deletes_and_has_no_credentials_warns_of_the_bill(aws, shop, monkeypatch):
    aws.before = on("DeleteSolution", lambda: refuse("AccessDenied"))
    with pytest.raises(ModelError, match="may still bill"):
        shop.buy(order := order_for())
    assert order.is_filled(shop.ledger)
    left, name = aws.left(), shop.ledger.read(order.key).name

    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    warning = f"{name} in eu-west-1 .* may still bill: no AWS credentials.*personalize cleanup"
    with pytest.raises(ModelError, match=warning):
        shop.buy(order)
    assert left and aws.left() == left
    assert shop.ledger.open_keys() == [order.key]


def test_credentials_that_expire_do_not_cost_the_training(aws, shop):
    aws.before = lambda operation: aws.created["SolutionVersion"] and refuse("ExpiredToken")
    with pytest.raises(ModelError, match=r"Renew your AWS.*run the study again to keep"):
        shop.buy(order_for())
    aws.before = lambda operation: None
    shop.buy(order_for())
    assert (aws.created["SolutionVersion"], aws.left()) == (1, [])


def test_cleanup_spares_a_live_run(aws, shop):
    said = []
    aws.after = on("CreateSolution", lambda: said.extend(clean_up(shop.ledger, shop.polling)))
    shop.buy(order := order_for())
    assert said == [(f"Kept {order.key}: a run is using it.", False)]
    assert order.is_filled(shop.ledger)


def test_damaged_lists_are_never_bought_again_unasked(aws, shop):
    shop.buy(order := order_for())
    order.answers(shop.ledger).parts()[0].write_bytes(b"damaged")
    with pytest.raises(ModelError, match="paid for, and cannot be read"):
        shop.buy(order)
    assert aws.created["SolutionVersion"] == 1


def test_a_missing_extra_is_explained(aws, shop, monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)
    with pytest.raises(InputError, match=r"Amazon Personalize needs.*aws"):
        shop.buy(order_for())
    assert not shop.ledger.open_keys()


def test_missing_credentials_are_explained(aws, shop, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(ModelError, match=r"no AWS credentials were found\. Run `aws configure`"):
        shop.buy(order_for())
    assert not aws.calls and not shop.ledger.open_keys()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bucket": "no-such-bucket"}, 'there is no bucket "no-such-bucket"'),
        ({"region": "us-west-2"}, "is in eu-west-1, and the service would run in us-west-2"),
    ],
)
def test_a_wrong_bucket_is_found_before_anything_is_made(aws, shop, change, message):
    shop.account = shop.account.model_copy(update=change)
    with pytest.raises(ModelError, match=message):
        shop.buy(order_for())
    assert not aws.calls and not shop.ledger.open_keys()


def test_consent_counts_distinct_trainings(shop):
    orders = [order_for(), order_for(exploration=0.3), order_for(learn_from="all")]
    purchases = purchases_for(orders, shop.ledger)
    assert list(plan_table(orders, purchases).action) == [
        "train, then a batch job",
        "share a training, then a batch job",
        "train, then a batch job",
    ]

    def consent(yes=False, **options):
        check_consent(purchases, Account(bucket="bucket", role_arn=ROLE, **options), yes)

    consent(yes=True)
    consent(max_trainings=2)
    with pytest.raises(InputError, match=r"needs 2 trainings that AWS bills for\. .*--yes"):
        consent()
    with pytest.raises(InputError, match="and max_trainings is 1"):
        consent(max_trainings=1)
    with pytest.raises(InputError, match=re.escape("personalize.bucket and personalize.role_arn")):
        check_consent(purchases, Account(), yes=True)
