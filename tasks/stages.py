"""The task of each stage, in the order of the pipeline."""

from recsys.ingest.validation import suite
from recsys.pipeline.analysis import long_tail, online_test, personas, typical_requests
from recsys.pipeline.archetypes import archetypes
from recsys.pipeline.comparison import compare
from recsys.pipeline.evaluation import measure, recommend, split
from recsys.pipeline.gates import gates
from recsys.pipeline.personalize import deliver, export
from recsys.pipeline.planning import plan
from recsys.pipeline.production import imitation, online
from recsys.pipeline.publishing import draw_report
from recsys.pipeline.reading import index_likes, ingest, validate
from recsys.pipeline.tuning import choose_values, trial
from tasks import artifacts as show
from tasks.task import StageTask

# fmt: off
_TASKS = [
    StageTask(ingest, "ingest", "splits", "read the log", show.ingest, meanwhile=suite.load),
    StageTask(index_likes, "likes", "ingest", "index the likes", show.likes),
    StageTask(validate, "validate", "ingest", "validate the log", show.validate),
    StageTask(plan, "plan", "analysis", "choose the contexts", show.plan),
    StageTask(trial, "trial", "tuning", "try {model.title}", show.trial),
    StageTask(choose_values, "tune", "tuning", "choose the values of {label}", show.tune),
    StageTask(export, "export", "personalize",
              "export for {model.title} at {context.name}", show.export),
    StageTask(deliver, "personalize", "personalize",
              "fetch the lists of {order.model.title} at {order.context}", show.deliver),
    StageTask(split, "split", "statistics", "split at {context.name}", show.split),
    StageTask(recommend, "recommend", "models",
              "recommend with {model.title} at {context.name}", show.recommend),
    StageTask(measure, "measure", "metrics",
              "measure {lists.model} at {context.name}", show.measure),
    StageTask(compare, "compare", "report", "compare the models", show.compare),
    StageTask(online, "online", "analysis", "judge production's lists", show.online),
    StageTask(imitation, "imitation", "analysis", "compare with production", show.imitation),
    StageTask(long_tail, "long_tail", "analysis", "trace the long tail", show.long_tail),
    StageTask(online_test, "online_test", "analysis", "size an A/B test", show.online_test),
    StageTask(typical_requests, "requests", "analysis", "pick typical requests", show.requests),
    StageTask(archetypes, "archetypes", "analysis", "find the archetypes", show.archetypes),
    StageTask(personas, "personas", "analysis", "recommend to the personas", show.personas),
    StageTask(gates, "gates", "gates", "check the gates", show.gates, reusable=False),
    StageTask(draw_report, "report", "report", "draw the report", show.report),
]
# fmt: on
TASKS = {task.function: task for task in _TASKS}
