"""Act on a module as soon as it has been imported, without importing it."""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_Action = Callable[[ModuleType], None]

_actions: dict[str, _Action] = {}


def when_imported(name: str, action: _Action) -> None:
    """Call `action` now if the module is loaded, and after each later import or reload."""
    _actions[name] = action
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    if (module := sys.modules.get(name)) is not None:
        action(module)


class _Finder:
    """Lets the other finders do the work, and wraps the loader that they choose."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _actions:
            return None
        for finder in sys.meta_path[sys.meta_path.index(cls) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                if spec.loader is not None:  # a mere directory, such as W&B's `./wandb`, has none
                    spec.loader = _Loader(spec.loader, _actions[name])  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    def __init__(self, loader: Any, action: _Action) -> None:
        self._loader, self._action = loader, action

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._action(module)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)
