"""The pipeline takes a study to a verdict. Start with `order.py`.

order, prepare    the order of the stages, and the part of it that every command runs
stages/           the stages: plain functions whose results follow from their arguments
stage, job        how a stage is declared, and what calls it
progress          what a job says while it works
resources         what the stages in one process share
log_matching      which of a workspace's logs this one is
publish           the manifest and the folder of a run
explain           why two models differ in a finished run
latest_run        what `recsys recommend` takes from an earlier run
todays_lists      which model makes the lists of `recsys recommend`, and those lists
library/          the calls of `import recsys`
"""
