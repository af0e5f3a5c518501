"""The C and C++ in the README and the manual compiles and runs."""

import re
import unittest

from tools import PROGRAMS, ROOT, build, run, scratch, shared_link

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def program_of(code):
    """A fragment runs inside `main`, among the names that the manual leaves to the reader."""
    if "int main(" in code:
        return code
    body = re.sub(r"(?m)^#include .*", "", code)
    return f'#include "manual.h"\nint main(void) {{ begin(); {{\n{body}}} return end(); }}\n'


class Manual(unittest.TestCase):
    def test_every_block_runs(self):
        fence = re.compile(r"(?ms)^```(c|cpp)\n(.*?)^```")
        blocks = [(page, *block) for page in PAGES for block in fence.findall(page.read_text())]
        self.assertEqual({page.name for page, *_ in blocks}, {"README.md", "c.md", "cpp.md"})
        for page, language, code in blocks:
            with self.subTest(page=page.name, code=code):
                source = scratch() / f"block.{language}"
                source.write_text(program_of(code))
                run(build(source, "-Wno-unused", f"-I{PROGRAMS}", *shared_link()))
