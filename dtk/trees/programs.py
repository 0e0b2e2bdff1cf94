"""Programs among trees: how they are known, and which of their tokens are names and literals.

Only labels tell, since trees may come back from brackets. The rules are for Python's `ast`, and for
tree-sitter's grammars of Python, C, C++, Java, JavaScript, TypeScript, Go and Rust. csrc/programs.*
applies them. Models and indexes store only an option's name, so a change here changes their trees.
"""

import ast
import functools
import itertools
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from dtk.base import core
from dtk.trees.forests import take
from dtk.trees.tree import escape

_Fate = core.TokenFate
_Rule = tuple[str, str, str, _Fate]


def _split(*lines: str) -> list[str]:
    return " ".join(lines).split()


# A tree that has one of these inner nodes is from tree-sitter. None is a token, which hiding would
# make a word, nor a plain word such as "block", which markup may have too.
_SIGNS_BY_ENDING = {
    "statement": _split(
        "assert assignment break case compound continue dec defer delete do empty enhanced_for",
        "export expression expression_switch for for_in future_import global go goto if import",
        "import_from inc labeled match nonlocal pass raise return select send switch throw try",
        "try_with_resources type_alias type_switch while with yield debugger exec fallthrough",
        "print synchronized",
    ),
    "expression": _split(
        "array as assignment augmented_assignment await binary break call cast closure comma",
        "conditional continue field for function generator if index lambda loop match member named",
        "new object_creation parenthesized pointer range reference return selector sizeof slice",
        "struct subscript switch ternary try tuple type_cast unary update while yield",
    ),
    "operator": _split("binary boolean comparison not unary"),
    "declaration": _split(
        "annotation_type class const constructor enum extern_crate field function",
        "generator_function import interface let lexical local_variable method module package",
        "parameter record short_var template type type_alias use var variable abstract_class",
        "ambient compact_constructor",
    ),
    "definition": _split("class decorated function macro method namespace"),
    "item": _split(
        "const foreign_mod function function_signature impl inner_attribute mod static struct trait"
    ),
    "clause": _split("catch elif else except finally for_in package"),
    "comprehension": _split("dictionary list set"),
    "literal": _split("composite func interpreted_string raw_string string"),
}
_SIGNS = _split(
    "translation_unit argument_list formal_parameters statement_block arrow_function",
    "init_declarator function_declarator variable_declarator method_invocation macro_invocation",
    "augmented_assignment keyword_argument lambda_parameters enum_variant_list type_arguments",
    *(f"{start}_{ending}" for ending, starts in _SIGNS_BY_ENDING.items() for start in starts),
)
# So is a file that starts with one of these.
FILE_ROOTS = _split("module program source_file translation_unit")
_FILE_OPENINGS = _split("ERROR attribute_item type_item union_item associated_type import_alias")

# The tokens, by what they hold.
_VARIABLES = _split(
    "identifier shorthand_property_identifier shorthand_property_identifier_pattern",
    "shorthand_field_identifier metavariable",
)
_MEMBERS = _split("field_identifier property_identifier private_property_identifier")
_OTHER_NAMES = _split("type_identifier namespace_identifier package_identifier")
_NUMBERS = _split(
    "integer float number number_literal int_literal integer_literal float_literal",
    "imaginary_literal decimal_integer_literal hex_integer_literal octal_integer_literal",
    "binary_integer_literal decimal_floating_point_literal hex_floating_point_literal",
    "literal_suffix",
)
_STRINGS = _split(
    "string_content string_fragment multiline_string_fragment raw_string_content character",
    "interpreted_string_literal_content raw_string_literal_content escape_sequence char_literal",
    "character_literal rune_literal regex_pattern regex_flags jsx_text html_character_reference",
    "system_lib_string",
)
# Labels of jumps, macros' bodies and comments may name variables. The others are mere style.
_ALWAYS_HIDDEN = _split(
    "statement_identifier label_name preproc_arg comment line_comment block_comment html_comment",
    "hash_bang_line shebang string_start string_end raw_string_delimiter line_continuation",
)
# Named tokens that hold a keyword or an operator.
_ALWAYS_KEPT = _split(
    "true false none nil null undefined iota primitive_type boolean_type void_type self this super",
    "ellipsis mutable_specifier blank_identifier preproc_directive type_conversion MISSING",
    "null_literal ms_restrict_modifier ms_signed_ptr_modifier ms_unsigned_ptr_modifier",
)
_KEYWORDS = _split(
    "! != !== # #define #elif #elifdef #elifndef #else #endif #if #ifdef #ifndef #include $ ${ %",
    "%= & && &&= &= &^ &^= ( () ) * ** **= */ *= + ++ += +?: , - -- -= -> ->* -?: . .* .. ... ..=",
    "/ /* // //= /= /> : :: := ; < <- </ << <<= <= <=> <> = == === => > >= >> >>= >>> >>>= ? ?. ?:",
    "?? ??= @ @= @interface NULL [ [[ [] ] ]] ^ ^= _ _Alignas _Alignof _Atomic _Generic _Nonnull",
    "_Noreturn __alignof __alignof__ __asm __asm__ __attribute __attribute__ __based __cdecl",
    "__clrcall __declspec __except __extension__ __fastcall __finally __forceinline __future__",
    "__inline __inline__ __leave __restrict__ __stdcall __thiscall __thread __try __unaligned",
    "__vectorcall __volatile__ _alignof _unaligned ` abstract accessor alignas alignof and and_eq",
    "any as asm assert asserts async auto await bitand bitor block boolean break byte case catch",
    "chan char class co_await co_return co_yield compl concept const consteval constexpr constinit",
    "continue debugger declare decltype def default defer defined del delete do double dyn elif",
    "else enum except exec explicit export exports expr expr_2021 extends extern fallthrough false",
    "final finally float fn for friend from func function gen get global go goto ident if impl",
    "implements import in infer inline instanceof int interface is item keyof lambda let lifetime",
    "literal long loop macro_rules! map match meta mod module move mutable namespace native never",
    "new noexcept non-sealed nonlocal noreturn not not_eq nullptr number object of offsetof open",
    "opens operator or or_eq override package pass pat pat_param path permits print private",
    "protected provides pub public raise range raw readonly record ref register require requires",
    "restrict return satisfies sealed select set short signed sizeof static static_assert stmt",
    "strictfp string struct switch symbol synchronized target template thread_local throw throws",
    "to trait transient transitive true try tt ty type typedef typename typeof union unknown",
    "unsafe unsigned use uses using var virtual vis void volatile when where while with xor xor_eq",
    "yield { {| | |= || ||= |} } ~",
)

