"""A study declares every option once, for the YAML file, the flags and the Prefect UI's form."""

from collections import Counter
from collections.abc import Sequence
from functools import reduce
from operator import or_
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    ValidationInfo,
    field_validator,
    model_serializer,
    model_validator,
)

from recsys.analysis.archetypes import Archetypes
from recsys.analysis.personas import Persona
from recsys.config.form import checking, suggesting, usual_first
from recsys.config.limits import TimeLimit
from recsys.config.options import Options, nearest, validated
from recsys.config.redaction import keyed_digest, placeholder, with_secrets, without_secrets
from recsys.config.yaml_text import read_options
from recsys.errors import InputError
from recsys.gates.options import BlockName, Gates
from recsys.ingest.locations import LOCATION_OPTIONS
from recsys.ingest.source import Source, origin
from recsys.ingest.validation.expectations import Expectation
from recsys.log import NEW_PERIOD
from recsys.metrics.accuracy import auc
from recsys.metrics.own import OwnMetric, OwnMetrics
from recsys.metrics.registry import METRICS, at_cutoffs, check_cutoffs, declared, metric_named
from recsys.models.combined.members import members_first, models_in, with_members
from recsys.models.model import Model
from recsys.models.registry import MODELS, USUAL_NAMES, default_models
from recsys.online.options import Production
from recsys.periods import LENGTHS, Length
from recsys.personalize.model import Account, Personalize
from recsys.ranking.lists import Layouts
from recsys.senscritique import Scrape
from recsys.splits.context import BY_GAIN
from recsys.splits.holdout import Given, LeaveLastOut, RandomSplit, Stratified
from recsys.splits.scope import Catalogue, Scope
from recsys.splits.split import ONE_OR_MANY, Plan, Split
from recsys.splits.temporal import Temporal
from recsys.statistics.results import ComparisonSpec
from recsys.statistics.segments import Segments
from recsys.store.exports import Export
from recsys.store.keys import digest
from recsys.store.retention import Retention
from recsys.store.workspace import Workspace
from recsys.surfaces import DEFAULT_SURFACE, SurfaceName, surface_named
from recsys.training.pool import Pool

MOST_MODELS = 100
_DECIDING = [name for name, one in METRICS.items() if one.can_decide]
_WINDOW = checking("window", LENGTHS, "Write a length of time such as 12h, 7d, 2w, 3mo or 1y.")


def _one_of(choices: Sequence[type[Options]], key: str, noun: str, default: str = "") -> Any:
    """Make a union that is told apart by one key. A bare word stands for that key's value."""
    names = [choice.model_fields[key].default for choice in choices]

    def spell_out(given: Any) -> Any:
        spelt = {key: given} if isinstance(given, str) else given
        if not isinstance(spelt, dict):
            return spelt
        name = str(spelt.get(key, default))
        if name not in names:
            problem = f'unknown {noun} "{name}"' if name else f"a {noun} needs a {key}"
            raise ValueError(f"{problem}. {nearest(name, names)}")
        return spelt | {key: name}

    return Annotated[reduce(or_, choices), Field(discriminator=key), BeforeValidator(spell_out)]


if TYPE_CHECKING:
    AnyModel = Model
    AnySplit = Split
else:
    AnyModel = _one_of([*MODELS, Personalize], "name", "model")
    AnySplit = _one_of(
        [Temporal, RandomSplit, Stratified, LeaveLastOut, Given], "kind", "split", "temporal"
    )


class Schedule(Options):
    """When `recsys serve` runs the study, and for how long. A new time needs a restart."""

    cron: str = Field("0 3 * * *", max_length=200)
    """Minute, hour, day of the month, month and day of the week."""
    timezone: str | None = Field(None, max_length=100)
    """The zone of that clock, such as Europe/Paris. Empty: the source's."""
    time_limit: TimeLimit = "12h"
    """A night that takes longer is stopped, and fails. For example 30m or 2h."""
    notify: BlockName | None = None
    """The Prefect notification block that gets each night's verdict, as `slack-webhook/team`."""


