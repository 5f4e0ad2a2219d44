"""Each model's colour and shape. They follow its place in the study, so every night is alike."""

from dataclasses import dataclass

from recsys.report.vega import COLOURS

SHAPES = (
    "M1,0A1,1,0,1,1,-1,0A1,1,0,1,1,1,0Z",
    "M-0.85,-0.85H0.85V0.85H-0.85Z",
    "M0,-1.1L1.1,0.9H-1.1Z",
    "M0,-1.2L1.2,0L0,1.2L-1.2,0Z",
    "M0,1.1L1.1,-0.9H-1.1Z",
    "M-0.4,-1.1H0.4V-0.4H1.1V0.4H0.4V1.1H-0.4V0.4H-1.1V-0.4H-0.4Z",
    "M1.1,0L-0.9,1.1V-1.1Z",
)
"""Seven shapes and eight colours give 56 models a pair of their own."""


@dataclass(frozen=True)
class ModelStyle:
    label: str
    colour: str
    shape: str
    is_baseline: bool


def entrant(label: str, place: int, baseline: str | None) -> ModelStyle:
    colour, shape = COLOURS[place % len(COLOURS)], SHAPES[place % len(SHAPES)]
    return ModelStyle(label, colour, shape, label == baseline)
