# The quick checks of .ci/run, with the tools of the activated environment: pip install pre-commit && pre-commit install
repos:
  - repo: local
    hooks:
      - {id: ruff-check, name: ruff check, entry: ruff check --fix, language: system, types: [python]}
      - {id: ruff-format, name: ruff format, entry: ruff format, language: system, types: [python]}
      - {id: layers, name: lint-imports, entry: lint-imports --no-logo, language: system, files: ^adacbm/, pass_filenames: false}
