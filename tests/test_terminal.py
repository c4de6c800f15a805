import io
import sys

import pytest
from rich.console import Console

from adacbm import terminal
from adacbm.terminal import complain, printable, progress, say, warn


@pytest.fixture
def standard_error(monkeypatch):
    def install(is_terminal):
        console = Console(file=io.StringIO(), force_terminal=is_terminal, width=100, _environ={})
        monkeypatch.setattr(terminal, "stderr", console)
        return console.file

    return install


def test_results_go_to_standard_output_and_the_rest_to_standard_error(capsys):
    say("result")
    warn("careful")
    complain("wrong")
    assert capsys.readouterr() == ("result\n", "Warning: careful\nwrong\n")


@pytest.mark.parametrize("show", [say, warn, complain])
def test_users_text_is_neither_markup_nor_wrapped_nor_obeyed(capsys, show):
    text = "[bold]a[/oops] :smile: " + "long/path " * 30 + "end"
    show(f"{text}\x1b[2J")
    assert "".join(capsys.readouterr()).endswith(f"{text}\\x1b[2J\n")


def test_only_control_characters_and_undecodable_bytes_are_escaped():
    assert printable("nævus ±\n痣") == "nævus ±\n痣"
    assert printable("\r\t\x07\x9b\udcff") == r"\r\t\x07\x9b\udcff"


def test_short_work_leaves_nothing_in_a_log(standard_error):
    log = standard_error(is_terminal=False)
    with progress("Encoding", 2) as bar:
        bar.advance(2)
    assert log.getvalue() == ""


def test_long_work_leaves_plain_lines_in_a_log(standard_error, monkeypatch):
    log = standard_error(is_terminal=False)
    monkeypatch.setattr(terminal, "SECONDS_BETWEEN_LOG_LINES", -1)
    with progress("Encoding", 4000) as bar:
        bar.advance(1000)
        bar.advance(1000, "half way")
    assert log.getvalue() == "Encoding: 25 %, 1,000 of 4,000\nEncoding: 50 %, half way\n"


def test_a_terminal_gets_a_bar_and_its_cursor_back_after_an_interrupt(standard_error):
    screen = standard_error(is_terminal=True)
    with pytest.raises(KeyboardInterrupt), progress("Reading [/scans]", 4) as bar:
        bar.advance(1)
        raise KeyboardInterrupt
    assert "Reading [/scans]" in screen.getvalue()
    assert "1 of 4" in screen.getvalue()
    assert "\x1b[?25h" in screen.getvalue()


def test_output_that_is_not_utf_8_takes_any_name(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding="cp1252"))
    say("痣")
    assert sys.stdout.buffer.getvalue().strip() == rb"\u75e3"
