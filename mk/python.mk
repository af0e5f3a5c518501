# PYTHON chooses the interpreter of a new VENV. PYTEST_ARGS goes to pytest.

PYTHON ?= python3
VENV ?= .venv

VENV_BIN := $(VENV)/bin
PIP_INSTALL := $(VENV_BIN)/python -m pip install --quiet --disable-pip-version-check
PYTHON_CARGO := CARGO_TARGET_DIR=$(CURDIR)/target/python
PYTHON_SOURCES := pyproject.toml Cargo.toml Cargo.lock \
	$(shell find src bindings/python python -type f -not -path '*/__pycache__/*')
# These take too long to compile, so their tests are skipped on a Python for which they have no wheel.
COMPILED_PACKAGES := gevent grpcio uvloop

.PHONY: python demo-python lint-python test-python test-python-all

python: $(VENV)/oxpool.stamp

$(VENV)/maturin.stamp:
	$(PYTHON) -m venv $(VENV)
	$(PIP_INSTALL) 'maturin>=1.9.4,<2'
	touch $@

$(VENV)/tools.stamp: tests/python/requirements.txt $(VENV)/maturin.stamp
	$(PIP_INSTALL) --no-compile -r $<
	for package in $(COMPILED_PACKAGES); do \
		$(PIP_INSTALL) --no-compile --only-binary :all: $$package || echo "going on without $$package"; \
	done
	touch $@

$(VENV)/oxpool.stamp: $(PYTHON_SOURCES) $(VENV)/maturin.stamp
	rm -rf $(VENV)/wheel
	$(PYTHON_CARGO) $(VENV_BIN)/maturin build --quiet --release --locked \
		--interpreter $(abspath $(VENV_BIN))/python --out $(VENV)/wheel
	$(PIP_INSTALL) --force-reinstall --no-index $(VENV)/wheel/*.whl
	touch $@

demo-python: $(VENV)/oxpool.stamp
	$(VENV_BIN)/python examples/python/checksum.py '$(DIR)'

lint-python: $(VENV)/tools.stamp $(VENV)/oxpool.stamp
	$(VENV_BIN)/ruff check .
	$(VENV_BIN)/ruff format --check .
	$(VENV_BIN)/mypy python/oxpool examples/python bench/driver bench/python
	$(VENV_BIN)/python -m mypy.stubtest oxpool._native
	$(PYTHON_CARGO) PYO3_PYTHON=$(abspath $(VENV_BIN))/python \
		cargo clippy --locked -p oxpool-python -- -D warnings

test-python: $(VENV)/tools.stamp $(VENV)/oxpool.stamp
	$(VENV_BIN)/python -m pytest -q -ra $(PYTEST_ARGS)

# PYTHONS lists interpreters to use beside those on PATH and in pyenv.
test-python-all: $(VENV)/oxpool.stamp
	$(PYTHON_CARGO) $(VENV_BIN)/python tests/python/every_version.py $(PYTHONS)
