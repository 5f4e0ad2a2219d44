"""Every sentence of a verdict is written here. Sentences hold users' labels, and are not markup."""

from collections.abc import Iterator
from typing import Any

from recsys.statistics.comparisons import BETTER
from recsys.statistics.headline import MOST_DATES, Difference, Headline, WeakPoint
from recsys.statistics.paired import FEWEST_DATES, FEWEST_USERS
from recsys.statistics.segments import BUILT_IN_GROUPINGS, COLD, OTHER, UNKNOWN, Segments
from recsys.statistics.tails import Concentration
from recsys.surfaces import SurfaceName, surface_named
from recsys.surfaces.surface import Wording, level_text
from recsys.text import RELATIONS, counted, duration, interval_text, number, percent

MOST_WEAK_POINTS = 4
_LOWER = " (lower is better)"


def sentences(headline: Headline) -> list[str]:
    """Give the answer first, and then its grounds, its limits and its cost."""
    return [sentence for said in by_question(headline).values() for sentence in said]


def by_question(headline: Headline) -> dict[str, list[str]]:
    """Group the sentences under the question that each answers."""
    if headline.outcome == "none":
        return {
            "What to ship": [f"There is no verdict: no model has a value for {headline.metric}."]
        }
    questions = {
        "What to ship": [_answer, _on_ndcg, _meanwhile, _fallback],
        "By how much": [_rivals, _warm],
        "Where it loses": [_weak_points, _cold, _new_to_session],
        "How sure": [_chance, _the_few, _scope, _more_dates, _surface],
        "What it costs": [_cost],
    }
    return {
        question: [sentence for part in parts for sentence in part(headline)]
        for question, parts in questions.items()
    }


def weakness(headline: Headline, point: WeakPoint) -> str:
    values = f"{number(point.value)} against {number(point.rival_value)}"
    than = f"than {point.rival}"
    lower = point.value > point.rival_value
    if point.kind == "segment":
        who = segment_text(point.segment, headline.surface, headline.segments)
        what = f"is worse {than} among {who}"
        values = f"{point.metric} {values}{_LOWER * lower}"
    elif point.kind == "items":
        what, values = f"is worse {than} on {item_group(point.metric)}", f"recall {values}"
    else:
        what = f"{SHORTFALLS.get(point.metric, f'has a worse {point.metric}')} {than}"
        values += f" ({point.metric}; {'lower' if lower else 'higher'} is better)"
    when = ", on these dates" if headline.dated and point.these_dates_only else ""
    return f"{headline.leader} {what}{when}: {values}."


def concentration(found: Concentration) -> str:
    make = "makes" if found.few == 1 else "make"
    return (
        f"Just {found.few:,} of the {found.users:,} users {make} {percent(found.share)} of "
        f"the {found.metric} of {found.model}{', signs aside' * found.signed}."
    )


def all_told(headline: Headline) -> str:
    return f"{headline.leader} has {len(headline.weak_points)} weak points in all: see the report."


def truth_notes(
    contexts: list[dict[str, Any]], surface: SurfaceName, above: float = 0
) -> list[str]:
    """Say what share of the truth no model could show, from the facts of each context."""
    notes, outside = [], surface_named(surface).wording.outside
    places = {
        "truth_outside_catalogue": f"outside the catalogue, {outside}",
        "truth_on_no_shelf": "on no shelf, which no page can show. They count as misses",
    }
    for fact, where in places.items():
        known = [(one[fact], one["truth_pairs"]) for one in contexts if one[fact] is not None]
        missed = sum(share * n for share, n in known) / max(sum(n for _, n in known), 1)
        if missed > above:
            share = percent(missed).replace("<", "Under").replace(">", "Over")
            notes.append(f"{share} of the test likes are of items {where}.")
    return notes


def _answer(headline: Headline) -> Iterator[str]:
    score = f"{headline.metric} {number(headline.value or 0)}{_LOWER * headline.lower_is_better}"
    only = headline.dated and headline.wins_these_dates_only
    if headline.outcome == "alone":
        yield f"{headline.leader} has {score}. There is no other model to compare it with."
    elif headline.outcome == "winner":
        when = " on these dates" if only else ""
        yield f"{headline.leader} is the best model{when}, with {score}."
    else:
        yield (
            f"There is no clear winner. {headline.leader} leads with {score}, but is not clearly "
            f"better than {listed(headline.tied, 'or')}."
        )


def _on_ndcg(headline: Headline) -> Iterator[str]:
    if other := headline.on_ndcg:
        why = f"As {headline.metric} cannot decide, here is the verdict on ndcg, which varies less."
        yield " ".join([why, *_answer(other)])


