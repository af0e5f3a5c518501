# The C and C++ fronts: the library, its installation, the examples and their tests.

PREFIX ?= /usr/local
LIBDIR ?= lib
BUILD ?= build
CARGO ?= cargo
CARGO_TARGET_DIR ?= target
NM ?= nm
OBJCOPY ?= objcopy
STRIP ?= strip

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
SONAME := liboxpool.so.0
RELEASE := $(CARGO_TARGET_DIR)/release
SHARED_LIBRARY := $(RELEASE)/liboxpool.so
STATIC_LIBRARY := $(BUILD)/lib/liboxpool.a
STATIC_NEEDS := -lpthread -ldl -lm -lrt

.PHONY: library header install dist examples-c demo-c test-c test-c-full test-c-suites FORCE

all: library

library: $(RELEASE)/$(SONAME)

# Without the rlib, since cargo skips link-time optimisation when it builds one.
$(SHARED_LIBRARY): FORCE
	$(CARGO) rustc --locked --release --lib --crate-type cdylib,staticlib --target-dir '$(CARGO_TARGET_DIR)'

# The loader asks for the SONAME, which cargo does not create.
$(RELEASE)/$(SONAME): | $(SHARED_LIBRARY)
	ln -sf liboxpool.so $@

# Cargo's archive exports all of Rust's standard library. This one exports only the C ABI. Section
# groups go too, or the linker would merge them with those of another Rust archive.
$(STATIC_LIBRARY): $(SHARED_LIBRARY)
	mkdir -p $(@D)
	$(LD) -r --gc-sections --force-group-allocation -o $(@D)/oxpool.o $(RELEASE)/liboxpool.a \
		$$($(NM) -D --defined-only $(SHARED_LIBRARY) | sed 's/.* /-u /')
	$(OBJCOPY) --wildcard --keep-global-symbol='oxpool_*' --strip-unneeded \
		--remove-section=.llvmbc --remove-section=.llvmcmd $(@D)/oxpool.o
	rm -f $@
	$(AR) rcsD $@ $(@D)/oxpool.o

header:
	OXPOOL_UPDATE_HEADER=1 $(CARGO) test --locked --test header

# Installing. The package files find the prefix from their own place, so the tree can be moved.

INSTALLED = $(DESTDIR)$(PREFIX)
EMPTY :=
LIBDIR_TO_PREFIX = $(subst $(EMPTY) ,/,$(patsubst %,..,$(subst /, ,$(LIBDIR))))
FILL_IN = sed -e 's|@VERSION@|$(VERSION)|' -e 's|@LIBDIR@|$(LIBDIR)|' \
	-e 's|@LIBDIR_TO_PREFIX@|$(LIBDIR_TO_PREFIX)|' -e 's|@STATIC_NEEDS@|$(STATIC_NEEDS)|'

