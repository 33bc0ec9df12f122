"""The one table of moved names, so that programs written for an earlier release keep working.

Each entry maps an old dotted name to the new one. It may name a package, a module, or one function,
class or constant, and the longest match wins. `old_imports.py` applies the table.
"""

MOVED: dict[str, str] = {
    "dashboard.supervisor.up.Plan": "dashboard.supervisor.up.UpOptions",
}