def _meanwhile(headline: Headline) -> Iterator[str]:
    model, baseline = headline.meanwhile, headline.baseline
    if model == baseline:
        yield f"Meanwhile keep {baseline}, the baseline: no model is clearly the one to replace it."
    elif model:
        why = "it leads" if model == headline.leader else "it takes under half the leader's time"
        beats = "" if headline.baseline_failed else f", and clearly beats {baseline}"
        yield f"Meanwhile use {model}: {why}{beats}."


def _fallback(headline: Headline) -> Iterator[str]:
    much = headline.much_fallback
    if shares := [f"{percent(share)} of the lists of {model}" for model, share in much.items()]:
        yield (
            f"The fallback order, which is the most liked items of late, makes "
            f"{listed(shares, 'and')}. A model gets that order where it has nothing to say, so "
            "that much of its result is not its own."
        )


def _more_dates(headline: Headline) -> Iterator[str]:
    gap, count = headline.runner_up, headline.more_dates
    if not (headline.tied and headline.dated and gap and gap.distinct_users >= FEWEST_USERS):
        return
    if count:
        yield (
            f"If the lead keeps its size, about {counted(count, 'more date')} would settle "
            f"the tie: {headline.contexts + count} contexts in all."
        )
    else:
        yield f"The lead is so small that even {MOST_DATES} more dates would hardly settle the tie."


def _rivals(headline: Headline) -> Iterator[str]:
    roles: dict[Difference, list[str]] = {}
    plain, personalising = _words(headline).unpersonalised, _words(headline).personalising
    for gap, role in [
        (headline.runner_up, "the runner-up"),
        (headline.against_baseline, "the baseline"),
        (headline.against_unpersonalised, f"the best {plain}"),
    ]:
        if gap:
            roles.setdefault(gap, []).append(role)
    for gap, names in roles.items():
        lead_in = ["", "which is both ", "which is "][len(names) - 1]
        rival = f"{gap.baseline}, {lead_in}{listed(names, 'and')}"
        subject = headline.leader if headline.tied or headline.much_fallback else "It"
        yield f"{subject} {RELATIONS[gap.verdict]} {rival}: {_size(gap)}."
    if headline.baseline_failed:
        yield f"The baseline, {headline.baseline}, has no results, so nothing is compared with it."
    if headline.best_unpersonalised is None:
        yield f"No {plain} has results. Add popular to see what {personalising} gains."
    elif headline.best_unpersonalised == headline.leader and headline.runner_up:
        blind = f"{headline.leader} {_words(headline).is_blind}"
        yield f"{blind}: nothing here shows that {personalising} pays."


def _new_to_session(headline: Headline) -> Iterator[str]:
    recalls, leader = headline.new_to_session, headline.leader
    if recalls and headline.metric != "recall_new_to_session":
        best = max(recalls, key=lambda model: (recalls[model], model == leader))
        other = f", against {number(recalls[leader])} for {leader}" if leader in recalls else ""
        yield (
            "Repeating what the session has had counts as a hit. On items that are new to it, "
            f"{best} has the best recall_new_to_session: {number(recalls[best])}"
            f"{other * (best != leader)}."
        )


def _the_few(headline: Headline) -> Iterator[str]:
    """Say where a few users dominate the leader's sums, or its main rivals' deciding one."""
    rivals = {headline.baseline, headline.runner_up and headline.runner_up.baseline}
    told = [
        concentration(one)
        for one in headline.concentrated
        if one.model == headline.leader or (one.model in rivals and one.metric == headline.metric)
    ]
    if told:
        yield " ".join([*told, "A verdict on such a sum must also hold without its largest users."])


def _warm(headline: Headline) -> Iterator[str]:
    if headline.warm_value is None or not (warm := _words(headline).warm):
        return
    start = f"Among {warm}, {headline.leader} has {number(headline.warm_value)}"
    gap = headline.warm
    yield start + (f" and {RELATIONS[gap.verdict]} {gap.baseline}: {_size(gap)}." if gap else ".")


def _weak_points(headline: Headline) -> Iterator[str]:
    points = headline.weak_points
    yield from (weakness(headline, point) for point in points[:MOST_WEAK_POINTS])
    if len(points) > MOST_WEAK_POINTS:
        yield all_told(headline)
    if headline.places and not points:
        yield (
            f"No weak point of {headline.leader} was found in segments, in groups of items or "
            "beyond accuracy. A small one can go unseen."
        )


def _cold(headline: Headline) -> Iterator[str]:
    gap, told = headline.cold, headline.weak_points[:MOST_WEAK_POINTS]
    if gap and gap.verdict != BETTER and all(point.segment != COLD for point in told):
        start = f"Among {_words(headline).cold}, {headline.leader}"
        yield f"{start} is not clearly better than {gap.baseline}: {_size(gap)}."


