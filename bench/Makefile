# make run ARGS='flood --verbose'   measure; ARGS=--help lists the rows and options
# make run ARGS=py-submit BENCH_PYTHON=python3.14t   the Python rows on another interpreter
# make build                        build every contender that can be built
# make lint                         needs ruff and mypy
# make peers                        install the C and C++ peers on Debian

ROOT := $(abspath ..)
OUT := $(ROOT)/target/bench
LIBRARY := $(ROOT)/target/release/liboxpool.so

PYTHON ?= python3
BENCH_PYTHON ?= python3
CARGO ?= cargo
RUFF ?= $(firstword $(wildcard $(ROOT)/.venv/bin/ruff) ruff)
MYPY ?= $(firstword $(wildcard $(ROOT)/.venv/bin/mypy) mypy)
JDK ?= $(shell sh java/newest-jdk.sh)
CXXFLAGS := -std=c++17 -O2 -falign-functions=64 -Wall -Wextra -Werror -pthread
CARGO_FLAGS := --quiet --target-dir $(OUT)/cargo

.PHONY: run build lint peers jdk python rust-peers oxpool-rust onetbb glib asio oxpool oxpool-cpp FORCE
.DELETE_ON_ERROR:

# The driver makes the contenders that it needs, one at a time, and skips those that fail.
run:
	@$(PYTHON) -B -m driver $(ARGS)

build:
	@$(PYTHON) -B -m driver --build-only $(ARGS)

lint:
	$(RUFF) check --no-cache driver
	$(RUFF) format --no-cache --check driver
	$(MYPY) --strict --cache-dir $(OUT)/mypy driver
	$(CARGO) fmt --check
	$(CARGO) clippy $(CARGO_FLAGS) --all-features -- -D warnings

SUDO = $(if $(filter 0,$(shell id -u)),,sudo)
peers:
	$(SUDO) apt-get update
	$(SUDO) apt-get install -y libtbb-dev libglib2.0-dev libboost-dev pkg-config \
		$(if $(JDK),,default-jdk-headless)

$(OUT):
	mkdir -p $@

onetbb glib asio oxpool oxpool-cpp: %: $(OUT)/bin/%

$(OUT)/bin/%: cpp/contenders/%.cpp $(wildcard cpp/*.hpp)
	mkdir -p $(@D)
	$(CXX) $(CXXFLAGS) $< -o $@ $(LIBRARY_FLAGS)

OXPOOL_FRONTS := $(OUT)/bin/oxpool $(OUT)/bin/oxpool-cpp
$(OUT)/bin/onetbb: LIBRARY_FLAGS = -ltbb
$(OUT)/bin/glib: LIBRARY_FLAGS = $(shell pkg-config --cflags --libs glib-2.0)
$(OXPOOL_FRONTS): LIBRARY_FLAGS = -I$(ROOT)/include $(LIBRARY) -Wl,-rpath,$(OUT)
$(OXPOOL_FRONTS): $(ROOT)/include/oxpool.h | $(OUT)/liboxpool.so.0
$(OUT)/bin/oxpool-cpp: $(ROOT)/include/oxpool.hpp $(wildcard $(ROOT)/include/oxpool/*.hpp)

# The loader asks for the SONAME, which cargo does not create.
$(OUT)/liboxpool.so.0: FORCE | $(OUT)
	$(MAKE) --silent -C $(ROOT) library
	ln -sf $(LIBRARY) $@

# One environment for each version, shared with `make test-python-all`.
PYTHON_VERSION = $(shell $(BENCH_PYTHON) -c \
	'import sys; print("%d.%d" % sys.version_info[:2] + sys.abiflags)')
python: | $(OUT)
	$(if $(PYTHON_VERSION),,$(error BENCH_PYTHON=$(BENCH_PYTHON) does not run))
	$(MAKE) -C $(ROOT) python PYTHON=$(BENCH_PYTHON) VENV=target/python/venv-$(PYTHON_VERSION)
	ln -sfn $(ROOT)/target/python/venv-$(PYTHON_VERSION) $(OUT)/python

rust-peers:
	$(CARGO) build $(CARGO_FLAGS) --release --bin peers

oxpool-rust:
	$(CARGO) build $(CARGO_FLAGS) --release --bin oxpool-rust --features oxpool

jdk: $(OUT)/classes/Contender.class
	ln -sfn "$(JDK)" $(OUT)/jdk

$(OUT)/classes/Contender.class: $(wildcard java/*.java)
	$(if $(JDK),,$(error no JDK was found))
	"$(JDK)/bin/javac" --release 17 -Xlint:all -Werror -d $(@D) $^
