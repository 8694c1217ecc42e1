"""The public names are documented, and the examples in their docstrings run."""

import doctest
import inspect

import pytest

import textmaxent

pytestmark = pytest.mark.filterwarnings("ignore::textmaxent.TextmaxentWarning")

PUBLIC = [getattr(textmaxent, name) for name in textmaxent.__all__ if name != "__version__"]
METHODS = {
    member.__qualname__: member
    for public in filter(inspect.isclass, PUBLIC)
    for name, member in inspect.getmembers(public, inspect.isfunction)
    if not name.startswith("_") and member.__module__.startswith("textmaxent")
}
DOCUMENTED = {one.__name__: one for one in PUBLIC} | METHODS


@pytest.mark.parametrize("name", DOCUMENTED)
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {one.__name__: one for one in PUBLIC}
    assert DOCUMENTED[name].__doc__
    test = doctest.DocTestParser().get_doctest(inspect.getdoc(DOCUMENTED[name]), names, name, None, None)
    assert doctest.DocTestRunner().run(test).failed == 0


@pytest.mark.parametrize("public", [one for one in PUBLIC if not one.__name__.startswith("Textmaxent")])
def test_every_parameter_is_described(public):
    section = inspect.getdoc(public).partition("Parameters\n----------\n")[2]
    headings = (line.partition(" : ")[0] for line in section.splitlines() if not line.startswith(" "))
    described = {name.lstrip("*") for heading in headings for name in heading.split(", ")}
    assert set(inspect.signature(public).parameters) <= described
