"""The installed tree, its ABI, and programs that embed it."""

import re
import unittest

from tools import (
    HERE,
    PROGRAMS,
    ROOT,
    attempt,
    build,
    check_cmake_consumer,
    check_merge_sort,
    exports,
    prefix,
    run,
    scratch,
    shared_link,
    static_link,
)

PROMISED = HERE / "exports.txt"


class Installed(unittest.TestCase):
    maxDiff = None

    def test_both_libraries_export_exactly_the_listed_symbols(self):
        promised = sorted(re.findall(r"(oxpool_\w+)\(", PROMISED.read_text()))
        self.assertEqual(exports("--dynamic", prefix() / "lib/liboxpool.so"), promised)
        self.assertEqual(exports(prefix() / "lib/liboxpool.a"), promised)

    def test_the_header_agrees_with_the_listed_signatures(self):
        source = scratch() / "signatures.c"
        source.write_text(f'#include <oxpool.h>\n#include "{PROMISED}"\n')
        build(source, "-std=c11", "-fsyntax-only", f"-I{prefix()}/include")

    def test_the_shared_library_is_under_a_megabyte_and_has_its_links(self):
        library = prefix() / "lib/liboxpool.so"
        self.assertEqual(library.readlink().name, "liboxpool.so.0")
        self.assertRegex(library.resolve().name, r"liboxpool\.so\.\d+\.\d+\.\d+")
        self.assertIn("soname: [liboxpool.so.0]", run("readelf", "--dynamic", library))
        self.assertLess(library.stat().st_size, 1 << 20)

    def test_find_package_gives_both_targets(self):
        check_cmake_consumer(f"-DCMAKE_PREFIX_PATH={prefix()}")

    def test_the_tarball_is_enough_to_build_with(self):
        work = scratch()
        run("make", "-C", ROOT, "dist", f"BUILD={work}/build")
        (tarball,) = work.glob("build/oxpool-*.tar.gz")
        run("tar", "-C", work, "-xf", tarball)
        (tree,) = work.glob("oxpool-*")
        program = build(ROOT / "examples/c/merge_sort.c", *shared_link(tree))
        check_merge_sort(program, is_shared=True)


class Embedded(unittest.TestCase):
    def test_dlclose_with_a_live_worker_is_survived(self):
        plugin = build(PROGRAMS / "plugin.c", "-shared", "-fPIC", *shared_link())
        self.assertEqual(run(build(PROGRAMS / "plugin_host.c", "-ldl"), plugin), "survived\n")
        self.assertIn("NODELETE", run("readelf", "--dynamic", prefix() / "lib/liboxpool.so"))

    def test_a_plugin_with_the_static_library_leaks_no_rust_symbol(self):
        flags = ["-shared", "-fPIC", "-Wl,-z,nodelete"]
        plugin = build(PROGRAMS / "plugin.c", *flags, *static_link())
        others = [name for name in exports("--dynamic", plugin) if not name.startswith("oxpool_")]
        self.assertEqual(others, ["use_pool"])
        self.assertEqual(run(build(PROGRAMS / "plugin_host.c", "-ldl"), plugin), "survived\n")

    def test_the_static_library_links_beside_another_rust_archive(self):
        other = scratch() / "libother.a"
        run(
            "rustc",
            "--edition=2024",
            "--crate-type=staticlib",
            PROGRAMS / "other_archive.rs",
            "-o",
            other,
        )
        for archives in ([other, *static_link()], [*static_link(), other]):
            run(build(PROGRAMS / "two_archives.c", *archives))

    def test_a_task_may_exit_with_a_static_pool(self):
        result = attempt(build(PROGRAMS / "static_pool.cpp", *shared_link()))
        self.assertEqual((result.returncode, result.stderr), (42, ""))

    def test_a_small_lambda_and_a_small_result_need_no_allocation(self):
        self.assertEqual(run(build(PROGRAMS / "count_allocations.cpp", *shared_link())), "0 0 1\n")
