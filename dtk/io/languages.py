"""The programming languages: their suffixes, their grammars, and what their nodes mean."""

import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from dtk.base import core
from dtk.base.errors import import_extra

_COMMENTS = ("comment", "line_comment", "block_comment", "html_comment", "line_continuation")
_ROLES = dict.fromkeys((*_COMMENTS, "hash_bang_line", "shebang"), core.Role.comment)


@dataclass(frozen=True)
class Language:
    """One language. All but its name and suffixes are types of nodes in its grammar."""

    name: str
    suffixes: set[str]
    functions: set[str]
    scopes: set[str]  # whose names stand before those of the functions in them
    preambles: set[str] = field(default_factory=set)  # that add decorators or a template to one
    roles: Mapping[str, core.Role] = field(default_factory=_ROLES.copy)
    has_wrappers: bool = False  # whether functions serve as modules and as groups of tests
    has_macros: bool = False  # whether sound code often fails to parse

    def parser(self, suffix: str = "") -> Any:
        """Makes a tree-sitter parser, which serves one thread."""
        return import_extra("tree_sitter", "code").Parser(_grammar(self.name, suffix == ".tsx"))


@functools.cache
def _grammar(name: str, is_tsx: bool) -> Any:
    wheel = import_extra(f"tree_sitter_{name}", "code")
    if name == "typescript":
        pointer = wheel.language_tsx() if is_tsx else wheel.language_typescript()
    else:
        pointer = wheel.language()
    return import_extra("tree_sitter", "code").Language(pointer)


_C_ROLES = _ROLES | {"preproc_arg": core.Role.rest_of_line}
_SCRIPT_FUNCTIONS = {
    *("function_declaration", "generator_function_declaration", "method_definition"),
    *("function_expression", "generator_function", "arrow_function"),
}
_SCRIPT_SCOPES = {"class_declaration", "class", "object"}
_ALL = (
    Language(
        "python",
        {".py", ".pyi", ".pyw"},
        {"function_definition"},
        {"class_definition"},
        {"decorated_definition"},
        _ROLES
        | dict.fromkeys(("string", "concatenated_string"), core.Role.string)
        | dict.fromkeys(("module", "block"), core.Role.block)
        | dict.fromkeys(("interpolation", "ERROR"), core.Role.interpolation)
        | {"expression_statement": core.Role.statement},
    ),
    Language("c", {".c", ".h"}, {"function_definition"}, set(), roles=_C_ROLES, has_macros=True),
    Language(
        "cpp",
        {".cpp", ".cc", ".cxx", ".c++", ".h", ".hpp", ".hh", ".hxx", ".h++", ".ipp", ".tpp"},
        {"function_definition", "lambda_expression"},
        {"namespace_definition", "class_specifier", "struct_specifier", "union_specifier"},
        {"template_declaration"},
        _C_ROLES,
        has_macros=True,
    ),
    Language(
        "java",
        {".java"},
        {
            *("method_declaration", "constructor_declaration", "compact_constructor_declaration"),
            "lambda_expression",
        },
        {f"{kind}_declaration" for kind in ("class", "interface", "enum", "record")}
        | {"enum_constant"},
    ),
    Language(
        "javascript",
        {".js", ".jsx", ".mjs", ".cjs"},
        _SCRIPT_FUNCTIONS,
        _SCRIPT_SCOPES,
        has_wrappers=True,
    ),
    Language(
        "typescript",
        {".ts", ".tsx", ".mts", ".cts"},
        _SCRIPT_FUNCTIONS,
        _SCRIPT_SCOPES | {"abstract_class_declaration", "internal_module", "module"},
        has_wrappers=True,
    ),
    Language("go", {".go"}, {"function_declaration", "method_declaration", "func_literal"}, set()),
    Language("rust", {".rs"}, {"function_item"}, {"impl_item", "trait_item", "mod_item"}),
)
LANGUAGES = {language.name: language for language in _ALL}
# The later language has a suffix that two share: the grammar of C++ reads C's headers too.
_BY_SUFFIX = {suffix: language for language in _ALL for suffix in language.suffixes}


def suffix_of(file: str) -> str:
    return os.path.splitext(file)[1].lower()


def language_of(file: str) -> Language | None:
    """Gives the language that a file's suffix tells, if it tells one."""
    return _BY_SUFFIX.get(suffix_of(file))
