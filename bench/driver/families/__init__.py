"""Each module here defines a `FAMILY` of contenders and cases."""

import importlib
import pkgutil

from ..model import Family


def load() -> Family:
    """Every family as one, in the order of their module names."""
    names = sorted(module.name for module in pkgutil.iter_modules(__path__))
    found: list[Family] = [importlib.import_module(f"{__name__}.{name}").FAMILY for name in names]
    return Family(
        contenders=[contender for family in found for contender in family.contenders],
        cases=[case for family in found for case in family.cases],
    )
