import gzip

import pandas as pd
import pytest

from recsys.errors import InputError
from recsys.ingest.lists.rankings import ListFormat, read_lists
from recsys.ingest.lists.truth import read_judgements
from recsys.ingest.source import Source

EXPECTED = {"1": ["30", "007"], "2": ["5"]}


def read(tmp_path, name, content, zone=None, **options):
    path = tmp_path / name
    if isinstance(content, pd.DataFrame):
        content.to_parquet(path)
    else:
        path.write_bytes(gzip.compress(content.encode()) if ".gz" in name else content.encode())
    return read_lists([path], ListFormat(**options), "lists.", zone)


def items_of(listed):
    users = listed.lists.user_id[listed.places.list].to_numpy()
    return listed.places.item_id.astype(str).groupby(users).agg(list).to_dict()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("rank.csv", "user_id,item_id,rank\n1,007,2\n2,5,1\n\n1,30,1\n1,30,1\n"),
        ("zero.csv", "userId;movieId;Position\n1;007;1\n2;5;0\n1;30;0\n"),
        ("score.csv", "user,item,score\n1,007,-2\n2,5,0\n1,30,-1e-3\n"),
        ("both.csv", "user,item,score,rank\n1,007,9,2\n2,5,0,1\n1,30,1,1\n"),
        ("surprise.csv", "uid,iid,rating,est\n1,007,5,2\n2,5,1,1\n1,30,1,3\n"),
        ("similar.csv", "user,item,similarity\n1,007,0.1\n2,5,1\n1,30,0.9\n"),
        ("near.csv", "user,item,distance\n1,007,0.9\n2,5,1\n1,30,0.1\n"),
        ("postgres.csv", 'user,items\n1,"{30,007}"\n2,{5}\n3,NULL\n'),
        ("tuples.csv", 'user,items\n1,"(30, \'007\')"\n2,"(5,)"\n3,nan\n'),
        ("rows.csv", "user,item\n1,30\n2,5\n1,007\n3,\n"),
        ("json.csv", 'user,items\n1,"[30, ""007""]"\n2,[5]\n3,[]\n'),
        ("python.csv", "user,item_id\n1,\"[np.int64(30), '007']\"\n2,['5']\n"),
        ("numpy.csv", "user,recs\n1,['30' '007']\n2,[ 5]\n"),
        ("pairs.csv", "user,recs\n1,\"[('30', 0.5), ('007', 0.2)]\"\n2,\"[(5, 1)]\"\n"),
        ("spaces.csv", "customer_id,prediction\n1,30 007\n2,5\n"),
        ("bars.csv", "user,items\n1,30|007\n2,5\n"),
        ("wide.jsonl", '{"user": 1, "items": [30, "007"]}\n{"user": "2", "items": [5]}\n'),
        (
            "objects.jsonl",
            '{"user": 1, "recs": [{"score": 2, "id": 30}, {"id": "007"}]}\n'
            '{"user": 2, "recs": [{"itemId": 5}]}\n',
        ),
        ("wide.parquet", pd.DataFrame({"user": [2, 1, 3], "items": [["5"], ["30", "007"], None]})),
        (
            "spark.parquet",
            pd.DataFrame(
                {
                    "user": [1, 2],
                    "recommendations": [
                        [{"item": "30", "rating": 2}, {"item": "007", "rating": 1}],
                        [{"item": "5", "rating": 2}],
                    ],
                }
            ),
        ),
        ("run", "1 Q0 007 1 0.5 tag\n1\tQ0\t30  2  0.5 tag\n2 Q0 5 1 1 tag\n"),
        (
            "loose.run",
            "# by me\n1 q0 007 1.0 0.1 tag x\n\n1 7 30 2 0.5 tag\n# end\n2 q0 5 1 1 tag\n",
        ),
        ("run.json", '{"1": {"007": 0.1, "30": 2}, "2": {"5": 1}}'),
        ("lists.json", '{"1": [30, "007"], "2": ["5"]}'),
        ("run.txt.gz", "1 Q0 007 1 0.1 tag\r\n1 Q0 30 2 0.5 tag\r\n2 Q0 5 1 1 tag\r\n"),
    ],
)
def test_every_form_gives_the_same_lists(tmp_path, name, content):
    listed = read(tmp_path, name, content)
    assert items_of(listed) == EXPECTED
    assert list(listed.places.place) == [0, 1, 0]


def test_equal_scores_go_by_id_whatever_the_rows_order(tmp_path):
    listed = read(tmp_path, "a.csv", "user,item,score\nu,b,1\nu,c,1\nu,a,1\n")
    assert items_of(listed) == {"u": ["a", "b", "c"]}


def test_a_total_is_nobodys_list(tmp_path):
    assert list(read(tmp_path, "a.csv", "user,item,score\nu,a,2\nTotal,,2\n").lists.user_id) == [
        "u"
    ]


