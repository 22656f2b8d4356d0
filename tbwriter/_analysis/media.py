"""Write images, audio and text as ordinary files, in a folder for each tag."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Iterable

from tbwriter._items import Audio, Image, Item, Text
from tbwriter._storage.disk import make_directory
from tbwriter._text import cells

_EXTENSIONS = {
    rb"\x89PNG": ".png",
    rb"GIF8": ".gif",
    rb"\xff\xd8\xff": ".jpg",
    rb"RIFF....WAVE": ".wav",
    rb"RIFF....WEBP": ".webp",
    rb"BM": ".bmp",
    rb"\s*<(\?xml|svg)": ".svg",
}
# What some system forbids in a name, and what makes TensorBoard take a folder for an event file.
_UNSAFE = re.compile(
    r'[\x00-\x1f<>:"/\\|?*]|^[. ]|[. ]$|(?<=tf)(?=events)|^(?=(CON|PRN|AUX|NUL|(COM|LPT)\d)(\.|$))',
    re.IGNORECASE,
)
_LONGEST_NAME = 200  # bytes


def write_media(items: Iterable[Item], directory: str) -> int:
    """Write `TAG/STEP.png` and so on, and `STEP-2.png` for a step's second. Returns the count."""
    folders: dict[str, str] = {}
    counts = Counter[tuple[str, int]]()
    for item in items:
        if isinstance(item, Image | Audio | Text):
            if item.tag not in folders:
                folders[item.tag] = _new_folder(directory, item.tag.removesuffix("/text_summary"))
            counts[item.tag, item.step] += 1
            number = counts[item.tag, item.step]
            extension, content = _file_of(item)
            name = f"{item.step:08d}{'' if number == 1 else f'-{number}'}{extension}"
            with open(os.path.join(folders[item.tag], name), "xb") as file:
                file.write(content)
    return counts.total()


def _new_folder(directory: str, tag: str) -> str:
    name = _UNSAFE.sub("_", tag.encode()[:_LONGEST_NAME].decode(errors="ignore")) or "_"
    names = itertools.chain([name], (f"{name} ({number})" for number in itertools.count(2)))
    paths = (os.path.join(directory, each) for each in names)
    make_directory(path := next(itertools.filterfalse(os.path.exists, paths)))
    return path


def _file_of(item: Image | Audio | Text) -> tuple[str, bytes]:
    if not isinstance(item, Text):
        known = (name for start, name in _EXTENSIONS.items() if re.match(start, item.encoded, re.S))
        return next(known, ".bin"), item.encoded
    if isinstance(item.value, str):
        return ".txt", item.value.encode()
    rows = item.value.reshape(len(item.value), -1).tolist() if item.value.size else []
    return ".csv", "".join(map(cells.row, rows)).encode()
