"""`recsys recommend` fits one model on the whole log, and asks it for today's lists.

It takes its study from the latest run, or completes it from that run.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from recsys.config.options import nearest
from recsys.config.redaction import (
    PLACEHOLDER,
    from_record,
    keyed_digest,
    placeholder,
    recorded_params,
    redacted,
    with_known_params,
)
from recsys.errors import InputError
from recsys.history.protocol import nights
from recsys.ingest.source import origin
from recsys.ingest.tables.likes import like_threshold
from recsys.ingest.tables.sampling import expect_in_sample
from recsys.log import Log, local_time
from recsys.models.builtin.again import Again
from recsys.models.builtin.item_knn import ItemKnn
from recsys.models.builtin.rp3beta import Rp3Beta
from recsys.models.combined.members import with_members
from recsys.models.combined.switch import Switch
from recsys.models.model import Model
from recsys.models.python.model import Python
from recsys.models.registry import MODELS
from recsys.models.suggestions import CannotReactError, all_known, suggest, suggest_with
from recsys.pipeline.prepare import prepare_whole_log
from recsys.pipeline.stage import Job
from recsys.pipeline.stages.read import read
from recsys.statistics.results import ranked_models
from recsys.statistics.segments import SegmentRules
from recsys.store.runs import Run, list_runs
from recsys.store.workspace import Workspace
from recsys.study import Study, build_study, load_study
from recsys.surfaces import DEFAULT_SURFACE, surface_named, surface_suffix
from recsys.surfaces.choice import surface_for_items
from recsys.training.data import Training


def todays_lists(
    job: Job,
    study: Study,
    run: Run | None,
    label: str | None,
    user_ids: list[str],
    item_ids: list[str],
    page: bool,
) -> pd.DataFrame:
    """Make the lists of these users or items, by the model of that `label` or the `run`'s."""
    expect_in_sample(user_ids, study.source.sample)
    prepared, study = prepare_whole_log(job, study)
    study = with_members_joined(study, log := prepared.log.load())
    if item_ids:
        choices = choose_for_items(study, run, label)
        surface = surface_for_items(len(item_ids), bool(user_ids))
    else:
        choices, surface = [choose_model(study, run, label)], study.surface or DEFAULT_SURFACE
    past = all_known(log, bool(study.repeats), job.now, surface)
    for model, why in choices:
        job.say(model_note(model, why, past))
        try:
            if item_ids:
                table, notes = suggest_with(model, past, study.layouts, item_ids, user_ids, page)
            else:
                table, notes = suggest(model, past, study.layouts, user_ids, page)
            break
        except CannotReactError:
            if label is not None:
                raise
            job.say(f'Model "{model.title}" cannot react to an item, so it is passed over.')
    job.say(*notes)
    return table


def with_members_joined(study: Study, log: Log) -> Study:
    """Give the study with models that can each be fitted alone, on this log."""
    rules = None
    if any(isinstance(model, Switch) for model in study.models):
        rules = SegmentRules.of(log.users, study.segments, log.events.user)
        rules.check(study.models, log.users, study.surface or DEFAULT_SURFACE, log.timed)
    models = [with_members(model, study.models, rules) for model in study.models]
    return study.model_copy(update={"models": models})


def model_note(model: Model, why: str, past: Training) -> str:
    """Say which model makes the lists, why, and how recent its events are."""
    until = f", from events up to {local_time(past.pivot, past.timezone):%Y-%m-%d %H:%M}"
    return f"Model: {model.title} ({why}){until if past.timed else ''}."


_CURE = "--model chooses another"


def advice_of(run: Run) -> tuple[str | None, str]:
    """Give the label of the model that a run's answer advises, if any, and the reason."""
    answer = run.manifest().get("headline", {})
    leader, metric = answer.get("leader"), answer.get("metric")
    where = f"run {run.id}{surface_suffix(answer.get('surface'))}"
    if answer.get("outcome") != "tie":
        kind = "only model" if answer.get("outcome") == "alone" else f"best by {metric}"
        return leader, f"the {kind} in {where}"
    # The first release advised nothing in a tie.
    unbeaten = answer["baseline"] in (leader, *answer["tied"])
    label = answer.get("meanwhile") or (answer["baseline"] if unbeaten else leader)
    advice = "keep the baseline" if unbeaten else "use the leader"
    if not unbeaten and label != leader:
        advice = f"use this model, which ties with {leader} in under half the time"
    return label, f"no clear winner by {metric} in {where}, and its answer is to {advice}"


