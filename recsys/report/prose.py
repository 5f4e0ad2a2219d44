"""This module sets the report's sentences: names look like names, and terms link to a meaning."""

import html
import re

from markupsafe import Markup

from recsys.display.nouns import in_own_words, metric_noun, per_what
from recsys.display.sentences import segment_text
from recsys.metrics.rating import RATING
from recsys.metrics.registry import Metric, declared
from recsys.ranking.lists import PAGE, TOP
from recsys.report.findings import Findings
from recsys.statistics.headline import Headline
from recsys.statistics.segments import BUILT_IN_GROUPINGS
from recsys.surfaces import surface_named

_EVERYDAY_WORDS = ("value", "map")
"""These names of metrics are linked only where they stand alone."""
_TEST_DATE = dict.fromkeys(("context", "Context", "pivot"), "test date")


class Prose:
    """A run's glossary is kept here, and links the terms of any sentence to their entries."""

    def __init__(self, found: Findings) -> None:
        self._found, self._subject = found, found.headline.subject
        self._names = {model.title for model in found.study.models}
        if test := found.ab_tests.readout:
            self._names |= {test.control, *test.shown().get("variant", ())}
        self.words, self.value_meaning = _words(found), _value_meaning(found.headline)
        self.metrics = {one.name: _meaning(found, one) for one in _metrics(found)}
        self.anchors = {name: f"term-{n}" for n, name in enumerate(self.words | self.metrics)}
        self._terms = {metric_noun(name, self._subject): name for name in self.metrics}
        self._terms |= {name: name for name in self.anchors} | _TEST_DATE
        linked = sorted(self._terms.keys() - {*_EVERYDAY_WORDS}, key=len, reverse=True)
        self._pattern = re.compile(
            r'<(?:a|code)\b.*?</(?:a|code)>|<[^>]*>|"(?P<name>[^"<]*)"'
            rf"|(?P<segment>\b(?:{'|'.join(BUILT_IN_GROUPINGS)})=[\w+-]+)"
            rf"|(?<![\w.&-])(?P<term>{'|'.join(map(re.escape, linked))})s?\b(?![.=]\w)"
        )

    def say(self, text: str) -> Markup:
        """Set a sentence in the log's own nouns. It is plain text, unless it is `Markup`."""
        return self.linked(Markup(in_own_words(_escaped(text), self._subject)))

    def linked(self, text: str) -> Markup:
        """Set a sentence that is about files and options, whose nouns must stay."""
        return Markup(self._pattern.sub(self._set, _escaped(text)))

    def term(self, name: str, shown: str = "") -> Markup:
        """Link a word or a metric to its entry. A cut-off has the entry of its whole metric."""
        entry = name if name in self.anchors else name.partition("@")[0]
        if entry not in self.anchors:
            return Markup.escape(shown or name)
        meaning = in_own_words((self.words | self.metrics)[entry], self._subject)
        link = Markup('<a class="term" href="#{}" title="{}">{}</a>')
        return link.format(self.anchors[entry], meaning, shown or name)

    def segment(self, segment: str) -> str:
        words = segment_text(segment, self._found.headline.surface, self._found.study.segments)
        return in_own_words(words, self._subject)

    def _set(self, found: re.Match[str]) -> str:
        if found["term"]:
            return self.term(self._terms[found["term"]], found[0])
        if found["segment"]:
            return Markup("<code>{}</code> ({})").format(found[0], self.segment(found[0]))
        if found["name"] and html.unescape(found["name"]) in self._names:
            return f'<b class="name">{found["name"]}</b>'
        return found[0]


def _escaped(text: str) -> str:
    """Escape plain text, but not its quotes, which mark the names."""
    return str(text) if isinstance(text, Markup) else html.escape(text, quote=False)


def _metrics(found: Findings) -> list[Metric]:
    """List the metrics of the lists that this run has, each once whatever its cut-offs."""
    names = {name for layout in (TOP, PAGE, RATING) for name in found.estimates.names(layout)}
    usual = [name for name in declared(found.study.own_metrics) if name in names]
    metrics = map(found.metric, dict.fromkeys([found.study.metric, *usual]))
    return [one for one in metrics if not one.name.endswith("_seconds")]


def _meaning(found: Findings, metric: Metric) -> str:
    meaning = _value_meaning(found.headline) if metric.name == "value" else metric.meaning
    better = f" {metric.better.capitalize()} is better." * (metric.better != "neither")
    return from_docstring(meaning) + better


def from_docstring(text: str) -> str:
    """Reword the docstring of a model or a metric for the report's reader."""
    return text.replace("`", "").replace("the pivot", "the test date")


def _value_meaning(headline: Headline) -> str:
    """Say whether the value is money, which columns it comes from, and what it is a mean over."""
    subject = headline.subject
    source = " × ".join(f'"{one}"' for one in subject.value_columns) or "what source.value gives"
    money = f"money, in {subject.currency or 'the currency of the log'}: " * subject.is_money
    several = " A session makes a list for each of its items, so this is not an amount per session."
    return (
        f"{metric_noun('value', subject).capitalize()} is {money}{source}. A model is credited "
        f"with the items that were both recommended and liked, {per_what(headline)}."
    ) + several * surface_named(headline.surface).takes_items


def _words(found: Findings) -> dict[str, str]:
    """Give the meaning of each of the report's own terms."""
    study, wording = found.study, surface_named(found.headline.surface).wording
    return {
        "baseline": "The model that the others must beat. It stands for what you would do anyway.",
        "hit": f"In a list, {wording.hit}.",
        "test date": "A past date at which the log is cut. Models learn from what came before it, "
        "and are judged on what came after. Tables and options call one such test a context, its "
        "date the pivot, and the time after it the window.",
        "95% interval": "The range in which the true value probably lies. If the range of a "
        "difference includes 0, the difference may be chance.",
        "unclear": "These data cannot tell the two models apart, which does not make them equal. "
        "Better and worse mean that chance is an unlikely cause of the difference.",
        "p value": "How often chance alone would give so large a difference. It is raised to allow "
        "for the number of models compared (Holm's correction). Under 0.05 is clear.",
        "weak point": "A place in which the leading model is clearly worse than another, after "
        "allowing for all the places that were looked at.",
        "fallback order": "The most liked items of late. A model gives this list when it has "
        "nothing to say about a user.",
        "gate": "A rule of the study that the run must pass, such as a least value of a metric.",
        "A/B test": "A live test, in which users are split at random between two recommenders. "
        "Only such a test shows what a recommender causes.",
        "request": "One list to make, for one user at one moment.",
        "newcomer": f"A user first seen under {study.segments.regular_days} days before the test "
        "date, or not before it at all.",
    }
