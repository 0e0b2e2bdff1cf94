"""The outputs of `dtk explain`: a page, a picture, JSON, a table or plain text."""

import json
from collections.abc import Iterable
from pathlib import Path

from dtk.explain.heat import Heat, caption_of, figure_of
from dtk.explain.pages import page
from dtk.io.writing import table_writer, whole_file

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
                print(f"{row}: {caption_of(heat)}", file=file)
                for fragment in heat.fragments(top):
                    print(f"{fragment.score:+12.3g}  {fragment.brackets}", file=file)
