# Needs only Python 3.15 or later and make. Each target sets up the environment that it needs.
PYTHON ?= python3
BIN := .venv/bin
# The full tests also compile every kernel from nothing, several times: make test SELECT=
SELECT ?= not slow

.PHONY: demo test test-lowest lint bench clean

demo: .venv/.core
	$(BIN)/pksvd denoise sample_images/camera_noisy.png --sigma 25 --reference sample_images/camera_clean.png \
		-o demo_output/camera.png --report demo_output/camera.html --overwrite

test: .venv/.dev
	$(BIN)/pytest -m "$(SELECT)"

# The file tests, with each library at the lowest version that pyproject.toml declares.
test-lowest: .venv-lowest/.ready
	.venv-lowest/bin/pytest -p no:cacheprovider -m "not slow" \
		tests/files tests/cli/test_cli_declared_sizes.py tests/cli/test_cli_formats.py tests/cli/test_cli_zarr*.py

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy pksvd_cli training benchmarks
	$(BIN)/lint-imports

# DATA is the folder of test sets (docs/figures.md).
bench: .venv/.bench .venv-avx2/.ready
	mkdir -p build
	$(BIN)/python benchmarks/speed.py "$(DATA)" --avx2-python .venv-avx2/bin/python --plot build/quality_time.png

clean:
	rm -rf .venv .venv-* demo_output build *.egg-info

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e .
	touch $@

.venv/.dev .venv/.bench: .venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e ".[$*]"
	touch $@

.venv-lowest/.ready: pyproject.toml .ci/lowest.py
	$(PYTHON) -m venv --clear .venv-lowest
	$(PYTHON) .ci/lowest.py >.venv-lowest/constraints.txt
	.venv-lowest/bin/python -m pip install --quiet --prefer-binary -c .venv-lowest/constraints.txt -e ".[test]"
	touch $@

.venv-avx2/.ready:
	$(PYTHON) -m venv --clear .venv-avx2
	.venv-avx2/bin/python -m pip install --quiet numpy "vapoursynth<78" vapoursynth-bm3dcpu
	touch $@
