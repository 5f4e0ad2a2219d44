# The flows, for a team's own Prefect server or Cloud. Workers need this project installed.
# Prefect Cloud's free plan has no process work pools, so this needs a paid plan there.
#
#   export RECSYS_STUDY=/srv/recsys/study.yaml RECSYS_WORKSPACE=/srv/recsys/workspace
#   prefect work-pool create recsys --type process
#   prefect deploy --all
#   prefect worker start --pool recsys
name: recsys

# The code is installed, not pulled. No folder's own flows/ or tasks.py may stand in for it.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: /

definitions:
  pool: &pool
    name: recsys
    job_variables:
      env:
        DO_NOT_TRACK: "1"
        GX_ANALYTICS_ENABLED: "false"
        PYTHONSAFEPATH: "1"

deployments:
  - name: recsys
    entrypoint: flows.nightly.nightly
    work_pool: *pool
    concurrency_limit: 1
    parameters:
      study_file: "{{ $RECSYS_STUDY }}"
      out: "{{ $RECSYS_WORKSPACE }}"
    schedules:
      - cron: 0 3 * * *
        timezone: UTC

  - name: recsys
    entrypoint: flows.evaluate.evaluate
    work_pool: *pool
    parameters:
      out: "{{ $RECSYS_WORKSPACE }}"
      trial: true

  - name: recsys
    entrypoint: flows.scrape.scrape
    work_pool: *pool
