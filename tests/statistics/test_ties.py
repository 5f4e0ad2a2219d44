import numpy as np
from scipy import stats

from recsys.display.sentences import by_question
from recsys.statistics.headline import headline, more_dates
from tests.statistics.studies import judged

NOISE = np.random.default_rng(0).uniform(0, 0.1, 100)
WAVERING = [0.03, -0.02, 0.04, -0.01, 0.02]


def model(level, shifts=(0,) * 5):
    return [NOISE + level + shift for shift in shifts]


def test_the_baseline_is_kept_until_it_is_beaten():
    answer = headline(*judged({"pop": model(0.3), "new": model(0.3, WAVERING)}))
    said = by_question(answer)

    assert said["What to ship"][1].startswith('Meanwhile keep "pop", the baseline')
    assert f"about {answer.more_dates} more dates would settle" in said["How sure"][-1]


def test_a_beaten_baseline_gives_way_to_the_leader():
    answer = headline(*judged({"pop": model(0), "a": model(0.3), "b": model(0.3, WAVERING)}))
    assert by_question(answer)["What to ship"][1].startswith('Meanwhile use "b": it leads')


def test_no_number_of_dates_tells_twins_apart():
    answer = headline(*judged({"a": model(0.3), "b": model(0.3)}))
    assert answer.more_dates is None and "hardly settle" in by_question(answer)["How sure"][-1]


def test_the_advised_dates_find_a_lead_of_that_size_four_times_in_five():
    lead, spread = 0.5, 1
    dates = 7 + more_dates(lead, stats.t.ppf(0.975, 6) * spread / np.sqrt(7), 7, rivals=3)
    gaps = np.random.default_rng(0).normal(lead, spread, (dates, 2000))
    assert 0.77 < np.mean(stats.ttest_1samp(gaps, 0).pvalue < 0.05 / 3) < 0.85