def choose_model(study: Study, run: Run | None, label: str | None) -> tuple[Model, str]:
    """Choose the model that is asked for, or else the one that the run advises, and say why."""
    if label is not None:
        return _named(study, label).judged_by(study.metric), "as asked"
    if run and (ranked := best_first(study, run)):
        advised, why = advice_of(run)
        best = f"the best by {study.metric} in run {run.id}"
        if advised is None or study.metric != run.manifest()["study"]["metric"]:
            return ranked[0], best
        if advised in (usable := _usable(study)):
            return usable[advised], why
        return ranked[0], f"{best} that this study can fit; the answer advises {advised}"
    untried = [*_usable(study).values(), Again() if study.repeats else Rp3Beta()]
    return untried[0], f"no run has compared models here; {_CURE}"


def choose_for_items(study: Study, run: Run | None, label: str | None) -> list[tuple[Model, str]]:
    """List the models to try in turn, as only a fit shows whether a user's can react to an item.

    The best on a home page may ignore the items, so only a run of a like surface has a say.
    """
    if label is not None:
        return [choose_model(study, run, label)]
    if run is None or not surface_named(run.manifest()["study"].get("surface")).takes_items:
        return [(ItemKnn(), f"no run of a product page or basket to go by; {_CURE}")]
    first, why = choose_model(study, run, None)
    next_best = f"the best that can, by {study.metric} in run {run.id}"
    return [
        (first, why),
        *((model, next_best) for model in best_first(study, run) if model.title != first.title),
        (ItemKnn(), f"no model of run {run.id} can; {_CURE}"),
    ]


def _named(study: Study, label: str) -> Model:
    titled = {model.title: model for model in study.models or study.adjusted_models}
    names = [model.model_fields["name"].default for model in MODELS]
    if label not in [*titled, *names]:
        raise InputError(f'--model: there is no "{label}". {nearest(label, [*titled, *names])}')
    options = {"source": "unused", "models": [label]}
    model = titled.get(label) or build_study(options, Path.cwd(), "--model").models[0]
    if not model.fits_here:
        raise InputError(f'"{label}" is trained elsewhere, so it has no lists for today.')
    return model


def _usable(study: Study) -> dict[str, Model]:
    return {one.title: one.judged_by(study.metric) for one in study.models if one.fits_here}


def best_first(study: Study, run: Run) -> list[Model]:
    """List the study's models that the run judged and that can be fitted here."""
    usable = _usable(study)
    ranked = ranked_models(run.frame("metrics"), study.metric, own=study.own_metrics)
    return [usable[title] for title in ranked.index if title in usable]


def study_from_latest_run(
    workspace: Workspace, study: Study | None, surface: str | None = None
) -> tuple[Study, Run | None]:
    """Give the study with its gaps filled from the latest run of its log, and that run.

    With no study, the latest run of any log gives the whole study. Trials are passed over.
    """
    key = workspace.secret
    place = keyed_digest(origin(study.source), key) if study else None
    if run := _latest_run(workspace, place, surface or (study.surface if study else None)):
        return _completed(study, _study_of(run, key)) if study else _whole_study(run, key), run
    if study is None:
        raise InputError(
            f"{workspace.root} has no run to take the source from. Name a SOURCE, choose the "
            "workspace with --out, or run `recsys evaluate` first."
        )
    if moved := _run_before_a_move(workspace, study):
        return _completed(study, _study_of(moved, workspace.secret)), moved
    return study, None


