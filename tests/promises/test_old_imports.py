import sys
from importlib import import_module

import pytest

from sessions_app.old_imports import MovedNames

FILES = {
    "__init__.py": "",
    "stayed.py": "KEPT = 1",
    "thinned.py": "KEPT = 2",
    "new/__init__.py": "",
    "new/home.py": "class Renamed: pass\ndef same(): pass",
    "was_package/__pycache__/left-by-git": "",
}
TABLE = {
    "shop.was_package": "shop.new",
    "shop.was_module": "shop.new.home",
    "shop.was_module.Old": "shop.new.home.Renamed",
    "shop.stayed.Old": "shop.new.home.Renamed",
    "shop.thinned": "shop.new.home",
    "shop.split.Old": "shop.new.home.Renamed",
}


@pytest.fixture(autouse=True)
def shop(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / "shop" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "shop" / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "meta_path", [MovedNames(TABLE), *sys.meta_path])
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] == "shop"]:
        del sys.modules[name]


def test_a_moved_module_is_the_same_module_under_its_old_name():
    import shop.was_package.home
    from shop import was_module

    assert shop.was_package.home is was_module is import_module("shop.new.home")
    assert was_module.__spec__.name == "shop.new.home"


@pytest.mark.parametrize("home", ["stayed", "was_module", "split"])
def test_a_renamed_class_is_found_whatever_became_of_its_module(home):
    found = {}

    exec(f"from shop.{home} import Old", found)

    assert found["Old"] is import_module("shop.new.home").Renamed


def test_a_module_that_kept_some_names_finds_the_rest():
    from shop.thinned import KEPT, same

    assert (KEPT, same.__module__) == (2, "shop.new.home")


def test_a_new_home_is_not_loaded_until_an_old_name_is_used():
    import_module("shop.stayed")

    assert "shop.new" not in sys.modules


@pytest.mark.parametrize("home", ["stayed", "thinned", "was_module", "was_package", "split"])
def test_a_name_that_never_existed_is_still_an_import_error(home):
    with pytest.raises(ImportError):
        exec(f"from shop.{home} import never")
    with pytest.raises(ModuleNotFoundError):
        import_module(f"shop.{home}.never")
