# For FetchContent and add_subdirectory. It installs the library into the build tree with the
# Makefile, and gives the same targets as find_package(oxpool). It needs cargo and GNU make.
cmake_minimum_required(VERSION 3.20)
project(oxpool LANGUAGES C)

find_program(OXPOOL_CARGO cargo HINTS "$ENV{HOME}/.cargo/bin" REQUIRED)
find_program(OXPOOL_MAKE NAMES gmake make REQUIRED)
set(OXPOOL_CARGO_TARGET_DIR "${PROJECT_BINARY_DIR}/cargo" CACHE PATH "Where cargo builds oxpool")

set(_oxpool_include "${PROJECT_SOURCE_DIR}/include")
set(_oxpool_lib "${PROJECT_BINARY_DIR}/stage/lib")
set(_oxpool_scope GLOBAL)
include(bindings/cmake/oxpool-targets.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.rs)
get_target_property(shared_library oxpool::oxpool IMPORTED_LOCATION)
get_target_property(static_library oxpool::static IMPORTED_LOCATION)
add_custom_command(
  OUTPUT "${shared_library}" "${static_library}"
  COMMAND "${CMAKE_COMMAND}" -E env --unset=MAKEFLAGS "${OXPOOL_MAKE}" install DESTDIR= LIBDIR=lib
          "PREFIX=${PROJECT_BINARY_DIR}/stage" "BUILD=${PROJECT_BINARY_DIR}/work"
          "CARGO=${OXPOOL_CARGO}" "CARGO_TARGET_DIR=${OXPOOL_CARGO_TARGET_DIR}"
  DEPENDS ${sources} Cargo.toml Cargo.lock build.rs
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  VERBATIM)
add_custom_target(oxpool_build DEPENDS "${shared_library}" "${static_library}")
add_dependencies(oxpool::oxpool oxpool_build)
add_dependencies(oxpool::static oxpool_build)
