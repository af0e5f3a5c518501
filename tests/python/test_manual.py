"""The Python in the README and the manual runs."""

import ast
import asyncio
import os
import re

import pytest

import oxpool
from helpers import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCKS = {
    f"{page.name}-{number}": code
    for page in PAGES
    for number, code in enumerate(re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text()))
}


def test_the_pages_have_code():
    assert {"README.md-0", "python.md-0"} <= set(BLOCKS)


@pytest.mark.parametrize("name", BLOCKS)
def test_a_block_runs(name, make, failures):
    pool = make(2, 2, None, error_handler=failures)
    tasks = dict.fromkeys(("urgent", "apply", "answer", "optional", "load"), lambda *_: None)
    given = {"pool": pool, "account_id": 42, "change": 1, "paths": PAGES, **tasks}
    code = compile(BLOCKS[name], name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    if coroutine := eval(code, {"asyncio": asyncio, "os": os, "oxpool": oxpool, **given}):
        asyncio.run(coroutine)
    pool.wait_idle()
    assert (failures, pool.stats().failed) == ([], 0)
