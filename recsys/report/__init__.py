"""This package turns the results of the stages into a run's folder and its HTML report.

publish                the folder of a run, with its manifest
findings               the one object from which the report reads the results
page                   the stage `report`, and the order of the sections
sections/, templates/  what each section shows, and its HTML
prose                  the glossary, and how a sentence's names and terms are set
profile                the page of `recsys profile`
charts, templating     what both pages are drawn with
"""
