import pytest

from recsys.ingest.source import Source
from recsys.library.logs import read_log
from recsys.pipeline.stage import Job
from recsys.pipeline.stages.read import read as read_in
from tests.ingest.files import read, refused, write
from tests.logs import visits_log


def reading(folder, text, **arguments):
    with Job() as job:
        done = read_in(job, Source(events=str(write(folder, text))), None, **arguments)
        return done.ingestion, done.log.load()


def test_a_session_is_the_rank_of_its_id_as_text(tmp_path):
    text = "user,item,time,basket_id\nu,a,1,9\nu,b,2,10\nu,c,3,\nv,a,4,9\nv,b,5,NULL\n"
    session = read(tmp_path, text).log.events.session
    assert (list(session), session.dtype) == ([1, 0, -1, 1, -1], "int32")


def test_the_row_numbers_that_pandas_writes_are_no_steps_of_a_session(tmp_path):
    events = visits_log()[0].sort_values("session_id", ignore_index=True)
    events["timestamp"] = events.timestamp.dt.floor("D")
    events[events.user_id != "u7"].to_parquet(path := tmp_path / "log.parquet")
    assert read_log(path).events.has("session")


def test_a_log_with_no_sessions_spends_nothing_on_them(tmp_path):
    ingestion, log = reading(tmp_path, "user,item\nu,a\nu,b\nu,c\n")
    some = log.events[log.events.item > 0]
    assert (list(some.session), some.session.strides, some.has("session")) == (
        [-1, -1],
        (0,),
        False,
    )
    assert "session" not in ingestion.events.columns and not ingestion.anonymous


@pytest.mark.parametrize("step", [1, -1])
def test_duplicates_keep_the_least_session(tmp_path, step):
    rows = ["u,a,1,d\n", "u,a,1,\n", "u,a,1,a\n", "u,b,1,c\n", "u,c,2,e\n"][::step]
    ingested = read(tmp_path, "user,item,time,session\n" + "".join(rows))
    assert (list(ingested.log.events.session), ingested.balance.duplicates) == ([0, 1, 2], 2)


def test_with_no_user_each_session_is_one(tmp_path):
    ingestion, log = reading(tmp_path, "visit_id,item,time\nb,x,1\na,x,1\n,y,2\n")
    assert (list(log.users.user_id), list(log.events.session)) == (["a", "b"], [0, 1])
    assert ingestion.anonymous and ingestion.balance.rejected == 1


def test_a_column_that_may_be_the_user_is_asked_about(tmp_path):
    text = "order_id,item,cust_ref\n1,a,x\n1,b,x\n2,a,y\n3,b,x\n"
    with refused('"cust_ref".*source.columns.user_id'):
        read(tmp_path, text)
    assert len(read(tmp_path, text, columns={"user_id": "cust_ref"}).log.users) == 2
    assert len(read(tmp_path, text, columns={"user_id": "none"}).log.users) == 3


def test_the_sessions_of_guests_are_users_on_request(tmp_path):
    text = "user,item,time,session\nguest:1,a,1,1\n,a,2,1\nNULL,b,3,2\n,c,4,\n"
    assert list(reading(tmp_path, text)[1].users.user_id) == ["guest:1"]
    ingestion, log = reading(tmp_path, text, guest_sessions=True)
    assert list(log.frame(log.events).user_id) == ["guest:1", "guest::1", "guest::2"]
    assert (list(log.events.session), ingestion.balance.rejected) == ([0, 0, 1], 1)
    assert (
        len(reading(tmp_path, "user,item,session\nu,a,1\n,a,2\n", guest_sessions=True)[1].users)
        == 2
    )


@pytest.mark.parametrize(("name", "users"), [("diginetica", 202_633), ("complete-journey", 2469)])
def test_real_logs_have_their_sessions(shared, name, users):
    log = read_log(shared / "data" / name)
    assert (len(log.users), log.events.session.min()) == (users, 0)
