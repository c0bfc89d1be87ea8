"""The Makefile's installer takes packages from where pip would."""

import os
import subprocess
import sys
import zipfile

import pytest
import uv_install


def test_a_variable_overrides_a_section_and_the_install_section_the_global_one():
    listing = """\
:env:.find-links='/wheels /more'
download.index-url='https://other.example/simple'
global.extra-index-url='\\nhttps://a.example/simple\\nhttps://b.example/simple'
global.find-links='/unused'
global.index-url='https://unused.example/simple'
install.index-url='https://mirror.example/simple?key=a'
"""
    assert uv_install.uv_variables(uv_install.pip_settings(listing)) == {
        "UV_INDEX_STRATEGY": "unsafe-best-match",
        "UV_INDEX_URL": "https://mirror.example/simple?key=a",
        "UV_EXTRA_INDEX_URL": "https://a.example/simple https://b.example/simple",
        "UV_FIND_LINKS": "/wheels,/more",
    }


@pytest.mark.slow
def test_a_package_that_only_pips_settings_name_is_installed(tmp_path):
    with zipfile.ZipFile(tmp_path / "private-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("private.py", "")
        wheel.writestr("private-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: private\nVersion: 1\n")
        wheel.writestr("private-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("private-1.dist-info/RECORD", "")
    others = {name: value for name, value in os.environ.items() if not name.startswith(("PIP_", "UV_"))}
    command = [sys.executable, uv_install.__file__, "--no-cache", "--target", tmp_path / "site", "private"]
    subprocess.run(command, env=others | {"PIP_FIND_LINKS": str(tmp_path), "PIP_NO_INDEX": "1"}, check=True)
    assert (tmp_path / "site" / "private.py").exists()
