# The hooks run the tools that uv.lock pins, so they agree with .ci/run.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: uv run --frozen ruff check --fix --force-exclude
        language: system
        types: [python]
        require_serial: true
      - id: ruff-format
        name: ruff format
        entry: uv run --frozen ruff format --force-exclude
        language: system
        types: [python]
        require_serial: true
      - id: mypy
        name: mypy
        entry: uv run --frozen --all-extras mypy
        language: system
        types: [python]
        pass_filenames: false
      - id: lint-imports
        name: lint-imports
        entry: uv run --frozen lint-imports
        language: system
        types: [python]
        pass_filenames: false
