from recsys.display.sentences import by_question
from recsys.statistics.headline import headline
from tests.statistics.studies import judged
from tests.statistics.test_ties import WAVERING, model


def test_an_interval_that_ends_at_zero_does_not_read_as_a_gain():
    answer = headline(*judged({"pop": model(0.3), "new": model(0.3, WAVERING)}))
    gap = answer.against_baseline.model_copy(update={"low": 0.0})
    said = by_question(answer.model_copy(update={"against_baseline": gap}))["By how much"]

    assert any("(95% interval 0% to +" in one for one in said)
