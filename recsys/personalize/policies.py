"""These IAM and bucket policies allow what a training needs."""

from typing import Any

from recsys.personalize.model import Account
from recsys.personalize.resources import KINDS

Policy = dict[str, Any]
_SERVICE = {"Service": "personalize.amazonaws.com"}
_DELETED = ("Campaign", "Solution", "Dataset", "Schema", "DatasetGroup")


def policies(account: Account) -> dict[str, Policy]:
    """Return each policy under the name of its place. Capitals stand for options that are unset."""
    role = account.role_arn or "arn:aws:iam::ACCOUNT:role/ROLE"
    partition, number = role.split(":")[1], role.split(":")[4]
    bucket = f"arn:{partition}:s3:::{account.bucket or 'BUCKET'}"
    objects = f"{bucket}/{account.prefix}/*"
    files = _allow(["s3:GetObject", "s3:ListBucket", "s3:PutObject"], Resource=[bucket, objects])
    ours = f"arn:{partition}:personalize:{account.region or '*'}:{number}:*/recsys-*"
    return {
        "role_trust_policy": _policy(_allow(["sts:AssumeRole"], Principal=_SERVICE)),
        "role_permissions": _policy(files),
        "bucket_policy": _policy(files | {"Principal": _SERVICE}),
        "caller_permissions": _policy(*_caller(role, ours, [bucket, objects])),
    }


def _caller(role: str, ours: str, files: list[str]) -> list[Policy]:
    kinds = [kind.title().replace("_", "") for kind in KINDS]
    using = [verb.format(kind) for kind in kinds for verb in ("Create{}", "Describe{}", "List{}s")]
    using += ["GetSolutionMetrics", "GetRecommendations", "GetPersonalizedRanking"]
    deleting = [*(f"Delete{kind}" for kind in _DELETED), "StopSolutionVersionCreation"]
    storing = ["ListBucket", "ListBucketVersions", "GetObject", "PutObject"]
    storing += ["DeleteObject", "DeleteObjectVersion"]
    to_the_service = {"StringEquals": {"iam:PassedToService": _SERVICE["Service"]}}
    return [
        _allow([f"personalize:{action}" for action in using], Resource="*"),
        _allow([f"personalize:{action}" for action in deleting], Resource=ours),
        _allow([f"s3:{action}" for action in storing], Resource=files),
        _allow(["iam:PassRole"], Resource=role, Condition=to_the_service),
    ]


def _allow(actions: list[str], **rest: Any) -> Policy:
    return {"Effect": "Allow", "Action": actions, **rest}


def _policy(*statements: Policy) -> Policy:
    return {"Version": "2012-10-17", "Statement": list(statements)}