def test_a_skipped_rank_is_an_empty_place(tmp_path):
    listed = read(tmp_path, "a.csv", "user,item,rank\nu,a,1\nu,b,3\n")
    assert list(listed.places.place) == [0, 2]
    assert "1 lists skip a rank" in listed.notes[0]


def test_columns_can_be_named(tmp_path):
    columns = {"user_id": "who", "item_id": "what", "score": "p", "rank": "none"}
    listed = read(tmp_path, "a.csv", "who,what,p,rank\nu,a,1,1\nu,b,2,2\n", columns=columns)
    assert items_of(listed) == {"u": ["b", "a"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("user,item,rank\nv,a,1\nu,b,1\nu,a,1\nu,c,2\n", r"a\.txt: row 4 .* two items at rank 1"),
        ("user,item,rank\nu,a,1\nu,b,\n", "row 3 has a rank that is no whole number"),
        ("user,item,score\nu,a,NaN\n", "row 2 has a score that is not a number"),
        ("user,item,rank\nu,a,1\n,b,2\n", "row 3 has no user id"),
        ("user,item,rank\nu,9.78014E+12,1\n", "rounded by a spreadsheet"),
        ("user,item,rank\nu,a,1,2\n", "row 2 is malformed"),
        ("user,item,score,model\nu,a,1,x\nu,b,2,y\n", "would be mixed.*lists.columns.model"),
        ("user,item,rank\n", "holds no list"),
        ("user,thing,rank\nu,a,1\n", "lists.columns.item_id"),
        ("user,items\nu,[1 2 ... 9]\n", "shortened"),
        ("user,items\nu,a b\nu,c d\n", "row 3 .* two items at rank 1.* called context"),
        ("1 Q0 a 1 0.5 tag\n1 Q0 b 2\n", "row 2 is cut short"),
    ],
)
def test_bad_lists_are_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, "a.txt", content)


def test_served_lists_are_told_apart_by_time_or_by_id(tmp_path):
    rows = "u,a,1,2021-07-01 10:00:00,r\nu,b,2,2021-07-01 10:00:01,r\nu,c,3,2021-07-01 10:00:02,r\n"
    listed = read(tmp_path, "a.csv", f"user,item,rank,time,request_id\n{rows}", "Europe/Paris")
    assert list(listed.lists.time) == [pd.Timestamp("2021-07-01 08:00Z").value]
    with pytest.raises(InputError, match="must have the same time"):
        read(tmp_path, "a.csv", f"user,item,rank,time,other\n{rows}", "UTC")


def test_a_named_order_overrules_a_recognised_one(tmp_path):
    text = "user,item,position,mine\n1,007,1,2\n2,5,1,1\n1,30,2,3\n"
    assert items_of(read(tmp_path, "a.csv", text, columns={"score": "mine"})) == EXPECTED


def test_qrels_as_trec_eval_takes_them(tmp_path):
    (tmp_path / "qrels").write_text("# round 4\n1 4.5 doc#1 2\n1 Q0 b 0 unsure\n")
    judged = read_judgements([tmp_path / "qrels"], Source(events="truth"), [])
    assert judged.to_numpy().tolist() == [["1", "doc#1", 2], ["1", "b", 0]]


@pytest.mark.parametrize(
    "columns", [{"user": "u", "score": [0.9, 4.2], "label": [1, 0]}, {"query": "q", "y": [1, 0]}]
)
def test_a_truth_with_a_doubtful_outcome_is_asked_about(columns):
    with pytest.raises(InputError, match=r"source\.columns\.rating"):
        read_judgements([pd.DataFrame({"item": ["a", "b"], **columns})], Source(events="t"), [])


def test_a_filter_on_judgements_is_not_ignored():
    truth = pd.DataFrame({"user": ["u"], "item": "a", "relevance": 1, "split": "train"})
    with pytest.raises(InputError, match="apply to logs"):
        read_judgements([truth], Source(events="truth", where=["split == test"]), [])


def test_a_misnamed_given_item_is_blamed_on_its_own_option(tmp_path):
    with pytest.raises(InputError, match=r'no column "x", which lists\.columns\.given_item_id'):
        read(tmp_path, "pages.csv", "p,item_id\na,b\n", columns={"given_item_id": "x"})


def test_a_header_is_not_taken_for_the_cause_of_an_error(tmp_path):
    with pytest.raises(InputError, match="no column is recognised as item_id") as refusal:
        read(tmp_path, "odd.csv", "user,recognised as user_id\nu,a\n")
    assert "given_item_id" not in str(refusal.value)


def test_a_message_quotes_a_name_like_an_option_as_it_is(tmp_path):
    with pytest.raises(InputError, match=r"my source\.csv.*lists\.columns\.item_id"):
        read(tmp_path, "my source.csv", "user,thing,rank\nu,a,1\n")
