"""memtrial-light: what ships, without the harness. It is built from the main project's files and metadata."""

import re
import tomllib
from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py

NEEDED = {
    "cachetools",
    "cryptography",
    "faiss-cpu",
    "filelock",
    "huggingface-hub",
    "langchain",
    "langchain-core",
    "langgraph",
    "msgspec",
    "numpy",
    "onnxruntime",
    "py3langid",
    "pydantic",
    "PyStemmer",
    "python-dateutil",
    "rjieba",
    "sentencex",
    "tiktoken",
    "tokenizers",
}
EXTRAS = ("mongodb", "postgres", "redis")

main = tomllib.loads(Path("../pyproject.toml").read_text(encoding="utf-8"))
project = main["project"]
requirements = {re.split(r"[^\w.-]", requirement)[0]: requirement for requirement in project["dependencies"]}
groups = {"console_scripts": project["scripts"], **project["entry-points"]}


class BuildWithCommandStub(build_py):
    def run(self) -> None:
        super().run()
        self.copy_file("cli.py", str(Path(self.build_lib, "memtrial", "cli.py")))
        self.copy_file("../LICENSE", str(Path(self.build_lib, "memtrial", "LICENSE")))


setup(
    name="memtrial-light",
    version=project["version"],
    description="memtrial's strategies and adapters, without the benchmark",
    license_expression=project["license"],
    python_requires=project["requires-python"],
    install_requires=[requirements[name] for name in sorted(NEEDED)],
    extras_require={name: project["optional-dependencies"][name] for name in EXTRAS},
    entry_points={group: [f"{name} = {target}" for name, target in points.items()] for group, points in groups.items()},
    packages=[
        "memtrial",
        "memtrial.strategies",
        *(f"memtrial.strategies.{name}" for name in find_packages("../strategies")),
    ],
    package_dir={"memtrial": "../bench", "memtrial.strategies": "../strategies"},
    package_data={"": main["tool"]["setuptools"]["package-data"]["*"]},
    cmdclass={"build_py": BuildWithCommandStub},
)
