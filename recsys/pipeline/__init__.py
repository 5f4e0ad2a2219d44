"""The pipeline takes a study to a verdict. Start with `order.py`.

order, prepare    the order of the stages, and the part of it that every command runs
stages/           the stages: plain functions whose results follow from their arguments
stage             how a stage is declared, and the job that calls it
progress          what a job says while it works
resources         what the stages in one process share
log_matching      which of a workspace's logs this one is
explain           why two models differ in a finished run
todays_lists      the study, the model and the lists of `recsys recommend`
"""