def _latest_run(workspace: Workspace, place: str | None, surface: str | None) -> Run | None:
    """Find the latest run of a log on the surface, or else its latest run on any."""
    latest = None
    for run in reversed(list_runs(workspace)):
        if (manifest := run.readable_manifest()) is None or manifest.get("trial"):
            continue
        if place in (None, manifest.get("origin")):
            tested = surface_named(manifest["study"].get("surface"))
            if surface is None or tested is surface_named(surface):
                return run
            latest, place = latest or run, manifest.get("origin")
    return latest


def _run_before_a_move(workspace: Workspace, study: Study) -> Run | None:
    """No run read the log at this place, so only its events can tell."""
    if list_runs(workspace):
        with suppress(InputError), Job(workspace) as job:
            name = read(job, study.source, study.like_above, (), study.split.held_out).log_id
            runs = (run for run, one in nights(workspace) if one["log"]["name"] == name)
            return next(runs, None)
    return None


def _study_of(run: Run, key: bytes) -> Study:
    """What the run did not record comes from the study's file, where that still has it."""
    manifest = run.as_written()
    options = manifest["study"]
    if file := manifest.get("study_file"):
        with suppress(InputError):  # Only the source or the model that lacks something is refused.
            written = load_study(file)
            options = written.restore(with_known_params(options, written.record(key), key), key)
            options["models"] = [_with_choices(one, written, key) for one in options["models"]]
    models = [
        one | {"params": from_record(one["params"])} if "params" in one else one
        for one in options["models"]
    ]
    return build_study(options | {"models": models}, run.folder, f"run {run.id}")


def _with_choices(model: dict[str, Any], written: Study, key: bytes) -> dict[str, Any]:
    """A tuned value that the run did not record is one of the file's `choices`."""
    for own in written.models:
        same = (own.name, own.label) == (model["name"], model.get("label"))
        if same and isinstance(own, Python) and own.tune:
            found = {
                name: choice
                for name, among in own.tune.params.items()
                for choice in among.choices
                if recorded_params({name: choice}, key, {}).items() <= model["params"].items()
                or placeholder(choice, key) == model["params"].get(name)  # Releases withheld more.
            }
            return model | {"params": model["params"] | found}
    return model


def _whole_study(run: Run, key: bytes) -> Study:
    study = _study_of(run, key)
    source = study.source
    if study.addresses and placeholder(study.addresses, key) != run.manifest().get("addresses"):
        lost = f"the password or query of {redacted(study.addresses[0])}"
    elif PLACEHOLDER.search(f"{source.query} {source.items_query} {source.users_query}"):
        lost = "a SQL query that holds credentials"
    else:
        return _with_likes_open(study, run)
    raise InputError(
        f"Run {run.id} did not record {lost}, and no study's file has it as it was then. "
        "Name the source or the study.yaml again."
    )


def _with_likes_open(study: Study, run: Run) -> Study:
    """A run records `like_above` even where the scale gave it, and the study did not."""
    chosen = run.manifest().get("choices", {}).get("like_above", {})
    if (chosen.get("value"), chosen.get("reason")) == like_threshold(study.source.scale, None):
        return study.model_copy(update={"like_above": None})
    return study


def _completed(study: Study, ran: Study) -> Study:
    """A source that is named is read as it is named, so the run gives only what makes lists.

    A model that is to be tuned takes the values that the run found.
    """
    found = {(model.title, model.name): model for model in ran.models}
    models = [found.get((one.title, one.name), one) if one.tune else one for one in study.models]
    adjusted = {model.title: model for model in [*ran.models, *study.adjusted_models]}
    filled: dict[str, Any] = {"models": models or [*adjusted.values()], "adjusted_models": []}
    if "metric" not in study.model_fields_set:
        filled |= {"metric": ran.metric, "own_metrics": ran.own_metrics}
    if not study.models and "segments" not in study.model_fields_set:
        filled["segments"] = ran.segments  # A switch of the run goes by them.
    if study.model_fields_set == {"source"}:
        shelves = ran.layouts.shelves if ran.source.items == study.source.items else []
        filled["layouts"] = ran.layouts.model_copy(update={"shelves": shelves})
    return study.model_copy(update=filled)
