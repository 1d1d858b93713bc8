import subprocess
import sys

import pytest

from light.cli.main import COMMANDS


def light(*arguments, module="light"):
    command = [sys.executable, "-X", "importtime", "-m", module, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("command", COMMANDS)
def test_both_forms_show_the_same_help_without_tensorflow(command):
    done = light(command, "--help")
    assert done.stdout.startswith(f"usage: light {command}")
    assert " tensorflow\n" not in done.stderr
    assert done.stdout == light("--help", module=f"light.{command}").stdout


def test_an_unknown_command_lists_the_known_ones():
    done = light("trian")
    assert done.returncode == 2
    assert "train" in done.stderr.splitlines()[-1]
