"""Every sentence of a verdict is written here. Sentences hold users' labels, and are not markup.

Labels go in double quotes, so that a model called "again" reads as a name. The nouns are the usual
ones, until `in_own_words` puts in a shop's.
"""

from collections.abc import Iterator
from typing import Any

from recsys.display.nouns import amount, in_own_words, metric_noun, metric_title, per_what
from recsys.statistics.comparisons import BETTER, UNCLEAR
from recsys.statistics.headline import MOST_DATES, Difference, Headline, WeakPoint
from recsys.statistics.paired import FEWEST_DATES, FEWEST_USERS
from recsys.statistics.segments import BUILT_IN_GROUPINGS, COLD, OTHER, UNKNOWN, Segments
from recsys.statistics.tails import Concentration
from recsys.surfaces import SurfaceName, surface_named
from recsys.surfaces.surface import Wording, level_text
from recsys.text import RELATIONS, counted, duration, number, percent

MOST_WEAK_POINTS = 3
DECISION, DETAIL = "What to ship", "In detail"
"""The first question has the decision, and the last has what a first reading can do without."""


def sentences(headline: Headline) -> list[str]:
    """Give the answer first, and then its grounds, its limits and its cost."""
    return [sentence for said in by_question(headline).values() for sentence in said]


def by_question(headline: Headline) -> dict[str, list[str]]:
    """Group the sentences under the question that each answers."""
    if headline.outcome == "none":
        return {DECISION: [f"There is no verdict: no model has a value for {headline.metric}."]}
    questions = {
        DECISION: [_answer, _next_step],
        "By how much": [_in_kind, _main_rival, _is_blind, _fallback],
        "How sure": [_chance, _on_ndcg, _the_few, _scope, _more_dates],
        "Where it loses": [_weak_points, _new_to_session],
        DETAIL: [_score, _other_rivals, _warm, _cold, _cost],
    }
    return {
        question: [in_own_words(one, headline.subject) for part in parts for one in part(headline)]
        for question, parts in questions.items()
    }


def weakness(headline: Headline, point: WeakPoint) -> str:
    """Say where the leader loses, and by how much in terms that need no scale."""
    than, ours, theirs = f'than "{point.rival}"', point.value, point.rival_value
    size = f"its {metric_noun(point.metric, headline.subject)} is {_apart(ours - theirs, theirs)}"
    if point.kind == "segment":
        who = segment_text(point.segment, headline.surface, headline.segments)
        what = f"is worse {than} among {who}"
    elif point.kind == "items":
        what = f"is worse {than} on {item_group(point.metric)}"
        size = f"it finds {percent(ours)} of those likes, against {percent(theirs)}"
    else:
        shortfall, noun = _SHORTFALLS.get(point.metric, ("is worse", ""))
        what = f"{shortfall} {than}"
        size = f"{noun} is {_apart(ours - theirs, theirs)}" if noun else size
    when = ", on these dates" if headline.dated and point.these_dates_only else ""
    return in_own_words(f'"{headline.leader}" {what}{when}: {size}.', headline.subject)


def concentration(found: Concentration, headline: Headline) -> str:
    make, noun = "makes" if found.few == 1 else "make", metric_noun(found.metric, headline.subject)
    said = (
        f"Just {found.few:,} of the {found.users:,} users {make} {percent(found.share)} of "
        f'the {noun} of "{found.model}"{", signs aside" * found.signed}.'
    )
    return in_own_words(said, headline.subject)


def all_told(headline: Headline) -> str:
    count = len(headline.weak_points)
    return f'"{headline.leader}" has {count} weak points in all: see the report.'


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
    leader, by = f'"{headline.leader}"', f"by {metric_noun(headline.metric, headline.subject)}"
    if headline.outcome == "alone":
        yield f"{leader} is the only model. There is no other model to compare it with."
    elif headline.outcome == "winner":
        when = " on these dates," if headline.dated and headline.wins_these_dates_only else ""
        yield f"{leader} is the best model{when} {by}."
    else:
        yield (
            f"There is no clear winner. {leader} leads {by}, but is not clearly better than "
            f"{named(headline.tied, 'or')}."
        )


