"""A stand-in for Amazon Personalize on loopback, for real boto3 to talk to.

It reads the uploads from S3, enforces the documented statuses, limits, quota and order of deletion,
and recommends by co-occurrence. A resource moves on one status each time that it is described.
Its numbers say nothing about the real service.
"""

import json
import re
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd

ACCOUNT = "arn:aws:personalize:eu-west-1:123456789012"
START, TRAINING_SECONDS, BATCH_SECONDS = 1_700_000_000, 2100, 600
MOST_JOBS = 5
CELL = re.compile(r'(?:^|,)(?:"((?:[^"\\]|\\["\\])*)"|([^,"\\]*))(?=,|$)')
RECIPES = [
    f"arn:aws:personalize:::recipe/aws-{name}"
    for name in (
        "user-personalization",
        "user-personalization-v2",
        "personalized-ranking",
        "personalized-ranking-v2",
        "popularity-count",
    )
]
REQUIRED = {
    "Interactions": {"USER_ID", "ITEM_ID", "TIMESTAMP"},
    "Items": {"ITEM_ID"},
    "Users": {"USER_ID"},
}
PARENTS = {
    "Dataset": "datasetGroupArn",
    "DatasetImportJob": "datasetArn",
    "Solution": "datasetGroupArn",
    "SolutionVersion": "solutionArn",
    "BatchInferenceJob": "solutionVersionArn",
    "Campaign": "solutionVersionArn",
}
RUNTIME = {
    "/recommendations": "GetRecommendations",
    "/personalize-ranking": "GetPersonalizedRanking",
}


class Fault(Exception):
    def __init__(self, code, message="", status=400):
        self.code, self.message, self.status = f"{code}Exception", message, status


def need(condition, message, code="InvalidInput"):
    if not condition:
        raise Fault(code, message)


def field(kind):
    return kind[0].lower() + kind[1:]


def busy(resource):
    return resource["status"].endswith(("PENDING", "PROGRESS", "STOPPING"))


def read_csv(text):
    """A quote or a backslash has a backslash before it, in a quoted cell."""
    rows = []
    for line in text.rstrip("\n").split("\n"):
        cells = list(CELL.finditer(line))
        need("".join(cell[0] for cell in cells) == line, f"cannot read the row {line}")
        rows.append([re.sub(r"\\(.)", r"\1", cell[1]) if cell[1] else cell[2] for cell in cells])
    return pd.DataFrame(rows[1:], columns=rows[0])


class CoOccurrence:
    def __init__(self, interactions):
        liked = pd.crosstab(interactions.USER_ID, interactions.ITEM_ID).clip(upper=1)
        self.users, self.items = liked.index, liked.columns
        self.liked = liked.to_numpy(np.float32)
        self.popularity = self.liked.sum(axis=0)
        self.scores = self.liked @ self.liked.T @ self.liked / np.sqrt(self.popularity)

    def order(self, user):
        """Every trained item, the user's own included."""
        known = user in self.users
        scores = self.scores[self.users.get_loc(user)] if known else self.popularity
        return self.items.to_numpy()[np.argsort(-scores, kind="stable")].tolist()

    def rank(self, user, items):
        places = {item: place for place, item in enumerate(self.order(user))}
        return sorted(items, key=lambda item: places.get(item, len(places)))


