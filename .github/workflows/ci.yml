name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install the programs that some tests need, as .ci/run does only for root
        run: sudo apt-get update -qq && sudo apt-get install -y -qq --no-install-recommends strace texlive-latex-recommended
      - run: .ci/run