def _on_ndcg(headline: Headline) -> Iterator[str]:
    if (other := headline.on_ndcg) and other.winner:
        yield f"A steadier measure does decide: {next(_answer(other))}"
    elif other:
        yield "Ranking quality, which is a steadier measure, has no clear winner either."


def _next_step(headline: Headline) -> Iterator[str]:
    model, baseline = headline.meanwhile, headline.baseline
    if {headline.leader, model} & {*headline.flattered}:
        yield (
            f"People click what is on top, which flatters {named(headline.flattered, 'and')}. A "
            "model that is behind here may still be the better one, and only an A/B test can tell."
        )
    elif headline.winner == baseline:
        yield "It is the baseline, so keep it."
    elif headline.winner:
        yield "Confirm it in an A/B test."
    elif model == baseline:
        yield f'Meanwhile keep "{baseline}", the baseline.'
    elif model:
        why = "it leads" if model == headline.leader else "it takes under half the leader's time"
        beats = "" if headline.baseline_failed else f', and clearly beats "{baseline}"'
        yield f'Meanwhile use "{model}": {why}{beats}.'


def _fallback(headline: Headline) -> Iterator[str]:
    much = {"lists": headline.much_fallback, "places in the lists": headline.much_filled}
    if shares := [
        f'{percent(share)} of the {what} of "{model}"'
        for what, by_model in much.items()
        for model, share in by_model.items()
    ]:
        yield (
            f"The fallback order, which is the most liked items of late, makes "
            f"{listed(shares, 'and')}. A model gets that order where it has nothing to say, so "
            "that much of what it lists is not its own."
        )


def _more_dates(headline: Headline) -> Iterator[str]:
    gap, count = headline.runner_up, headline.more_dates
    if not (headline.tied and headline.dated and gap and gap.distinct_users >= FEWEST_USERS):
        return
    if count:
        yield (
            f"If the lead keeps its size, about {counted(count, 'more date')} would settle "
            f"the tie, or {headline.contexts + count} test dates in all."
        )
    else:
        small = f'The lead over "{gap.baseline}" is so small that even {MOST_DATES} more dates'
        yield f"{small} would hardly settle the tie."


def _in_kind(headline: Headline) -> Iterator[str]:
    """Give the gain as hits and as an amount, which mean something without a scale."""
    subject, lists = headline.subject, f'the lists of "{headline.leader}"'
    for metric, (ours, theirs, gap) in headline.in_kind.items():
        if metric == "value":
            what = f'Items that "{gap.model}" recommended and users then liked were worth'
            said = f"{what} {amount(ours, subject)} {per_what(headline)}"
            other = amount(theirs, subject)
        elif metric == "auc":
            pairs = f"{percent(ours)} of the pairs of a liked item and another"
            said, other = f'"{gap.model}" put the liked one first in {pairs}', percent(theirs)
        else:
            said, other = f"{percent(ours)} of {lists} held {_words(headline).hit}", percent(theirs)
        unclear = ", which is no clear difference" * (gap.verdict == UNCLEAR)
        yield f'{said}, against {other} with "{gap.baseline}"{unclear}.'


def _rivals(headline: Headline) -> list[str]:
    """Set the leader against the baseline, and then against its other rivals, each once."""
    roles: dict[Difference, list[str]] = {}
    for gap, role in [
        (headline.against_baseline, "the baseline"),
        (headline.runner_up, "the runner-up"),
        (headline.against_unpersonalised, f"the best {_words(headline).unpersonalised}"),
    ]:
        if gap:
            roles.setdefault(gap, []).append(role)
    return [
        f'"{gap.model}" {_relation(headline, gap, _role(names))}.' for gap, names in roles.items()
    ]


def _role(names: list[str]) -> str:
    return f", {'which is ' * (len(names) > 1)}{listed(names, 'and')}"


def _main_rival(headline: Headline) -> Iterator[str]:
    yield from _rivals(headline)[:1]
    if headline.baseline_failed:
        baseline = headline.baseline
        yield f'The baseline, "{baseline}", has no results, so nothing is compared with it.'


