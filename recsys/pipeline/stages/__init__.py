"""Each file here declares some stages, with their results and the function that calls them.

read         ingest, likes, validate
plan         plan
tune         trial, tune
personalize  export, personalize
backtest     split, recommend, measure
compare      compare
analyses     long_tail, positions, requests, personas, online, imitation, archetypes
experiment   experiment, experiment_offline, online_test
gates        gates
export       the lists of the model to ship, once the run is published

The stage `report` reads the results of all before it. It is in `recsys/report/page.py`.
"""
