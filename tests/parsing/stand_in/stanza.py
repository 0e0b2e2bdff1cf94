"""Takes Stanza's place. Its flat trees tell which batch they were in, and where in it."""

import os
import time
from pathlib import Path

import dtk


class Pipeline:
    def __init__(self, language, **_):
        pass

    def bulk_process(self, texts):
        if os.environ.get("STAND_IN_WAITS_AT") in texts:
            Path("waiting").touch()
            while not Path("go").exists():
                time.sleep(0.01)
        if os.environ.get("STAND_IN_HAS_NO_MEMORY_AT") in texts:
            raise MemoryError
        if "unparsable" in texts:
            raise ValueError("too hard")
        batch = f"S-{len(texts)}-{sum(map(len, texts))}"
        return [
            dtk.Tree(batch, [dtk.Tree(f"T-{place}", list(map(dtk.Tree, text.split()[:3])))])
            for place, text in enumerate(texts)
        ]
