"""A study sets these options for each `personalize` model, and for its AWS account."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from recsys.config.options import Location, Options, nearest
from recsys.errors import InputError, ModelError
from recsys.models.external import ExternalModel
from recsys.models.model import Model
from recsys.models.user_features import UserFeatures
from recsys.ranking.scorer import Scorer
from recsys.training.data import Training

MOST_RESULTS = 500
Recipe = Literal[
    "aws-user-personalization",
    "aws-user-personalization-v2",
    "aws-personalized-ranking",
    "aws-personalized-ranking-v2",
    "aws-popularity-count",
]
LearnFrom = Literal["likes", "all"]
_EXPLORING = "aws-user-personalization"


class Personalize(ExternalModel):
    """Amazon Personalize. Training it costs money, so a run shows its plan and needs consent."""

    name: Literal["personalize"] = "personalize"
    recipe: Recipe = "aws-user-personalization"
    """The service's algorithm."""
    user_features: UserFeatures = "none"
    """What the service is told about people."""
    learn_from: LearnFrom = "likes"
    """Train on the likes, or on every event."""
    inference: Literal["batch", "campaign"] = "batch"
    """Get the lists from a batch job, or from a campaign that is deleted afterwards."""
    exploration: float = Field(0, ge=0, le=1)
    """The weight of exploration, for aws-user-personalization. The service's own default is 0.3."""
    candidates: str | None = None  # type: ignore[assignment]
    """For a ranking recipe: the label of the model whose best items it re-ranks."""
    candidate_count: int = Field(MOST_RESULTS, ge=1, le=MOST_RESULTS)
    """How many items a ranking recipe re-ranks for each user."""
    campaign_arn: str | None = Field(None, pattern=r"^arn:[a-z-]+:personalize:[^:]+:\d*:campaign/.")
    """Score this existing campaign, and create nothing."""
    batch_output: Location | None = None
    """Score this output of a batch job (a file or a folder), and create nothing."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.tune is not None:
            raise ValueError("Amazon Personalize cannot be tuned here: each trial would be billed.")
        if self.campaign_arn and self.batch_output:
            raise ValueError("set campaign_arn or batch_output, not both.")
        if not self.trains and self.trained_until is None:
            raise ValueError(
                "an existing campaign or batch output needs trained_until, the date before which "
                "all its training events lie. Without it, it may have seen the answers."
            )
        if self.trains and self.trained_until is not None:
            raise ValueError("trained_until goes with campaign_arn or batch_output.")
        if self.ranks and self.candidates is None:
            raise ValueError(f"{self.recipe} re-ranks: set candidates to another model's label.")
        if self.candidates is not None and not self.ranks:
            raise ValueError("candidates goes with a ranking recipe and the service itself.")
        if self.exploration and (self.recipe != _EXPLORING or not self.trains):
            raise ValueError(f"exploration can be set only when training {_EXPLORING}.")
        return self

    @property
    def trains(self) -> bool:
        """Return whether recsys trains the model, and does not score one that exists."""
        return not (self.campaign_arn or self.batch_output)

    @property
    def ranks(self) -> bool:
        """Return whether the service is sent candidates to re-rank."""
        return "ranking" in self.recipe and not self.batch_output

    @property
    def solution_request(self) -> dict[str, Any]:
        """Return the arguments of `CreateSolution`, which are part of the training's key."""
        events = {"eventType": "like"} if self.learn_from == "likes" else {}
        return {"recipeArn": f"arn:aws:personalize:::recipe/{self.recipe}", **events}

    @property
    def inference_config(self) -> dict[str, Any]:
        """Return the settings of a batch job or campaign, which are part of the lists' key."""
        weight = {"explorationWeight": str(float(self.exploration))}
        return {"itemExplorationConfig": weight} if self.recipe == _EXPLORING else {}

    def candidate_model(self, models: list[Model]) -> Model | None:
        """Find the model that `candidates` names, if it names one."""
        local = {model.title: model for model in models if not isinstance(model, Personalize)}
        if self.candidates is not None and self.candidates not in local:
            cure = nearest(self.candidates, [*local]) if local else "Add it to the models."
            raise InputError(
                f'Model "{self.title}" re-ranks the candidates of "{self.candidates}", which is '
                f"not among the study's local models. {cure}"
            )
        return local.get(self.candidates or "")

    def fit(self, past: Training) -> Scorer:
        raise ModelError("Amazon Personalize runs only as a model of its own in `recsys evaluate`.")


class Account(Options):
    """Where Amazon Personalize runs. Credentials come from the usual places of AWS's tools."""

    bucket: str | None = Field(None, pattern=r"^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$")
    """The name of an S3 bucket in the same region."""
    prefix: str = Field("recsys", pattern=r"^[\w.-]+(/[\w.-]+)*$", max_length=80)
    """The folder in the bucket for uploads and batch output."""
    role_arn: str | None = Field(None, pattern=r"^arn:[a-z-]+:iam::\d{12}:role/[\w+=,.@/-]+$")
    """The role with which the service reads and writes the bucket."""
    region: str | None = Field(None, pattern=r"^[a-z]+(-[a-z]+)+-\d+$")
    """Such as eu-west-1. Empty: that of the AWS profile or environment."""
    max_trainings: int | None = Field(None, ge=0, le=1000)
    """How many trainings each run may pay for without asking. Empty: none."""
    group_quota: int = Field(5, ge=1, le=1000)
    """How many dataset groups the account may have in the region, other people's included."""
    spare_users: int = Field(10_000, ge=0, le=10_000_000)
    """Lists are also bought for this many recent users who are not tested, so that another
    window at the same pivot needs no new training."""
    poll_seconds: float = Field(30, ge=0.001, le=3600)
    """The wait between two looks at a resource, and the longest after a throttled request."""
    timeout_hours: float = Field(24, gt=0, le=720)
    """The longest wait for any one resource."""