# Fields of `ast`.
_AST_MEMBERS = _split("attr kwd_attrs")
_AST_FLAGS = _split("conversion level is_async simple")
_AST_CONSTANTS = _split("True False None Ellipsis")


def code_rows(forest: core.Forest) -> NDArray[np.bool_]:
    """Marks the rows that are programs, from tree-sitter or from Python's `ast`."""
    return forest.program_rows(content_rules())


def without_code(forest: core.Forest) -> core.Forest:
    """Leaves out the rows that are programs. It returns the same forest if it has none."""
    is_code = code_rows(forest)
    return take(forest, np.flatnonzero(~is_code).tolist()) if is_code.any() else forest


@functools.cache
def content_rules() -> core.ProgramRules:
    """Gives the rules of `hide_words="content"`, which hide variables and defined names."""
    # Neither what could not be parsed nor a file of next to nothing may stop a run.
    openings = [*_openings(), ("ERROR", ""), ("program", ";"), ("program", "block")]
    return core.ProgramRules(_SIGNS, openings, [*_content(), *_ast_content()], None)


@functools.cache
def wordless_rules() -> core.ProgramRules:
    """Gives the rules of `drop_words`, which hide all names and literals.

    A token of another grammar is known by its being alone under a node, and no keyword.
    """
    hidden = _VARIABLES + _MEMBERS + _OTHER_NAMES + _NUMBERS + _STRINGS + _ALWAYS_HIDDEN
    hidden.append("format_specifier")
    rules = [*_each(hidden, _Fate.hidden), *_each(_ALWAYS_KEPT + _AST_FLAGS, _Fate.kept)]
    rules += [(before, label, after, _Fate.hidden) for before, label, after, _ in _ast_content()]
    rules += [*_each(_AST_MEMBERS, _Fate.hidden), ("(ImportFrom", "module", "", _Fate.hidden)]
    fields = [field for node in _ast_classes().values() for field in node._fields]
    words = [*map(escape, _KEYWORDS), *hidden, *_ast_classes(), *fields, *_AST_CONSTANTS]
    words.append("ERROR")  # a token that could not be parsed, once it is hidden
    return core.ProgramRules(_SIGNS, _openings(), rules, words)


def _each(labels: list[str], fate: _Fate) -> Iterator[_Rule]:
    return (("", label, "", fate) for label in labels)


def _content() -> Iterator[_Rule]:
    # A member, or a method of Java, is no variable even if one has its name.
    for before in ".", "::":
        yield before, "identifier", "", _Fate.kept
    yield "(method_invocation", "identifier", "(argument_list", _Fate.kept
    yield "(macro_invocation", "identifier", "", _Fate.kept
    # What is called may be a parameter, or a function that the row defines.
    for before in "(call", "(call_expression", "(generic_function", "(template_function", "new":
        yield before, "identifier", "", _Fate.kept_if_free
    # C's grammars take n for a type in sizeof(n), array<int, n> and vector<int> v(n).
    yield "(type_descriptor", "type_identifier", "", _Fate.kept_if_free
    for after in ",", "-RRB-":
        yield "(parameter_declaration", "type_identifier", after, _Fate.kept_if_free
    # The name of a method, where it is defined.
    for label in _MEMBERS:
        for after in "(formal_parameters", "(parameter_list", "(type_parameters":
            yield "", label, after, _Fate.hidden
    yield from _each(_VARIABLES, _Fate.variable)
    yield from _each(_ALWAYS_HIDDEN, _Fate.hidden)
    yield "", "string_content", "", _Fate.kept_if_plain  # as in Rust's println!("{x}")


def _ast_content() -> Iterator[_Rule]:
    yield "(func (Name", "id", "", _Fate.kept_if_free
    yield "(Name", "id", "", _Fate.variable
    for before in "(arg", "(keyword":
        yield before, "arg", "", _Fate.variable
    yield from _each(["name", "asname", "rest"], _Fate.variable)
    for before in "(Global", "(Nonlocal":
        yield before, "names", "", _Fate.hidden


def _ast_classes() -> dict[str, type[ast.AST]]:
    return {
        name: x for name, x in vars(ast).items() if isinstance(x, type) and issubclass(x, ast.AST)
    }


def _openings() -> list[tuple[str, str]]:
    """Lists the labels with which a program may start, such as a class of `ast` and its field."""
    classes = {name: x for name, x in _ast_classes().items() if name[0].isupper()}
    of_ast = [(name, field) for name, x in classes.items() for field in x._fields]
    return [*of_ast, *itertools.product(FILE_ROOTS, _FILE_OPENINGS)]
