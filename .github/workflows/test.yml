name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install -e ".[test,lint]"
      - if: runner.os == 'Linux' && matrix.python == '3.11'
        run: ruff check && ruff format --check && mypy
      - run: python -m pytest -n auto

  image:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
      - run: docker build --tag llmfold .
      - run: docker compose --file deploy/compose.yaml config --quiet
      - name: Start it as an arbitrary user, on a read-only root
        run: |
          docker run --detach --name llmfold --network none --read-only --user 54321 --cap-drop ALL \
            --health-interval 1s --volume recordings:/data --env LLMFOLD_UPSTREAM=http://127.0.0.1:8000/v1 llmfold
          timeout 60 bash -c 'until docker inspect --format "{{.State.Health.Status}}" llmfold | grep -qx healthy; do sleep 1; done'
      - name: Record a call
        run: docker exec --interactive llmfold python - < tests/deploy/first_call.py
      - name: Stop it, and verify the recording
        run: |
          docker stop llmfold
          test "$(docker inspect --format '{{.State.ExitCode}}' llmfold)" = 0
          docker run --rm --read-only --user 54321 --volume recordings:/data llmfold replay first --verify
      - if: always()
        run: docker logs llmfold
