# The slow checks. `make verify` runs them all, which takes hours on two cores.

SECONDS_TO_SOAK ?= 120
MODEL_SEEDS ?= 20000
RUNS ?= 200
MUTANTS := $(BUILD)/tools/bin/cargo-mutants

.PHONY: verify soak soak-python verify-model verify-wake verify-flakes verify-mutants \
	repeat-rust repeat-c repeat-python

verify: test-loom soak soak-python verify-model verify-wake verify-flakes test-c-full \
	test-python-all verify-mutants

SOAK = OXPOOL_SOAK_SECONDS=$(1) $(2) cargo test --locked --profile soak --test soak -- --nocapture
FIRST_CPU = $$(taskset --cpu-list --pid $$$$ | sed 's/.*: //; s/[-,].*//')

soak:
	$(call SOAK,$(SECONDS_TO_SOAK))
	$(call SOAK,$$(($(SECONDS_TO_SOAK) / 2)),taskset --cpu-list $(FIRST_CPU))

soak-python: $(VENV)/tools.stamp $(VENV)/oxpool.stamp
	OXPOOL_SOAK_SECONDS=$(SECONDS_TO_SOAK) $(VENV_BIN)/python -m pytest -qs tests/python/test_soak.py

verify-model:
	OXPOOL_MODEL_SEEDS=$(MODEL_SEEDS) cargo test --locked --profile soak --test pool model

verify-wake:
	$(PYTHON) tests/wake_mutations.py

# Beside a process that never sleeps, and that ends with this shell. With -j the suites run side by side.
verify-flakes: test-c test-python
	while kill -0 $$$$; do :; done 2> /dev/null & \
	$(MAKE) --no-print-directory repeat-rust repeat-c repeat-python

REPEAT = for run in $$(seq $(RUNS)); do $(1) && echo "$@: run $$run passed" || exit; done

repeat-rust:
	$(call REPEAT,cargo test --quiet --locked --profile soak --tests)

repeat-c:
	$(call REPEAT,$(C_OUT)/test-c && $(C_OUT)/test-cpp && $(C_OUT)/test-hosts)

repeat-python:
	$(call REPEAT,$(VENV_BIN)/python -m pytest -q)

$(MUTANTS):
	cargo install --locked --root $(BUILD)/tools cargo-mutants@27.1.0

verify-mutants: $(MUTANTS) $(addprefix $(C_OUT)/test-,c cpp hosts)
	PATH='$(abspath $(BUILD))/tools/bin':$$PATH $(PYTHON) -B tests/mutants/run.py '$(MATCHING)'