class StandIn:
    def __init__(self, s3, bucket):
        self.s3, self.bucket, self.quota = s3, bucket, 5
        s3.create_bucket(
            Bucket=bucket, CreateBucketConfiguration={"LocationConstraint": "eu-west-1"}
        )
        self.resources, self.data = {}, {}
        self.calls, self.created = Counter(), Counter()
        self.most_groups = self.refused_jobs = 0
        self.largest_batch = 10**9
        self.imported = {}
        """The latest table of each type."""
        self.before = self.after = lambda operation: None
        """Hooks around each request. They may raise a `Fault`."""
        self.fails = lambda resource: None
        """The reason why a resource fails, if it does."""
        self.line_error = lambda user: None
        self.spell = json.dumps
        """Writes a line of batch output."""
        self.stuck = set()
        """Kinds that stay in progress."""
        self._lock = threading.RLock()

    def of_kind(self, kind):
        return [one for one in self.resources.values() if one["kind"] == kind]

    def left(self):
        """Every resource and object that exists."""
        listed = self.s3.list_object_versions(Bucket=self.bucket)
        objects = listed.get("Versions", []) + listed.get("DeleteMarkers", [])
        return sorted([*self.resources, *(one["Key"] for one in objects)])

    def handle(self, operation, request):
        self.before(operation)
        with self._lock:
            self.calls[operation] += 1
            verb, kind = re.fullmatch("([A-Z][a-z]+)(.*)", operation).groups()
            reply = getattr(self, f"_{verb.lower()}")(kind, request)
        self.after(operation)
        return reply

    def _existing(self, arn):
        need(arn in self.resources, f"{arn} does not exist", "ResourceNotFound")
        return self.resources[arn]

    def _active(self, arn):
        need(self._existing(arn)["status"] == "ACTIVE", f"{arn} is not active", "ResourceInUse")
        return self.resources[arn]

    def _children(self, arn, kind):
        return [one for one in self.of_kind(kind) if one[PARENTS[kind]] == arn]

    def _create(self, kind, request):
        name = request.get("name") or request["jobName"]
        need(re.fullmatch(r"[a-zA-Z0-9][\w-]{0,62}", name), f"bad name {name}")
        # The service is not known to refuse a second version of the same name.
        own = f"{name}/{self.created[kind]}" if kind == "SolutionVersion" else name
        arn = f"{ACCOUNT}:{re.sub('(?<=.)(?=[A-Z])', '-', kind).lower()}/{own}"
        need(arn not in self.resources, f"{name} exists", "ResourceAlreadyExists")
        if kind in PARENTS:
            self._active(request[PARENTS[kind]])
        getattr(self, f"_check_{kind}", lambda request: None)(request)
        status = {"Schema": "ACTIVE", "BatchInferenceJob": "PENDING"}.get(kind, "CREATE PENDING")
        times = {"creationDateTime": START, "lastUpdatedDateTime": START}
        reply = {f"{field(kind)}Arn": arn}
        self.resources[arn] = request | reply | times | {"kind": kind, "arn": arn, "status": status}
        self.created[kind] += 1
        self.most_groups = max(self.most_groups, len(self.of_kind("DatasetGroup")))
        return reply

    def _check_DatasetGroup(self, request):
        need(len(self.of_kind("DatasetGroup")) < self.quota, "too many groups", "LimitExceeded")

    def _check_Schema(self, request):
        schema = json.loads(request["schema"])
        names = [one["name"] for one in schema["fields"]]
        need(schema["namespace"] == "com.amazonaws.personalize.schema", "bad namespace")
        need((schema["type"], schema["version"]) == ("record", "1.0"), "bad type or version")
        need(REQUIRED[schema["name"]] <= set(names), "a required field is missing")
        need(len({name.replace("_", "") for name in names}) == len(names), "a field is repeated")
        need(all(re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) for name in names), "bad field")
        need(2 <= len(names) <= (26 if schema["name"] == "Users" else 101), "number of fields")

    def _check_Dataset(self, request):
        schema = json.loads(self._existing(request["schemaArn"])["schema"])
        need(schema["name"] == request["datasetType"], "the schema is of another type")
        others = [
            one["datasetType"] for one in self._children(request["datasetGroupArn"], "Dataset")
        ]
        need(request["datasetType"] not in others, "one of each type", "ResourceAlreadyExists")

    def _check_Solution(self, request):
        need(request["recipeArn"] in RECIPES, "no such recipe", "ResourceNotFound")
        need(request.get("performAutoTraining") is False, "this would retrain, at a cost")

    def _check_SolutionVersion(self, request):
        group = self.resources[request["solutionArn"]]["datasetGroupArn"]
        datasets = self._children(group, "Dataset")
        need(datasets and all(one["arn"] in self.data for one in datasets), "imports are missing")

    def _check_room(self, kind):
        is_full = sum(map(busy, self.of_kind(kind))) >= MOST_JOBS
        self.refused_jobs += is_full
        need(not is_full, "too many jobs are pending or in progress", "LimitExceeded")

    def _check_DatasetImportJob(self, request):
        self._check_room("DatasetImportJob")

    def _check_BatchInferenceJob(self, request):
        self._check_room("BatchInferenceJob")
        need(request.get("numResults", 25) <= 500, "at most 500 results")
        need(request["jobOutput"]["s3DataDestination"]["path"].endswith("/"), "not a folder")

    def _describe(self, kind, request):
        resource = self._existing(request[f"{field(kind)}Arn"])
        self._advance(resource)
        self._existing(resource["arn"])
        return {field(kind): self._public(resource)}

    def _public(self, resource):
        return {key: value for key, value in resource.items() if key not in ("kind", "arn")}

    def _advance(self, resource):
        status, kind = resource["status"], resource["kind"]
        if status == "DELETE IN_PROGRESS":
            self._remove(resource)
        elif status.endswith("PENDING"):
            progress = "IN PROGRESS" if status == "PENDING" else "IN_PROGRESS"
            resource["status"] = status.replace("PENDING", progress)
        elif status == "CREATE STOPPING":
            resource["status"] = "CREATE STOPPED"
        elif busy(resource) and kind not in self.stuck:
            try:
                need(not (reason := self.fails(resource)), reason)
                getattr(self, f"_run_{kind}", lambda resource: None)(resource)
                resource["status"] = "ACTIVE"
            except Fault as fault:
                resource.update(status="CREATE FAILED", failureReason=fault.message)

    def _read(self, address):
        bucket, key = address.removeprefix("s3://").split("/", 1)
        try:
            return self.s3.get_object(Bucket=bucket, Key=key)["Body"].read().decode()
        except self.s3.exceptions.NoSuchKey:
            raise Fault("InvalidInput", f"{address} does not exist") from None

    def _run_DatasetImportJob(self, job):
        dataset = self.resources[job["datasetArn"]]
        fields = json.loads(self.resources[dataset["schemaArn"]]["schema"])["fields"]
        text = self._read(job["dataSource"]["dataLocation"])
        need(text.split("\n")[0] == ",".join(one["name"] for one in fields), "bad header")
        table = read_csv(text)
        for one in fields:
            column = table[one["name"]]
            need("null" in one["type"] or (column != "").all(), f"{one['name']} has gaps")
            need(column.str.len().max() <= (1000 if one.get("categorical") else 256), "too long")
            if one["name"] in ("USER_ID", "ITEM_ID"):
                need(not column.str.contains('"').any(), "an id holds a quote")
            if "string" not in one["type"]:
                pattern = r"\d+" if one["type"] == "long" else r"(-?[\d.]+(e[-+]\d+)?)?"
                need(column.str.fullmatch(pattern).all(), f"{one['name']} is not a number")
        self.data[dataset["arn"]] = self.imported[dataset["datasetType"]] = table

    def _run_SolutionVersion(self, version):
        solution = self.resources[version["solutionArn"]]
        datasets = self._children(solution["datasetGroupArn"], "Dataset")
        (events,) = (self.data[d["arn"]] for d in datasets if d["datasetType"] == "Interactions")
        if "eventType" in solution:
            events = events[solution["eventType"] == events.EVENT_TYPE]
        need(len(events) >= 1000 and (events.USER_ID.value_counts() > 1).sum() >= 25, "too few")
        self.data[version["arn"]] = CoOccurrence(events), "ranking" in solution["recipeArn"]
        version.update(lastUpdatedDateTime=START + TRAINING_SECONDS, trainingHours=1.5)

    def _run_BatchInferenceJob(self, job):
        source, lines = job["jobInput"]["s3DataSource"]["path"], []
        need(len((text := self._read(source)).encode()) <= self.largest_batch, "too large an input")
        for asked in map(json.loads, text.rstrip("\n").split("\n")):
            user, count = asked["userId"], job.get("numResults", 25)
            try:
                items = self._list_for(
                    job["solutionVersionArn"], user, asked.get("itemList"), count
                )
                lines.append({"input": asked, "output": {"recommendedItems": items}})
            except Fault as fault:
                lines.append({"input": asked, "output": None, "error": fault.message})
        bucket, folder = job["jobOutput"]["s3DataDestination"]["path"][5:].split("/", 1)
        body = "".join(self.spell(line) + "\n" for line in reversed(lines))
        self.s3.put_object(Bucket=bucket, Key=f"{folder}{source.split('/')[-1]}.out", Body=body)
        self.s3.put_object(Bucket=bucket, Key=f"{folder}_CHECK", Body="")
        job["lastUpdatedDateTime"] = START + BATCH_SECONDS

    def _list_for(self, version, user, items, count):
        model, ranks = self.data[version]
        need(not (error := self.line_error(user)), error)
        need(ranks == (items is not None), "the request does not suit the recipe")
        need(0 < (len(items) if ranks else count) <= 500, "1 to 500 items")
        return model.rank(user, items) if ranks else model.order(user)[:count]

    def _get(self, what, request):
        if what == "SolutionMetrics":
            self._active(request["solutionVersionArn"])
            return {"metrics": {"coverage": 0.25, "precision_at_5": 0.125}}
        version = self._active(request["campaignArn"])["solutionVersionArn"]
        asked = request["userId"], request.get("inputList"), request.get("numResults", 25)
        listed = [{"itemId": item} for item in self._list_for(version, *asked)]
        return {"itemList" if what == "Recommendations" else "personalizedRanking": listed}

    def _list(self, kinds, request):
        """Two to a page, so that a client must follow the tokens."""
        kind, start = kinds[:-1], int(request.pop("nextToken", 0))
        found = [self._public(r) for r in self.of_kind(kind) if request.items() <= r.items()]
        more = {"nextToken": str(start + 2)} if len(found) > start + 2 else {}
        return {field(kinds): found[start : start + 2], **more}

    def _stop(self, what, request):
        version = self._existing(request["solutionVersionArn"])
        need(version["status"].endswith(("PENDING", "PROGRESS")), "not training", "ResourceInUse")
        version["status"] = "CREATE STOPPING"
        return {}

    def _delete(self, kind, request):
        resource = self._existing(request[f"{field(kind)}Arn"])
        need(not busy(resource) and not self._users_of(resource), "in use", "ResourceInUse")
        resource["status"] = "DELETE PENDING"
        if kind == "Schema":
            self._remove(resource)
        return {}

    def _below(self, arn):
        direct = [r for r in self.resources.values() if r.get(PARENTS.get(r["kind"])) == arn]
        return direct + [one for child in direct for one in self._below(child["arn"])]

    def _users_of(self, resource):
        arn, kind = resource["arn"], resource["kind"]
        if kind == "Schema":
            return [one for one in self.of_kind("Dataset") if one["schemaArn"] == arn]
        if kind == "Dataset" and self._children(resource["datasetGroupArn"], "Solution"):
            return True
        below = self._below(arn)
        return [r for r in below if kind == "DatasetGroup" or busy(r) or r["kind"] == "Campaign"]

    def _remove(self, resource):
        for one in [resource, *self._below(resource["arn"])]:
            del self.resources[one["arn"]]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        operation = RUNTIME.get(self.path) or self.headers["X-Amz-Target"].split(".")[1]
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            status, reply = 200, self.server.standin.handle(operation, request)
        except Fault as fault:
            status, reply = fault.status, {"__type": fault.code, "message": fault.message}
        body = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


def serve():
    """A running server. Give it a `standin`."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server
