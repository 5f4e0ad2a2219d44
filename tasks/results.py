"""The stages of a run, as the flow hands them to the tasks that judge and report it."""

from recsys.models.model import Model
from recsys.splits.split import Choice
from recsys.store.stages import Stage
from tasks import progress
from tasks.loading import ContextRef, LogRef


class Results:
    log: LogRef
    log_id: str
    """What the workspace remembers about this log is kept under this name."""
    contexts: list[ContextRef]

    def __init__(self) -> None:
        self.stages: list[Stage] = []
        self.choices: dict[str, Choice] = {}
        self.stand_ins: dict[tuple[str, str], Model] = {}
        """By context and label: a model as it was tuned for one fold."""
        self.notes: list[str] = []
        """All that the run has said, each sentence once."""

    def add(self, stage: Stage) -> Stage:
        self.stages.append(stage)
        self.say(*stage.notes)
        return stage

    def say(self, *notes: str) -> None:
        for note in notes:
            if note not in self.notes:
                self.notes.append(note)
                progress.say(note)

    def choose(self, choices: dict[str, Choice]) -> None:
        self.choices |= choices
        progress.say(*(f"{name} is {choice}." for name, choice in choices.items()))

    def named(self, name: str) -> list[Stage]:
        """The stages of that name, less those of a model that failed in any context.

        A model's mean over some of the contexts could not be compared with the others' means.
        """
        failed = {stage.model for stage in self.failures}
        return [one for one in self.stages if one.name == name and one.model not in failed]

    @property
    def failures(self) -> list[Stage]:
        return [stage for stage in self.stages if stage.status == "failed"]
