"""Tables keep users' names as text, and every figure whole."""

from elnas.report.text import fields_text, table_text


def test_names_are_neither_markup_nor_terminal_codes(capsys):
    print(table_text(("[b]Class", "F1"), [("[red]soil[/x] :smile:", 1), ("two\nlines\x1b[2J", 22)]))
    print(fields_text({"name": "a\x1b[2J"}))
    assert capsys.readouterr().out.splitlines() == [
        "[b]Class               F1",
        "[red]soil[/x] :smile:   1",
        "two lines\\x1b[2J       22",
        "name: a\\x1b[2J",
    ]


def test_a_narrow_terminal_cuts_no_figure(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    row = ["a-long-name" * 20, *(f"{number}234567.89" for number in range(12))]
    print(table_text(["Title"] * len(row), [row]))
    assert capsys.readouterr().out.splitlines()[1].split() == row
