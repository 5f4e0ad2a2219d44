from types import SimpleNamespace

import pytest

from recsys.personalize.service_metrics import metrics_table
from recsys.report.sections import details
from recsys.report.templating import render


@pytest.mark.parametrize(
    ("host", "caption"),
    [
        ("personalize.eu-west-1.amazonaws.com", "cannot be compared with metrics at a pivot"),
        ("127.0.0.1", "which is not Amazon Personalize"),
    ],
)
def test_the_services_own_metrics_come_with_their_origin(host, caption):
    own = metrics_table(
        {"metrics": {"precision_at_5": 0.125}, "endpoint": host}, "2021-07-15", "aws"
    )
    found = SimpleNamespace(service_metrics=own, study=None, headline=None)
    shown = render("section", name="service", found=found, details=details)

    assert caption in shown and "precision_at_5" in shown.striptags() and "0.125" in shown
