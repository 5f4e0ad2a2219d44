# Zensical builds the manual from this file: uv run --group docs zensical serve
site_name: recsys
site_description: Tells a team whether a recommender is worth shipping.

theme:
  font: false  # The default fonts would be loaded from the internet.
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.tabs]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}
extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc: {permalink: true}

nav:
  - Start: README.md
  - Tutorial:
      - tutorial/first-decision.md
      - tutorial/demo.md
  - How-to:
      - Bring your data:
          - how-to/shop.md
          - how-to/exports.md
          - how-to/large-logs.md
          - how-to/senscritique.md
      - Bring your models:
          - how-to/own-model.md
          - how-to/recipes.md
          - how-to/lists.md
          - how-to/personalize.md
          - how-to/own-metric.md
      - Improve them:
          - how-to/improving.md
          - how-to/tuning.md
          - how-to/combining.md
          - how-to/new-items.md
          - how-to/pull-request.md
      - Ship:
          - how-to/recommend.md
          - how-to/ab-test.md
          - how-to/every-night.md
          - how-to/operations.md
          - how-to/privacy.md
  - Concepts:
      - concepts/glossary.md
      - The test:
          - concepts/surfaces.md
          - concepts/slates.md
          - concepts/pools.md
          - concepts/splits.md
          - concepts/value.md
          - concepts/quality.md
      - The models:
          - concepts/models.md
          - concepts/ranker.md
      - The results:
          - concepts/report.md
          - concepts/metrics.md
          - concepts/verdicts.md
          - concepts/statistics.md
          - concepts/production.md
          - concepts/experiments.md
      - Over time:
          - concepts/workspace.md
          - concepts/gates.md
          - concepts/no-drop.md
  - Reference:
      - reference/study.md
      - reference/options.md
      - reference/commands.md
      - reference/models.md
      - reference/formulas.md
      - reference/metrics.md
      - reference/sources.md
      - reference/columns.md
      - reference/python-models.md
      - reference/library.md
  - Development:
      - architecture.md
      - development/speed.md
      - development/measurements.md