def _surface(headline: Headline) -> Iterator[str]:
    if surface_named(headline.surface).in_window:
        requests = counted(headline.requests, "request")
        yield f"This tests {_words(headline).place}: {headline.metric} is a mean over {requests}."


def _chance(headline: Headline) -> Iterator[str]:
    if headline.winner:
        yield f"The lead of {headline.winner} over every other model is unlikely to be chance."


def _scope(headline: Headline) -> Iterator[str]:
    if (gap := headline.runner_up) is None:
        return
    users = counted(gap.distinct_users, "test user")
    if gap.distinct_users < FEWEST_USERS:
        yield f"With {users}, no difference can be clear: a verdict needs {FEWEST_USERS}."
    elif not headline.dated:
        yield f"The intervals cover the variation among {users}. This split does not test dates."
    elif headline.contexts < FEWEST_DATES:
        yield (
            f"This holds for these dates only: the intervals cover the variation among {users}, "
            f"and that among dates takes at least {FEWEST_DATES} contexts."
        )
    else:
        yield f"The intervals cover the variation among {users} and {headline.contexts} dates."
        yield from _few_dates(headline)


def _few_dates(headline: Headline) -> Iterator[str]:
    only = dict.fromkeys(headline.these_dates_only)
    if headline.winner and headline.wins_these_dates_only:
        only[headline.winner] = None
    if only:
        yield (
            f"What is said of {listed([*only], 'and')} holds for these dates only. "
            "Add contexts to tell whether it lasts."
        )


def _cost(headline: Headline) -> Iterator[str]:
    seconds, leader, baseline = headline.seconds, headline.leader, headline.baseline
    if leader in seconds:
        compared = baseline != leader and baseline in seconds
        other = f", against {duration(seconds[baseline])} for {baseline}" if compared else ""
        once = f"for one {'date' if headline.dated else 'split'}"
        yield f"{leader} takes {duration(seconds[leader])} to fit and recommend {once}{other}."
    if surface_named(headline.surface).in_window and headline.request_seconds is not None:
        yield f"One request alone takes it {duration(headline.request_seconds)}, at the median."


def _size(gap: Difference) -> str:
    details = [] if gap.relative is None else [percent(gap.relative, sign=True)]
    if gap.low is not None and gap.high is not None:
        details.append(interval_text(gap.low, gap.high))
    details.append("corrected p " + ("< 0.001" if gap.p_value < 0.001 else f"= {gap.p_value:.3f}"))
    return f"{number(gap.difference, True)} ({'; '.join(details)})"


def listed(names: list[str], word: str) -> str:
    return f" {word} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _words(headline: Headline) -> Wording:
    return surface_named(headline.surface).wording


SHORTFALLS = {
    "ndcg": "is less accurate",
    "pairwise_distance": "makes less diverse lists",
    "self_information": "shows less novel items",
    "discovery": "leads to fewer likes in genres new to the user",
    "calibration": "strays further from each user's mix of genres",
    "dislikes": "shows more disliked items",
    "value": "takes less value",
}
"""A leader that is weak on a metric of `BEYOND_ACCURACY` is described in these words."""
_ITEM_GROUPS = {
    "recall_head": "the most used fifth of the catalogue",
    "recall_tail": "the long tail",
    "recall_new": "new items",
    "recall_old": "items that are no longer new",
    "recall_repeat": "items that the user already had",
    "recall_explore": "items new to the user",
    "recall_new_to_session": "items new to the session",
}


def item_group(metric: str) -> str:
    """Describe the items that a partial recall is about."""
    family, _, name = metric.removesuffix("]").partition("[")
    named = {"recall": f'the category "{name}"', "recall_type": f'items liked by "{name}"'}
    return _ITEM_GROUPS.get(metric) or named.get(family, metric)


def segment_text(segment: str, surface: SurfaceName, options: Segments) -> str:
    """Describe a segment, such as `history=warm`, in words that follow the word among."""
    grouping, _, label = segment.partition("=")
    regular, veteran = options.regular_days, options.veteran_days
    if grouping not in BUILT_IN_GROUPINGS:
        value = {OTHER: "a rarer one", UNKNOWN: "unknown"}.get(label, label)
        return f"users whose {grouping.removeprefix('users.')} is {value}"
    match grouping, label:
        case "history", _:
            words = surface_named(surface).wording
            return (words.warm if label == "warm" else words.cold) or "all requests"
        case "tenure", "newcomer":
            return f"newcomers (first seen under {regular} days before)"
        case "tenure", "regular":
            return f"regulars (first seen {regular} to {veteran - 1} days before)"
        case "tenure", _:
            return f"veterans (first seen {veteran} or more days before)"
        case "activity", _:
            return f"users with {level_text(label, 'item')} in their history"
    return surface_named(surface).segment_text(grouping, label)