class Tracking(Options):
    """Where MLflow keeps each run. The variable MLFLOW_TRACKING_URI names the server."""

    experiment: str = Field(min_length=1, max_length=250)
    """The name of the MLflow experiment, which is created if need be."""


class Study(Options):
    """What to evaluate, and how. Only the source is required."""

    model_config = ConfigDict(json_schema_extra=usual_first)

    source: Source
    """The log, its catalogue and its users."""
    title: str | None = Field(None, max_length=200)
    """The heading of the report."""
    surface: SurfaceName | None = None
    """Where the lists are shown. Empty: `home`, unless the log is of anonymous visits."""
    like_above: float | None = None
    """A score above this is a like. Empty: it follows the scale of the scores."""
    target: Annotated[list[str], ONE_OR_MANY] = Field([], max_length=100)
    """The types of event that can be truth, such as purchase. Empty: all that are likes."""
    catalogue: Catalogue = "seen"
    """What can be listed: the items that someone has had, or also any that is `released`."""
    pool: Pool | None = None
    """Limit the lists and the truth to some items, such as the new ones or a campaign's."""
    repeats: bool | None = None
    """Whether an item may be recommended to someone who had it. Empty: chosen from the log."""
    split: AnySplit = Field(Temporal(), json_schema_extra=_WINDOW)
    """How the log is divided into training and test events."""
    max_requests: int | None = Field(None, ge=1)
    """The most lists to test at one date. Above it, a sample of users is tested. Empty: 100,000,
    or no limit on `home`."""
    layouts: Layouts = Layouts()
    """The length of the ranked list, and the size of the page with a shelf for each category."""
    models: list[AnyModel] = Field([], max_length=MOST_MODELS)
    """The models to compare. Empty: the default set."""
    adjusted_models: list[AnyModel] = Field([], max_length=MOST_MODELS)
    """Changes to the default models, if `models` is empty. An entry such as `{name: als, factors:
    32}` replaces the default model of that name, or is added if there is none."""
    baseline: str | None = None
    """The label of the model to beat. Empty: `popular`; on slates, `most_liked`."""
    own_metrics: OwnMetrics = Field([], max_length=20)
    """Metrics of your own, each a function in a file."""
    metric: str = Field("ndcg", json_schema_extra=suggesting(_DECIDING))
    """The metric that decides the headline, tuning and gates."""
    retune: bool = False
    """Search again for the models that have `tune`, in place of keeping an earlier run's values."""
    cutoffs: list[Annotated[int, Field(ge=1, le=1000)]] = Field([], max_length=10)
    """Also measure the first places of the top list: 10 gives ndcg@10, recall@10 and so on."""
    new_period: Length = NEW_PERIOD
    """For `recall_new`, an item is new if it had no event until this long before the pivot."""
    segments: Segments = Segments()
    """The groups of users for which every metric is also given."""
    production: Production | None = None
    """A log of what was really served: reads its A/B test, and tests models for imitating it."""
    archetypes: Archetypes = Archetypes()
    """Clusters of users with like tastes, each with its metrics and its pages."""
    personas: list[Persona] = Field([], max_length=20)
    """Made-up people, to see what each model would show them."""
    gates: Gates = Gates()
    """What must hold for the run to pass."""
    expectations: list[Expectation] = Field([], max_length=200)
    """Your own Great Expectations checks on the events, items and users."""
    personalize: Account = Account()
    """Where Amazon Personalize runs, and how many trainings a run may pay for."""
    scrape: Scrape | None = None
    """What to collect from SensCritique: by `recsys scrape study.yaml`, or each night."""
    export: Export | None = None
    """Where a night, or `evaluate --export`, writes the lists of the model to ship."""
    mlflow: Tracking | None = None
    """Log each run's metrics, options and report to MLflow."""
    schedule: Schedule = Schedule()
    """When `recsys serve` runs the study."""
    retention: Retention = Retention()
    """What stays on disk after each run."""

    _file: Path | None = PrivateAttr(None)

    @model_serializer(mode="wrap", when_used="json")
    def _without_secrets(
        self, serialise: SerializerFunctionWrapHandler, info: SerializationInfo
    ) -> Any:
        """JSON is what manifests and Prefect's records hold. The context may give a `key`."""
        variables = {name: text for one in self.models for name, text in one.variables.items()}
        return without_secrets(serialise(self), (info.context or {}).get("key"), variables)

    @field_validator("metric")
    @classmethod
    def _known_metric(cls, name: str, info: ValidationInfo) -> str:
        if "own_metrics" not in info.data:  # They have an error of their own.
            return name
        metric = metric_named(name, info.data["own_metrics"])
        if not metric.decides:
            raise ValueError(
                f'"{name}" cannot decide: a list of items that nobody knows would do best. '
                "Give it a floor in the gates."
            )
        if not metric.can_decide:
            raise ValueError(f'"{name}" cannot decide: it must judge each user\'s top list.')
        return name

    @model_validator(mode="after")
    def _metrics_can_be_measured(self) -> Self:
        self.gates.check_metrics(self.own_metrics)
        if (
            auc.__name__ in (self.metric, *self.gates.metrics)
            and not surface_named(self.surface).has_slates
        ):
            raise ValueError("auc judges the order of what was really shown. Set surface: slate.")
        check_cutoffs(self.extra_metrics, self.layouts.top, self.own_metrics)
        return self

    @model_validator(mode="after")
    def _distinct_labels(self) -> Self:
        if self.models and self.adjusted_models:
            raise ValueError("adjusted_models changes the default set. Put them in models.")
        if any(not model.title == model.name in USUAL_NAMES for model in self.adjusted_models):
            raise ValueError(f"adjusted_models takes only {', '.join(USUAL_NAMES)}, unlabelled.")
        chosen = self._models(self.repeats is not False, self.surface)
        labels = [model.title for model in chosen]
        for label, count in Counter(labels).items():
            if count > 1:
                raise ValueError(f'{count} models are called "{label}". Give each its own label.')
        try:
            members_first(chosen)
        except InputError as error:
            raise ValueError(str(error)) from None
        self.gates.check_models(labels)
        named = {"the baseline": self.baseline, "export.model": self.export and self.export.model}
        for option, title in named.items():
            if isinstance(title, str) and title not in labels:
                cure = nearest(title, labels)
                raise ValueError(f'{option} "{title}" is not among the models. {cure}')
        return self

    @property
    def scope(self) -> Scope:
        pool = self.pool and self.pool.rule(self.source)
        return Scope(
            target=tuple(self.target),
            catalogue=self.catalogue,
            pool=pool,
            new_period=self.new_period,
        )

    @property
    def pool_version(self) -> str | None:
        """This digest follows the ids in the pool's file, and not the file's name."""
        return digest(self.scope.pool) if self.pool else None

    @property
    def extra_metrics(self) -> list[str]:
        """The study needs these metrics beyond the usual ones, such as `ndcg@10`."""
        cut, usual = at_cutoffs(self.cutoffs, self.own_metrics), declared(self.own_metrics)
        names = dict.fromkeys([*cut, self.metric, *self.gates.metrics])
        return [name for name in names if name not in usual]

    @property
    def deciding_own(self) -> OwnMetric | None:
        """This is the study's `metric` if that is one of its `own_metrics`, and else None."""
        name = self.metric.partition("@")[0]
        return next((one for one in self.own_metrics if one.name == name), None)

    def check_value(self) -> None:
        """Refuse a metric by value in a log with none.

        This is no validator, because the library adds the source after validation.
        """
        if self.metric.partition("@")[0] in BY_GAIN and not self.source.value:
            raise InputError(
                f'metric is "{self.metric}", and nothing says what a like is worth. Set '
                "source.value to a column such as the price, or to rating."
            )

    def heading(self, run_id: str, workspace: Workspace) -> dict[str, Any]:
        """Start a run's manifest with all that decides which runs it can be compared with."""
        return {
            "id": run_id,
            "origin": keyed_digest(origin(self.source), workspace.secret),
            "study": self.record(workspace.secret),
            "own_metric": self.deciding_own and self.deciding_own.version(),
            "value_share": True,  # Earlier runs had another `value_recall` for single truths.
            "pool": self.pool_version,
            "study_file": self._file and str(self._file),
            "addresses": placeholder(self.addresses, workspace.secret),
        }

    def record(self, key: bytes | None = None) -> dict[str, Any]:
        """Write the study as JSON. With a workspace's key, a withheld value leaves a digest."""
        return self.model_dump(mode="json", context={"key": key})

    @property
    def addresses(self) -> list[str]:
        """The log is read from these URLs."""
        places = *(getattr(self.source, name) for name in LOCATION_OPTIONS), self.split.held_out
        return [place for place in places if place and "://" in place]

    def restore(self, options: dict[str, Any], key: bytes | None = None) -> dict[str, Any]:
        """Put this study's secrets back where they belong in options that were recorded."""
        return dict(with_secrets(options, self.record(key), self.model_dump()))

    def read_from(self, file: Path) -> Self:
        """Give a copy that knows the file from which its secrets can be read again."""
        study = self.model_copy()
        study._file = file.absolute()
        return study

    def comparison_spec(self, measured: list[str], dated: bool) -> ComparisonSpec:
        """State what the verdict must answer about the models that have results."""
        return ComparisonSpec(
            models=[model.title for model in self.models if model.title in measured],
            baseline=str(self.baseline),
            metric=self.metric,
            dated=dated,
            surface=self.surface or DEFAULT_SURFACE,
            own=self.own_metrics,
            segments=self.segments,
            flattered=[
                model.title
                for model in self.models
                if any(one.by_position for one in models_in(with_members(model, self.models)))
            ],
        )

    def with_scale(self, scale: str | None, like_above: float | None) -> Self:
        """Give the study with what the scores decided written out."""
        source = self.source.model_copy(update={"scale": scale})
        return self.model_copy(update={"source": source, "like_above": like_above})

    def _models(self, repeats: bool, surface: SurfaceName | None) -> list[Model]:
        usual = [*default_models(repeats or bool(self.target), surface), *self.adjusted_models]
        return self.models or list({model.title: model for model in usual}.values())

    def _without_positions(self, models: list[Model]) -> list[Model]:
        """Drop the default models that need positions, and refuse one that the study names."""
        for model in models:
            if model.by_position and (self.models or model.title == self.baseline):
                raise InputError(
                    f'Model "{model.title}" needs surface: slate, and the position in which each '
                    "item was shown. Name that column in source.columns.position."
                )
        return [model for model in models if not model.by_position]

    def with_plan(self, plan: Plan) -> Self:
        """Give the study with all else that the data decided written out."""
        models = [one.judged_by(self.metric) for one in self._models(plan.repeats, plan.surface)]
        if not plan.positions:
            models = self._without_positions(models)
        name = surface_named(plan.surface).baseline
        usual = min(models, key=lambda one: (one.title != name, one.name != name, one.by_position))
        settled = {
            "surface": plan.surface,
            "repeats": plan.repeats,
            "split": self.split.model_copy(update={"window": plan.window} if plan.window else {}),
            "models": models,
            "adjusted_models": [],
            "baseline": self.baseline or usual.title,
        }
        return self.model_copy(update=settled)


def load_study(path: str | Path) -> Study:
    path = Path(path)
    return build_study(read_options(path), path.resolve().parent, path.name).read_from(path)


def build_study(options: dict[str, Any], base: Path, origin: str) -> Study:
    return validated(Study, options, origin, base)
