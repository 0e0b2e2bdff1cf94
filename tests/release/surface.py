"""dtk's public surface as plain data, and the ways in which a later one can break it."""

import argparse
import contextlib
import importlib
import inspect
import pickle
from unittest import mock

MODULES = ["dtk", "dtk.compat", "dtk.nn", "dtk.priors", "dtk.sklearn"]
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
OPERATORS = ("__call__", "__eq__", "__getitem__", "__hash__", "__iter__", "__len__", "__str__")


def describe():
    return {
        "names": {name: describe_name(value) for name, value in public_names()},
        "flags": dict(flags_of(command_parser(), "dtk")),
    }


def public_names():
    """Each dotted name with its value, down to the members that dtk gives its classes."""
    for module_name in MODULES:
        module = importlib.import_module(module_name)
        for name in module.__all__:
            if not hasattr(module, name):
                continue
            value = getattr(module, name)
            yield f"{module_name}.{name}", value
            if inspect.isclass(value):
                for member in own_members(value):
                    yield f"{module_name}.{name}.{member}", getattr(value, member)


def own_members(cls):
    names = {name for base in cls.__mro__ if is_ours(base) for name in vars(base)}
    public = (name for name in names if not name.startswith("_") or name in OPERATORS)
    return sorted(name for name in public if getattr(cls, name) is not None or name[0] != "_")


def is_ours(value):
    return getattr(value, "__module__", "").partition(".")[0] == "dtk"


def describe_name(value):
    description = {}
    if not (callable(value) and is_ours(value)):
        return description
    if inspect.isclass(value):
        description["bases"] = sorted(public_bases(value))
    with contextlib.suppress(ValueError):  # an exception has no signature
        parameters = inspect.signature(value).parameters.values()
        description["parameters"] = list(map(describe_parameter, parameters))
    with contextlib.suppress(pickle.PicklingError):
        pickle.dumps(value)
        if not inspect.ismethod(value):
            description["pickled_as"] = [value.__module__, value.__qualname__]
    return description


def public_bases(cls):
    exported = {name for module in MODULES for name in importlib.import_module(module).__all__}
    known = {*exported, "BaseEstimator", "Module", "Sequence", "UserWarning", "ValueError"}
    return [base.__name__ for base in cls.__mro__[1:] if base.__name__ in known]


def describe_parameter(parameter):
    description = {"name": parameter.name, "kind": parameter.kind.name}
    if parameter.default is not parameter.empty:
        description["default"] = getattr(parameter.default, "__name__", repr(parameter.default))
    return description


def command_parser():
    from dtk.cli import main

    stop = mock.patch.object(
        argparse.ArgumentParser, "parse_args", autospec=True, side_effect=SystemExit
    )
    with stop as parse_args, contextlib.suppress(SystemExit):
        main([])
    return parse_args.call_args.args[0]


def flags_of(parser, command):
    """Each flag by its spelling, and each other argument by its position."""
    positionals = [action for action in parser._actions if not action.option_strings]
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, subparser in action.choices.items():
                yield from flags_of(subparser, f"{command} {name}")
            continue
        for spelling in action.option_strings or [f"argument {positionals.index(action)}"]:
            yield f"{command} {spelling}", describe_flag(action)


def describe_flag(action):
    return {
        "action": type(action).__name__,
        "nargs": action.nargs,
        "type": action.type.__name__ if action.type in (int, float) else "text",
        "default": repr(action.default),
        "required": action.required and action.nargs != "*",
        "choices": action.choices and list(action.choices),
    }


def breaks(released, now):
    """A line for each promise of the `released` surface that the surface `now` does not keep."""
    for group, compare in (("names", name_breaks), ("flags", flag_breaks)):
        for name, before in released[group].items():
            causes = compare(before, now[group][name]) if name in now[group] else ["it is gone"]
            yield from (f"{name}: {cause}" for cause in causes)
    commands = {tuple(name.split()[:2]) for name in released["flags"]}
    for name, flag in now["flags"].items():
        is_new = name not in released["flags"]
        if is_new and flag["required"] and tuple(name.split()[:2]) in commands:
            yield f"{name}: it is new and required"


def name_breaks(before, now):
    for base in set(before.get("bases", ())) - set(now.get("bases", ())):
        yield f"it is no longer a {base}"
    if "parameters" in before:
        yield from parameter_breaks(before["parameters"], now.get("parameters", []))


def parameter_breaks(before, now):
    by_name = {parameter["name"]: parameter for parameter in now}
    for position, old in enumerate(before):
        name = old["name"]
        new = by_name.pop(name, None)
        if new is None:
            yield f"the parameter {name} is gone"
            continue
        became_positional_too = (old["kind"], new["kind"]) == ("KEYWORD_ONLY", POSITIONAL[1])
        if old["kind"] != new["kind"] and not became_positional_too:
            yield f"{name} was {old['kind']} and is {new['kind']}"
        elif old["kind"] in POSITIONAL and now.index(new) != position:
            yield f"{name} is no longer at position {position}"
        if "default" in old and old["default"] != new.get("default"):
            yield f"the default of {name} was {old['default']} and is {new.get('default')}"
    for name, new in by_name.items():
        if "default" not in new and not new["kind"].startswith("VAR_"):
            yield f"the new parameter {name} has no default"


def flag_breaks(before, now):
    for key in ("action", "nargs", "type", "default"):
        if before[key] != now[key]:
            yield f"its {key} was {before[key]} and is {now[key]}"
    if now["required"] and not before["required"]:
        yield "it has become required"
    if now["choices"] and not (before["choices"] and set(before["choices"]) <= set(now["choices"])):
        yield f"its choices were {before['choices']} and are {now['choices']}"