def _other_rivals(headline: Headline) -> Iterator[str]:
    yield from _rivals(headline)[1:]


def _is_blind(headline: Headline) -> Iterator[str]:
    words = _words(headline)
    if headline.best_unpersonalised is None:
        plain, personalising = words.unpersonalised, words.personalising
        yield f'No {plain} has results. Add "popular" to see what {personalising} gains.'
    elif headline.best_unpersonalised == headline.leader and headline.runner_up:
        blind = f'"{headline.leader}" {words.is_blind}'
        yield f"{blind}: nothing here shows that {words.personalising} pays."


def _new_to_session(headline: Headline) -> Iterator[str]:
    recalls, leader = headline.new_to_session, headline.leader
    if recalls and headline.metric != "recall_new_to_session":
        best = max(recalls, key=lambda model: (recalls[model], model == leader))
        other = f', against {percent(recalls[leader])} for "{leader}"' if leader in recalls else ""
        yield (
            "Repeating what the session has had counts as a hit. Of the liked items that are new "
            f'to it, "{best}" finds the most: {percent(recalls[best])}{other * (best != leader)}.'
        )


def _the_few(headline: Headline) -> Iterator[str]:
    """Say where a few users dominate the leader's sums, or its main rivals' deciding one."""
    rivals = {headline.baseline, headline.runner_up and headline.runner_up.baseline}
    told = [
        concentration(one, headline)
        for one in headline.concentrated
        if one.model == headline.leader or (one.model in rivals and one.metric == headline.metric)
    ]
    if told:
        yield " ".join([*told, "A verdict on such a sum must also hold without its largest users."])


def _warm(headline: Headline) -> Iterator[str]:
    if (gap := headline.warm) and (warm := _words(headline).warm):
        yield f'Among {warm}, "{gap.model}" {_relation(headline, gap)}.'


def _weak_points(headline: Headline) -> Iterator[str]:
    points = headline.weak_points
    yield from (weakness(headline, point) for point in points[:MOST_WEAK_POINTS])
    if len(points) > MOST_WEAK_POINTS:
        yield all_told(headline)
    if headline.places and not points:
        yield (
            f'No weak point of "{headline.leader}" was found in groups of users or of items, nor '
            "in the lists' other qualities. A small one can go unseen."
        )


def _cold(headline: Headline) -> Iterator[str]:
    gap, told = headline.cold, headline.weak_points[:MOST_WEAK_POINTS]
    if gap and gap.verdict != BETTER and all(point.segment != COLD for point in told):
        yield f'Among {_words(headline).cold}, "{gap.model}" {_relation(headline, gap)}.'


def _score(headline: Headline) -> Iterator[str]:
    title = metric_title(headline.metric, headline.subject)
    lists = f"This tests {_words(headline).place}. Over {counted(headline.requests, 'list')}"
    lower = " Lower is better." * headline.lower_is_better
    score = number(headline.value or 0)
    yield f'{lists}, the {title} of "{headline.leader}" is {score}.{lower}'


def _chance(headline: Headline) -> Iterator[str]:
    if headline.winner:
        yield f'The lead of "{headline.winner}" over every other model is unlikely to be chance.'


def _scope(headline: Headline) -> Iterator[str]:
    if (gap := headline.runner_up) is None:
        return
    users = counted(gap.distinct_users, "test user")
    if gap.distinct_users < FEWEST_USERS:
        yield f"With {users}, no difference can be clear: a verdict needs {FEWEST_USERS}."
    elif not headline.dated:
        yield f"The verdict rests on {users}. This split does not test whether it lasts over time."
    elif headline.contexts < FEWEST_DATES:
        yield (
            f"This holds for these dates only. The verdict rests on {users}, and it takes at "
            f"least {FEWEST_DATES} test dates to tell whether it lasts."
        )
    else:
        yield f"The verdict rests on {users} and {headline.contexts} test dates."
        yield from _few_dates(headline)


