"""The Dockerfile's commands and the Compose stack's, outside Docker."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import sqlalchemy as sa
from project import Project, matrix
from ruamel.yaml import YAML
from servers import eventually, free_port, get, running, scrape

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "deploy" / "Dockerfile").read_text().replace("\\\n", " ")


def instructions(name):
    return re.findall(rf"^{name} (.*)", DOCKERFILE, re.MULTILINE)


@pytest.fixture(scope="module")
def image():
    """A folder that stands in for /, with only what the Dockerfile copies and installs."""
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        (source := root / "src").mkdir()
        for line in (line for line in instructions("COPY") if "--from" not in line):
            for path in line.split()[:-1]:
                assert f"!{path}\n" in (ROOT / ".dockerignore").read_text()
                (shutil.copytree if (ROOT / path).is_dir() else shutil.copy)(
                    ROOT / path, source / path
                )
        install = (
            instructions("RUN")[0]
            .replace("/opt/", f"{root}/opt/")
            .replace("python ", f"{sys.executable} ", 1)
        )
        subprocess.run(install, shell=True, check=True, cwd=source, stdout=subprocess.DEVNULL)
        shutil.rmtree(source)
        yield root


def inside(image, address, command):
    """The command, with the image's paths and a port on loopback."""
    moved = (re.sub("(0.0.0.0|127.0.0.1):19464", address, word) for word in command)
    program, *arguments = (word.replace("/etc/", f"{image}/etc/") for word in moved)
    return [image / "opt/afterscore/bin" / program, *arguments]


def test_the_image_starts_and_passes_its_health_check(image):
    (image / "etc").mkdir()
    project, address = Project(image / "etc" / "afterscore"), f"127.0.0.1:{free_port()}"
    project.load(matrix(1, 2, 3, 4))
    [entrypoint], [command] = (
        map(json.loads, instructions(name)) for name in ("ENTRYPOINT", "CMD")
    )
    health = inside(image, address, json.loads(instructions("HEALTHCHECK")[0].partition("CMD")[2]))
    quiet = {"env": {}, "stderr": subprocess.DEVNULL}
    assert subprocess.run(health, **quiet).returncode == 1
    [config] = re.findall("AFTERSCORE_CONFIG=(.*)", DOCKERFILE)
    place = {"cwd": image, "env": {"AFTERSCORE_CONFIG": f"{image}{config}"}}
    with running(inside(image, address, entrypoint + command), **place) as process:
        eventually(lambda: get(f"http://{address}/-/ready")[0] == 200)
        assert subprocess.run(health, **quiet).returncode == 0
        eventually(lambda: "no predictions" in get(f"http://{address}/reports/{link(address)}")[1])
        assert "<h2>Diagnosis</h2>" in get(f"http://{address}/runbooks/PassesFailing")[1]
        subprocess.run(inside(image, address, ["afterscore", "alerts"]), check=True, **place)
    assert process.returncode == 0
    assert instructions("USER") == ["10001"]


def link(address):
    return "".join(re.findall(r'href="(\d.*?)"', get(f"http://{address}/reports/")[1]))


def test_the_stacks_demo_fills_a_postgresql_store(image, new_postgres):
    stack, store = YAML(typ="safe").load(ROOT / "deploy" / "compose.yaml"), new_postgres()
    command = [
        store if "://" in word else word for word in stack["services"]["afterscore"]["command"]
    ]
    address = f"127.0.0.1:{free_port()}"
    with running(inside(image, address, ["afterscore", *command]), cwd=image, env={}):
        eventually(
            lambda: scrape(address, "alert_open", alert="PrecisionDrop", segment="") == [1], 120
        )
    with sa.create_engine(store, poolclass=sa.NullPool).connect() as connection:
        days = "SELECT model, count(*) FROM afterscore_history WHERE period = 'day' GROUP BY 1"
        [(model, count)] = connection.exec_driver_sql(days)
    assert (model, count >= 150) == ("afterscore-demo", True)
    assert store not in (image / "afterscore-demo" / "afterscore.yaml").read_text()
