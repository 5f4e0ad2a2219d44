import os
import py_compile

import pytest

from recsys.models.python.loaded import current, record, recording
from tests.models.python.files import first, write, written

WAYS = {
    "beside it": "from lib.helper import ITEM",
    "sys.path": "sys.path.insert(0, HERE + '/lib'); from helper import ITEM",
    "importlib": "import importlib; ITEM = importlib.import_module('lib.helper').ITEM",
    "by location": """
        from importlib.util import module_from_spec, spec_from_file_location
        spec = spec_from_file_location("any", HERE + "/lib/helper.py")
        spec.loader.exec_module(module := module_from_spec(spec))
        ITEM = module.ITEM""",
    "runpy": "import runpy; ITEM = runpy.run_path(HERE + '/lib/helper.py')['ITEM']",
    "exec": "exec(open(HERE + '/lib/helper.py').read())",
}


def fitted(model, context, item):
    with recording() as loaded:
        assert first(model, context) == item
    assert current(loaded) == loaded
    return loaded


def changed(loaded):
    return [name for name, state in current(loaded).items() if state != loaded[name]]


@pytest.mark.parametrize("way", WAYS)
def test_a_helper_is_watched_however_it_is_reached(way, tmp_path, context):
    write(helper := tmp_path / "lib/helper.py", "ITEM = '2'")
    py_compile.compile(helper)
    model = written(tmp_path, "ITEM", WAYS[way])
    loaded, before = fitted(model, context, "2"), helper.stat()
    assert {name for name in loaded if name[0] == "/"} == {str(helper), str(tmp_path / "mine.py")}
    assert len(loaded) < 40
    write(tmp_path / "unrelated.py", "")
    write(helper, "ITEM = '3'")
    os.utime(helper, ns=(before.st_atime_ns, before.st_mtime_ns))  # The bytecode looks fresh.
    assert changed(loaded) == [str(helper)]
    fitted(model, context, "3")


def test_another_pythonpath_or_a_file_that_hides_a_module(tmp_path, context, monkeypatch):
    write(tmp_path / "b/helper.py", "ITEM = '2'")
    write(tmp_path / "c/helper.py", "ITEM = '1'")
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}/a:{tmp_path}/b")
    model = written(tmp_path, "ITEM", "from helper import ITEM")
    loaded = fitted(model, context, "2")
    for path, same in [("b", True), ("c", False)]:
        with monkeypatch.context() as patch:
            patch.setenv("PYTHONPATH", str(tmp_path / path))
            assert (not changed(loaded)) == same
    write(tmp_path / "a/helper/__init__.py", "ITEM = '3'")
    assert changed(loaded)
    fitted(model, context, "3")


def test_an_import_that_would_now_succeed(tmp_path, context):
    head = "try: from extra import ITEM\nexcept ImportError: ITEM = '2'"
    loaded = fitted(written(tmp_path, "ITEM", head), context, "2")
    write(tmp_path / "extra.py", "ITEM = '3'")
    assert changed(loaded)


def test_a_relative_path_depends_on_the_working_folder(tmp_path, context, monkeypatch):
    write(tmp_path / "here/lib/helper.py", "ITEM = '2'")
    monkeypatch.chdir(tmp_path / "here")
    model = written(tmp_path, "ITEM", "sys.path.insert(0, 'lib'); from helper import ITEM")
    loaded = fitted(model, context, "2")
    monkeypatch.chdir(tmp_path)
    assert "working folder:" in changed(loaded)


@pytest.mark.parametrize("edited", ["helper.py", "lib/helper.py"])
def test_an_edit_during_the_fit_is_a_change(edited, tmp_path, context):
    write(tmp_path / "helper.py", "ITEM = '2'")
    (tmp_path / "lib").mkdir()
    head = "sys.path.insert(0, HERE + '/lib'); from helper import ITEM"
    model = written(tmp_path, "ITEM", head, f"os.system(f'echo ITEM = 3 > {{HERE}}/{edited}')")
    with recording() as loaded:
        assert first(model, context) == "2"
    assert changed(loaded)


def test_an_installed_package_is_one_entry(tmp_path, context):
    site = tmp_path / "site-packages"
    write(site / "theirs/__init__.py", "from theirs.inner import ITEM")
    write(site / "theirs/inner.py", "ITEM = '2'")
    write(site / "theirs-1.0.dist-info/METADATA", "")
    head = "sys.path.append(HERE + '/site-packages'); from theirs import ITEM"
    loaded = fitted(written(tmp_path, "ITEM", head), context, "2")
    write(site / "another/__init__.py", "")
    assert loaded[f"package:{site}/theirs"].startswith("1.0 ") and not changed(loaded)
    write(site / "theirs/inner.py", "ITEM = '007'")
    assert changed(loaded) == [f"package:{site}/theirs"]


def test_two_fits_that_loaded_a_file_differently_are_never_current(tmp_path):
    with recording() as loaded:
        for text in "12":
            write(tmp_path / "mine.py", text)
            record(current([str(tmp_path / "mine.py")]))
    assert changed(loaded)
