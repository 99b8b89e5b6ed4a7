name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1"  # a new release of a library can break an install with no push

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        leg: [pinned, newest]
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0  # the newest leg installs from this clone
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
          cache: pip
          cache-dependency-path: env/pinned.txt
      - run: bash .ci/${{ matrix.leg }}
      - name: Keep the regenerated demo
        if: always() && matrix.leg == 'pinned'
        uses: actions/upload-artifact@v4
        with:
          name: demo
          path: out/demo
