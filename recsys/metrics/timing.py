"""What does the model cost? The stage that fits it records these."""

from recsys.metrics.registry import METRICS, Metric

_MEANINGS = {
    "fit_seconds": "Seconds to fit the model, without compilation, queueing or I/O.",
    "recommend_seconds": "Seconds to make both layouts for every request of a context.",
    "request_p50_seconds": "Median seconds to make both layouts for one request alone.",
    "request_p95_seconds": "Seconds within which 95% of single requests were answered.",
}
METRICS.update({name: Metric(name, text, "lower", "run") for name, text in _MEANINGS.items()})
