"""Tests with awkward names and every kind of ending."""

import os
import time

import pytest


@pytest.fixture
def bad_set_up():
    raise RuntimeError("no card")


@pytest.fixture
def bad_tear_down():
    yield
    raise RuntimeError("a leak")


def test_passes(capfd):
    print("an open line", end="")
    assert capfd.readouterr().out == "an open line"


def test_fails():
    assert 2 + 2 == 5


@pytest.mark.parametrize("text", ["a b", "-k x", "é", "a::b", "x # y", '"', "[1]", "\n", "odd"])
def test_names(text):
    assert text != "odd"


@pytest.mark.skip(reason="needs two cards")
def test_skips():
    raise AssertionError


@pytest.mark.xfail(reason="a known bug")
@pytest.mark.parametrize("is_fixed", [False, True])
def test_may_fail(is_fixed):
    assert is_fixed


@pytest.mark.xfail(strict=True)
def test_must_fail():
    pass


class TestFixtures:
    def test_set_up(self, bad_set_up):
        pass

    def test_tear_down(self, bad_tear_down):
        pass


def test_wild_crash():
    os.abort()


def test_wild_exit():
    os._exit(0)


def test_wild_hang():
    time.sleep(600)


def test_comes_after():
    pass