install: $(SHARED_LIBRARY) $(STATIC_LIBRARY)
	$(if $(filter /%,$(LIBDIR)),$(error LIBDIR must be relative to PREFIX, such as lib64))
	install -d '$(INSTALLED)/include/oxpool' '$(INSTALLED)/$(LIBDIR)/pkgconfig' \
		'$(INSTALLED)/$(LIBDIR)/cmake/oxpool'
	install -m 644 include/oxpool.h include/oxpool.hpp '$(INSTALLED)/include'
	install -m 644 include/oxpool/*.hpp '$(INSTALLED)/include/oxpool'
	install -m 644 $(STATIC_LIBRARY) '$(INSTALLED)/$(LIBDIR)'
	install -s --strip-program=$(STRIP) $(SHARED_LIBRARY) \
		'$(INSTALLED)/$(LIBDIR)/liboxpool.so.$(VERSION)'
	ln -sf liboxpool.so.$(VERSION) '$(INSTALLED)/$(LIBDIR)/$(SONAME)'
	ln -sf $(SONAME) '$(INSTALLED)/$(LIBDIR)/liboxpool.so'
	umask 022; $(FILL_IN) bindings/pkgconfig/oxpool.pc.in \
		> '$(INSTALLED)/$(LIBDIR)/pkgconfig/oxpool.pc'
	umask 022; for name in oxpool-config oxpool-config-version oxpool-targets; do \
		$(FILL_IN) bindings/cmake/$$name.cmake* \
			> '$(INSTALLED)/$(LIBDIR)'/cmake/oxpool/$$name.cmake || exit; done

DIST_NAME = oxpool-$(VERSION)-$(shell uname -m)-linux

dist:
	rm -rf $(BUILD)/dist
	$(MAKE) install DESTDIR= PREFIX='$(BUILD)/dist/$(DIST_NAME)'
	install -m 644 LICENSE-* '$(BUILD)/dist/$(DIST_NAME)'
	tar -C $(BUILD)/dist --owner=0 --group=0 -czf $(BUILD)/$(DIST_NAME).tar.gz $(DIST_NAME)

# Programs in the tree. Each VARIANT of compiler and flags has a directory of its own.

VARIANT ?= plain
VARIANT_FLAGS ?=
CXX_STANDARD ?= c++17
C_OUT := $(BUILD)/c/$(VARIANT)
STRICT := -O1 -g -Wall -Wextra -Wpedantic -Wshadow -Werror -pthread -Iinclude $(VARIANT_FLAGS)
C_STRICT := -std=c99 -D_GNU_SOURCE $(STRICT)
CXX_STRICT := -std=$(CXX_STANDARD) $(STRICT)
LINK_OXPOOL ?= -L$(RELEASE) -loxpool -Wl,-rpath,'$(abspath $(RELEASE))'
C_HEADERS := $(wildcard include/*.h tests/c/*.h examples/c/*.h)
CXX_HEADERS := $(C_HEADERS) $(wildcard include/*.hpp include/oxpool/*.hpp tests/cpp/*.hpp)

objects_of = $(patsubst %,$(C_OUT)/%.o,$(wildcard $(1)))
EXAMPLES := $(addprefix $(C_OUT)/,$(basename $(wildcard examples/c/*.c examples/cpp/*.cpp)))

$(C_OUT)/%.c.o: %.c $(C_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(C_STRICT) -c $< -o $@

$(C_OUT)/%.cpp.o: %.cpp $(CXX_HEADERS)
	@mkdir -p $(@D)
	$(CXX) $(CXX_STRICT) -c $< -o $@

$(C_OUT)/examples/c/%: examples/c/%.c $(C_HEADERS) | library
	@mkdir -p $(@D)
	$(CC) $(C_STRICT) -O2 $< -o $@ $(LINK_OXPOOL)

$(C_OUT)/examples/cpp/%: examples/cpp/%.cpp $(CXX_HEADERS) | library
	@mkdir -p $(@D)
	$(CXX) $(CXX_STRICT) $< -o $@ $(LINK_OXPOOL)

examples-c: $(EXAMPLES)

demo-c: $(C_OUT)/examples/c/checksum
	$< '$(DIR)'

HARNESS := $(call objects_of,tests/c/harness.c)

$(C_OUT)/test-c: $(call objects_of,tests/c/*.c) $(SHARED_LIBRARY) | library
	$(CC) $(STRICT) $(filter %.o,$^) -o $@ $(LINK_OXPOOL)

$(C_OUT)/test-cpp: $(call objects_of,tests/cpp/*.cpp) $(HARNESS) $(SHARED_LIBRARY) | library
	$(CXX) $(STRICT) $(filter %.o,$^) -o $@ $(LINK_OXPOOL)

# These change limits, fork under load and count bytes, which no sanitizer tolerates.
$(C_OUT)/test-hosts: $(call objects_of,tests/c/hosts/*.c) $(HARNESS) | library
	$(CC) $(STRICT) $^ -o $@ $(LINK_OXPOOL)

test-c-suites: $(C_OUT)/test-c $(C_OUT)/test-cpp
	$(RUNNER) $(C_OUT)/test-c
	$(RUNNER) $(C_OUT)/test-cpp

CMAKE := $(BUILD)/tools/bin/cmake

$(CMAKE):
	python3 -m venv $(BUILD)/tools
	$(BUILD)/tools/bin/pip install --quiet --disable-pip-version-check 'cmake>=3.20'

BLACK_BOX = CC='$(CC)' CXX='$(CXX)' CMAKE='$(abspath $(CMAKE))' EXAMPLES='$(abspath $(C_OUT))/examples' \
	python3 -B tests/c/black_box/run.py
IN_PARALLEL = $(MAKE) --no-print-directory -j$(shell nproc)

test-c: library
	$(IN_PARALLEL) $(addprefix $(C_OUT)/test-,c cpp hosts) examples-c $(CMAKE)
	$(MAKE) --no-print-directory test-c-suites
	$(C_OUT)/test-hosts
	$(BLACK_BOX) test_examples test_installed test_manual

# What needs system packages: other compilers, sanitizers, valgrind, pkg-config and git.
test-c-full: test-c $(STATIC_LIBRARY)
	@for tool in clang clang++ valgrind pkg-config git; do command -v $$tool > /dev/null || \
		{ echo "test-c-full needs $$tool, which is not installed" >&2; exit 1; }; done
	$(IN_PARALLEL) test-c-suites VARIANT=clang-17 CC=clang CXX=clang++
	$(IN_PARALLEL) test-c-suites VARIANT=address-20 CXX_STANDARD=c++20 \
		VARIANT_FLAGS='-fsanitize=address,undefined -fno-sanitize-recover=all'
	$(IN_PARALLEL) test-c-suites VARIANT=thread VARIANT_FLAGS=-fsanitize=thread
	$(IN_PARALLEL) test-c-suites VARIANT=thread-static-clang-20 CC=clang CXX=clang++ \
		CXX_STANDARD=c++20 VARIANT_FLAGS=-fsanitize=thread \
		LINK_OXPOOL='$(STATIC_LIBRARY) $(STATIC_NEEDS)'
	$(MAKE) --no-print-directory test-c-suites \
		RUNNER='valgrind --quiet --error-exitcode=9 --leak-check=full --fair-sched=yes'
	$(BLACK_BOX) test_system_tools
