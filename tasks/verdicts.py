"""Every stage between the measures and the report."""

from tasks.archetypes import archetypes, long_tail
from tasks.compare import compare
from tasks.gates import gates
from tasks.personas import personas
from tasks.results import Results
from tasks.stage import Job


def give_verdicts(job: Job, results: Results) -> None:
    study, tasks = job.study, [compare]
    if results.named("measure"):
        tasks += [long_tail, *[archetypes] * bool(study.archetypes.count)]
        tasks += [personas] * bool(study.personas)
    for future in [task.submit(job, results) for task in tasks]:
        results.add(future.result())
    if study.gates.in_use:
        results.add(gates.submit(job, results).result())
