"""Print a pip constraint for the lowest version of each dependency that tbwriter allows."""

import importlib.metadata
import re

for requirement in importlib.metadata.requires("tbwriter") or ():
    if match := re.match(r"([\w-]+)>=([\d.]+)", requirement):
        print(f"{match[1]}=={match[2]}")
