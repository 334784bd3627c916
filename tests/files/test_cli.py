"""What all commands share."""

import os
import re
import subprocess
import sys

import pytest


def test_help_lists_the_commands_in_the_order_of_use_and_cuts_none_short(cli):
    listed = re.findall(r"^  (\w+) ", cli("--help").out, re.MULTILINE)
    assert listed[0] == "run" and listed.index("fit") + 1 == listed.index("score")
    for group in ([], ["fit"], ["serve"]):
        assert "..." not in cli(*group, "--help").out.partition("Commands:")[2]


@pytest.mark.parametrize(
    "command",
    [
        "fit faults table.csv --out same.json --report ./same.json",
        "fit class table.csv --label a --good b --out same.json --report same.json",
        "adapt model.json table.csv --report model-table.json",
    ],
)
def test_a_report_never_replaces_the_model(cli, command):
    finished = cli(*command.split())
    assert finished.status == 2 and "cannot both be written" in finished.err


def test_output_is_utf8_whatever_the_code_page():
    program = (
        "import latentloop.cli as c; c.app.command('say')(lambda: print(chr(0x394))); c.main()"
    )
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    said = subprocess.check_output([sys.executable, "-c", program, "say"], env=environment)
    assert said.decode().strip() == "Δ"
