"""What a program can import: each module's public names, and how they are called."""

import ast
import inspect
from enum import Enum
from importlib import import_module
from inspect import Parameter

PACKAGES = ("dashboard", "sessions_app", "workers")
POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def source_files(checkout):
    paths = (path for package in PACKAGES for path in (checkout / package).rglob("*.py"))
    return sorted(path for path in paths if "migrations" not in path.parts[-2:])


def describe(checkout):
    """{module: its entries}. An entry is `NAME`, `function(a, b=...)` or `Class.method(self)`."""
    described = {}
    for path in source_files(checkout):
        if path.stem == "__main__":
            continue
        name = ".".join(path.relative_to(checkout).with_suffix("").parts).removesuffix(".__init__")
        body = ast.parse(path.read_bytes()).body
        entries = list(_entries(import_module(name), body))
        described[name] = entries + (_re_exports(body, name) if path.stem == "__init__" else [])
    return described


def breaches(module_name, entries):
    try:
        module = import_module(module_name)
    except ImportError as error:
        yield f"{module_name} cannot be imported: {error}"
        return
    for entry in entries:
        path, is_called, _ = entry.removeprefix("async ").partition("(")
        *classes, name = path.split(".")
        owner = getattr(module, classes[0], None) if classes else module
        if owner is None:
            continue  # The class's own entry reports it.
        if not _has(owner, name):
            yield f"{module_name}.{path} is gone"
        elif is_called and not accepts_every_call(entry, now := _entry(path, getattr(owner, name))):
            yield f"{module_name}: {entry} is now {now}"


def accepts_every_call(old_entry, new_entry):
    if "(" not in new_entry or old_entry.startswith("async ") != new_entry.startswith("async "):
        return False
    old, new = _parameters(old_entry), _parameters(new_entry)
    kinds = {parameter.kind for parameter in new}
    if any(parameter.kind in VARIADIC and parameter.kind not in kinds for parameter in old):
        return False
    named = [parameter for parameter in old if parameter.kind not in VARIADIC]
    required = [parameter for parameter in named if parameter.default is Parameter.empty]
    calls = [(given, by) for given in (named, required) for by in (POSITIONAL, POSITIONAL[:1])]
    return all(_binds(inspect.Signature(new), given, by_position) for given, by_position in calls)


def _binds(signature, given, by_position):
    """Passes each argument its own name, to see that it arrives under that name."""
    positional = [parameter.name for parameter in given if parameter.kind in by_position]
    keywords = {p.name: p.name for p in given if p.kind not in by_position}
    try:
        bound = signature.bind(*positional, **keywords).arguments
    except TypeError:
        return False
    return all(value == name for name, value in bound.items() if isinstance(value, str))


def _parameters(entry):
    written = entry[entry.index("(") + 1 : -1]
    return list(inspect.signature(eval(f"lambda {written}: None")).parameters.values())


def _entries(owner, body, prefix=""):
    for name, node in dict(_definitions(body)).items():
        if name.startswith("_") or name in ("logger", "Meta", "Media") or not _has(owner, name):
            continue
        is_defined = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
        yield _entry(prefix + name, getattr(owner, name)) if is_defined else prefix + name
        if isinstance(node, ast.ClassDef) and not prefix:
            yield from _entries(getattr(owner, name), node.body, f"{name}.")


def _definitions(body):
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield node.name, node
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            for target in getattr(node, "targets", None) or [node.target]:
                names = target.elts if isinstance(target, ast.Tuple) else [target]
                yield from ((name.id, node) for name in names if isinstance(name, ast.Name))


def _re_exports(body, package):
    imports = [node for node in body if isinstance(node, ast.ImportFrom)]
    own = [node for node in imports if f"{node.module}.".startswith(f"{package}.")]
    return [alias.asname or alias.name for node in own for alias in node.names]


def _has(owner, name):
    fields = (inspect.get_annotations(base) for base in getattr(owner, "__mro__", ()))
    return hasattr(owner, name) or any(name in annotated for annotated in fields)


def _entry(path, value):
    # An enum's signature differs between versions of Python.
    if not callable(value) or (isinstance(value, type) and issubclass(value, Enum)):
        return path
    try:
        parameters = inspect.signature(value).parameters.values()
    except ValueError:
        return path
    bare = [
        p.replace(annotation=p.empty, default=p.empty if p.default is p.empty else ...)
        for p in parameters
    ]
    written = str(inspect.Signature(bare)).replace("=Ellipsis", "=...")
    return f"{'async ' if inspect.iscoroutinefunction(value) else ''}{path}{written}"