def _few_dates(headline: Headline) -> Iterator[str]:
    only = dict.fromkeys(headline.these_dates_only)
    if headline.winner and headline.wins_these_dates_only:
        only[headline.winner] = None
    if only:
        yield (
            f"What is said of {named([*only], 'and')} holds for these dates only. "
            "Test more dates to tell whether it lasts."
        )


def _cost(headline: Headline) -> Iterator[str]:
    seconds, leader, baseline = headline.seconds, headline.leader, headline.baseline
    if leader in seconds:
        compared = baseline != leader and baseline in seconds
        other = f', against {duration(seconds[baseline])} for "{baseline}"' if compared else ""
        once = f"for one {'date' if headline.dated else 'split'}"
        yield f'"{leader}" takes {duration(seconds[leader])} to fit and recommend {once}{other}.'
    if surface_named(headline.surface).in_window and headline.request_seconds is not None:
        yield f"One request alone takes it {duration(headline.request_seconds)}, at the median."


def _relation(headline: Headline, gap: Difference, role: str = "") -> str:
    """Say how a model stands to its rival, in words that follow the model's name."""
    rival, noun = f'"{gap.baseline}"{role}', metric_noun(headline.metric, headline.subject)
    if not (gap.wins or gap.losses):
        return f"has the same {noun} as {rival}{',' * bool(role)} on every list"
    base = gap.difference / gap.relative if gap.relative else 0
    said = f"{RELATIONS[gap.verdict]} {rival}: its {noun} is {_apart(gap.difference, base)}"
    if gap.low is None or gap.high is None:
        return said
    low, high = (
        percent(end / base, sign=end != 0) if base else number(end, end != 0)
        for end in (gap.low, gap.high)
    )
    return f"{said} (95% interval {low} to {high})"


def _apart(difference: float, base: float) -> str:
    """Write a difference as a share of the base, unless that is 0, as in "12% lower"."""
    size = percent(abs(difference / base)) if base else number(abs(difference))
    return f"{size} {'lower' if difference < 0 else 'higher'}"


def listed(names: list[str], word: str) -> str:
    return f" {word} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def named(labels: list[str], word: str) -> str:
    return listed([f'"{label}"' for label in labels], word)


def _words(headline: Headline) -> Wording:
    return surface_named(headline.surface).wording


_SHORTFALLS = {
    "ndcg": ("is less accurate", ""),
    "pairwise_distance": ("makes less varied lists", "the variety of genres within a list"),
    "self_information": ("shows better-known items", "their rarity"),
    "discovery": ("leads to fewer likes in genres new to the user", "their number"),
    "calibration": ("strays further from each user's mix of genres", "its distance from that mix"),
    "dislikes": ("shows more disliked items", "their number"),
    "value": ("lists items that are worth less", ""),
}
"""A leader that is weak on a metric of `BEYOND_ACCURACY` does this, which this phrase measures."""
_ITEM_GROUPS = {
    "recall_head": "the most used fifth of the catalogue",
    "recall_tail": "the less used four fifths of the catalogue",
    "recall_new": "new items",
    "recall_old": "items that are no longer new",
    "recall_repeat": "items that the user already had",
    "recall_explore": "items new to the user",
    "recall_new_to_session": "items new to the session",
}


def item_group(metric: str) -> str:
    """Describe the items that a partial recall is about."""
    family, _, name = metric.removesuffix("]").partition("[")
    groups = {"recall": f'the category "{name}"', "recall_type": f'items liked by "{name}"'}
    return _ITEM_GROUPS.get(metric) or groups.get(family, metric)


def segment_text(segment: str, surface: SurfaceName, options: Segments) -> str:
    """Describe a segment, such as `history=warm`, in words that follow the word among."""
    grouping, _, label = segment.partition("=")
    regular, veteran = options.regular_days, options.veteran_days
    if grouping not in BUILT_IN_GROUPINGS:
        value = {OTHER: "a rarer one", UNKNOWN: "unknown"}.get(label, f'"{label}"')
        return f'users whose "{grouping.removeprefix("users.")}" is {value}'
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
