"""What needs pkg-config, git or ThreadSanitizer."""

import shlex
import unittest

from tools import (
    PROGRAMS,
    ROOT,
    attempt,
    build,
    check_cmake_consumer,
    check_merge_sort,
    prefix,
    run,
    shared_link,
    static_link,
)


def pkg_config(*options):
    search_path = str(prefix() / "lib/pkgconfig")
    command = ["pkg-config", "--cflags", "--libs", *options, "oxpool"]
    return shlex.split(run(*command, PKG_CONFIG_PATH=search_path))


class SystemTools(unittest.TestCase):
    def test_pkg_config_links_shared_and_static(self):
        source = ROOT / "examples/c/merge_sort.c"
        libraries = str(prefix() / "lib")
        check_merge_sort(build(source, *pkg_config()), is_shared=True, LD_LIBRARY_PATH=libraries)
        check_merge_sort(build(source, "-static", *pkg_config("--static")), is_shared=False)

    def test_fetch_content_builds_the_last_commit_from_a_git_url(self):
        commit = run("git", "-C", ROOT, "rev-parse", "HEAD").strip()
        check_cmake_consumer(f"-DOXPOOL_GIT_URL={ROOT.as_uri()}", f"-DOXPOOL_GIT_TAG={commit}")

    def test_thread_sanitizer_finds_a_real_race_and_no_other(self):
        for link in (shared_link(), static_link()):
            program = build(PROGRAMS / "race.c", "-g", "-fsanitize=thread", *link)
            run(program)
            self.assertRegex(attempt(program, "race").stderr, r"(?s)data race.*write_shared")
