"""Parses and finished cells, kept between runs."""

import contextlib
import hashlib
import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from dtk.base.errors import InputError


def default_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "dtk"


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


class Cache:
    """JSON values by key. Several processes may share a folder. With none, it is in memory."""

    def __init__(self, folder: Path | None) -> None:
        self._path = ":memory:" if folder is None else folder / "senteval.sqlite"
        if folder is not None:
            if folder.is_file():
                raise InputError(f"{folder}: the cache must be a folder, not a file")
            folder.mkdir(parents=True, exist_ok=True)
        with self._named_errors():
            self._database = sqlite3.connect(self._path, timeout=60, check_same_thread=False)
            self._database.execute("CREATE TABLE IF NOT EXISTS kept (key TEXT PRIMARY KEY, value)")

    def get(self, key: str) -> Any:
        with self._named_errors():
            rows = self._database.execute("SELECT value FROM kept WHERE key = ?", [key]).fetchall()
            return json.loads(rows[0][0]) if rows else None

    def put(self, items: Iterable[tuple[str, object]]) -> None:
        rows = [(key, json.dumps(value)) for key, value in items]
        with self._named_errors(), self._database:
            self._database.executemany("REPLACE INTO kept VALUES (?, ?)", rows)

    def close(self) -> None:
        self._database.close()

    @contextlib.contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except (json.JSONDecodeError, sqlite3.Error) as error:
            raise OSError(f"{self._path}: {error}; delete it, or name another --cache") from None
