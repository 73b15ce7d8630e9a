"""The methods. Each is `start(models, settings) -> state` and `step(state, images) -> Outcome`.

Every file here is imported, and a method's file registers it. A method sees pictures and never
labels. Its state can be pickled. A state with an `add(source)` takes in a source that joins in
mid-stream; any other starts afresh.
"""

import importlib
import pkgutil

from adapt.methods.method import METHODS, Method, find, register

for _module in pkgutil.iter_modules(__path__, f"{__name__}."):
    importlib.import_module(_module.name)

BUILT_IN = tuple(METHODS.values())
FROZEN = {method.family: method for method in BUILT_IN if method.is_frozen}

__all__ = ["BUILT_IN", "FROZEN", "METHODS", "Method", "find", "register"]
