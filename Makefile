# Everything that these targets need, beyond Rust, a C and C++ compiler and Python 3, is set up
# inside the checkout.

DIR ?= .

.PHONY: all demo test lint bench test-rust test-loom lint-rust clean

all:

include mk/c.mk mk/python.mk mk/verify.mk

demo: demo-c demo-python

test: lint test-rust test-loom test-c test-python

lint: lint-rust lint-python

lint-rust:
	cargo fmt --all --check
	cargo fmt --manifest-path bench/Cargo.toml --check
	cargo clippy --locked --all-targets -- -D warnings
	cargo clippy --locked --no-default-features --lib --tests --config 'build.rustflags=["--cfg=loom"]' \
		--target-dir target/loom-lint -- -D warnings
	cargo clippy --locked --manifest-path bench/Cargo.toml --all-features --target-dir target/bench/cargo \
		-- -D warnings
	RUSTDOCFLAGS='-D warnings' cargo doc --locked --no-deps

test-rust:
	cargo test --locked

LOOM_WARNINGS ?= -Dwarnings
test-loom:
	RUSTFLAGS='--cfg loom $(LOOM_WARNINGS)' cargo test --locked --no-default-features --profile loom \
		--lib --test loom $(LOOM_ARGS)

bench:
	$(MAKE) -C bench run ARGS='$(ARGS)'

clean:
	rm -rf target build dist .venv
