"""Reading through workers gives the rows, lines, warnings and errors of reading here."""

import gzip
import json
import os
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dtk
from dtk.base.errors import held_notices
from dtk.io import parts, survey
from dtk.io.options import Options
from dtk.io.reading import read_files
from dtk.storage.cutting import assembled, cut_batches

A = "(S (V Go))"
WORD = "1\tGo\t_\tX\t_\t_\t0\troot\t_\t_\n"
# Each format's top, a sound row, and what else may stand between rows.
FORMATS = {
    "t.mrg": (
        "A title\n",
        f"{A}\n",
        [
            "(S\n (V a))\n",
            "(S\n(V a))\n",
            "(S (V\n",
            "(S a))\n",
            "# c\n",
            "Go\n",
            "\n",
            "/*\n",
            "*/\n",
            "(N a(b))\n",
        ],
    ),
    "t.tsv": (
        "A title\nid\ttree\n",
        f"é\t{A}\n",
        [f'"a\nb"\t{A}\n', '"a\n', "a\t(S (\n", "id\ttree\n", "\n"],
    ),
    "t.csv": (
        "id,tree\n",
        f"é,{A}\n",
        [f'"a\nb",{A}\n', 'a,"(S\n (V a))"\n', 'a,"\n', "a,(N a(b))\n"],
    ),
    "t.conllu": (
        "",
        f"{WORD}\n",
        [
            WORD,
            "# sent_id = 1\n",
            "\n",
            "2\ta\n",
            "# global.columns = ID FORM A UPOS B C HEAD DEPREL D E\n",
        ],
    ),
    "t.jsonl": ("", json.dumps({"tree": A}) + "\n", ["{\n", "{}\n", "\n"]),
}


class Workers:
    """They run each task at once, on a copy of it."""

    def threads(self):
        return 2

    def start(self, task):
        result = pickle.dumps(pickle.loads(pickle.dumps(task))())
        return lambda: pickle.loads(result)


def outcome(sources):
    rows = []
    with held_notices() as notices:
        try:
            cuts = list(cut_batches(sources, 7, 0))
        except dtk.InputError as error:
            return str(error)
    with held_notices():
        for batch in assembled(cuts):
            forest = batch.forest
            rows += [
                (forest.print(i), forest.origin(i), batch.errors.get(i)) for i in range(len(forest))
            ]
    return rows, notices


@pytest.fixture
def small_spans(monkeypatch):
    monkeypatch.setattr(survey, "_SPAN_BYTES", 50)
    monkeypatch.setattr(survey, "_TOP_BYTES", 1)


@pytest.mark.slow
@pytest.mark.parametrize("name", FORMATS)
@settings(max_examples=150)
@given(
    data=st.data(),
    on_error=st.sampled_from(["raise", "zero"]),
    ending=st.sampled_from(["\n", "\r\n"]),
)
def test_spans_change_nothing(name, data, on_error, ending, write, small_spans):
    top, sound, others = FORMATS[name]
    rows = data.draw(st.lists(st.sampled_from([sound * 9, sound, *others]), max_size=12))
    text = (top + sound * 3 + "".join(rows) + sound).replace("\n", ending)
    files = [str(write(name, text)), str(write("other.gz", gzip.compress(A.encode())))]
    options = Options(on_error=on_error, lowercase=True)
    assert outcome(survey.survey(files, options, Workers())) == outcome(
        read_files(files, options, 1)
    )


@pytest.mark.parametrize("name", FORMATS)
def test_the_client_reads_only_what_workers_cannot_see(name, write, small_spans, monkeypatch):
    top, sound, _ = FORMATS[name]
    files = [str(write(name, top + sound * 500)), str(write("small.mrg", A))]

    def rows_on_client():
        with held_notices():
            found = list(survey.survey(files, Options(), Workers()))
        assert sum(x.rows for x in found) == 501
        return sum(x.rows for x in found if not isinstance(x, parts.Part))

    assert rows_on_client() < 20
    monkeypatch.setattr(parts.SharedFile, "is_seen", lambda _: False)
    assert rows_on_client() == 501


@pytest.mark.parametrize("on_error", ["raise", "zero"])
@pytest.mark.parametrize("name", FORMATS)
def test_workers_centre_trees_on_their_words(name, on_error, write, small_spans):
    top, other, _ = FORMATS[name]
    sound = other.replace("(S ", "(root ")
    files = [str(write(name, top + sound * 30 + other + sound * 30))]
    options = Options(on_error=on_error, dependencies="words")
    found = outcome(survey.survey(files, options, Workers()))
    assert found == outcome(read_files(files, options, 1))
    assert "only a dependency tree" in found or found[0][-1][0] in ("(Go V root)", "(Go X root)")


def test_a_part_of_a_changed_file_is_not_read(write):
    path = write("t.mrg", A)
    (part,) = survey.survey([str(path)], Options(), Workers())
    os.utime(path, ns=(0, 0))
    with pytest.raises(parts.NotSeenError):
        list(part.pieces())
