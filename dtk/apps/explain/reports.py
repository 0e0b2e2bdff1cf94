"""The outputs of `dtk explain`: a page, a picture, JSON, a table or plain text."""

import json
from collections.abc import Iterable
from pathlib import Path

from dtk.apps.explain.heat import Heat, figure_of
from dtk.apps.explain.pages import page, remarks
from dtk.base.terminal import printable
from dtk.storage.writing import table_writer, whole_file

SUFFIXES = (".html", ".svg", ".json", ".csv")


def write(heats: Iterable[Heat], path: Path | None, top: int) -> None:
    suffix = path.suffix.lower() if path else None
    if suffix == ".csv":
        with table_writer(path, ["row", "node", "label", "parent", "score"]) as add:
            for row, heat in enumerate(heats):
                for node, cells in enumerate(heat.to_dict(0)["nodes"]):
                    add({"row": row, "node": node, **cells})
        return
    with whole_file(path) as file:
        if suffix == ".html":
            file.writelines(page(figure_of(heat, top) for heat in heats))
        elif suffix == ".svg":
            file.writelines(heat.to_svg() for heat in heats)
        elif suffix == ".json":
            lines = (json.dumps(heat.to_dict(top), ensure_ascii=False) for heat in heats)
            file.write("[\n" + ",\n".join(lines) + "\n]\n")
        else:
            for row, heat in enumerate(heats):
                figure = figure_of(heat, top)
                print(printable(f"{row}: {figure.caption}"), file=file)
                for listed in figure.fragments:
                    brackets, score, _ = listed.fragment
                    line = f"{score:+12.3g}  {brackets}  {remarks(listed)}"
                    print(printable(line.rstrip()), file=file)
