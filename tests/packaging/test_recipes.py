# SPDX-License-Identifier: MIT
"""The recipes of the docs, the supervisor's help and its man page, run as written."""

import json
import re
import shutil

import harness
import pytest
from harness.building import environment, go_environment
from recipes import blocks, page, shell

RUNTIMES = ["crun", "runc"]


def listen(lab, command="b4ns-supervisor"):
    supervisor = lab.host.spawn(shell(f"exec {command}"))
    supervisor.until((lab.runtime_dir / "b4ns/supervisor.sock").exists, "its socket")


def nginx_image(lab, runtime):
    """A Podman whose image `nginx` serves lab.dir on port 80, as no image can be pulled."""
    podman = lab.podman(runtime)
    lab.write("index.html", "hello\n")
    *options, image = podman.image(Cmd=["/usr/bin/busybox", "httpd", "-f", "-h", str(lab.dir)])
    podman.run(["tag", image, "nginx"])
    volumes = [word.removeprefix("-v=") for word in options if word.startswith("-v=")]
    config = podman.home / ".config/containers/containers.conf"
    config.write_text(
        config.read_text()
        .replace("[containers]", f"[containers]\nvolumes = {json.dumps(volumes)}")
        .replace("[engine]", f'[engine]\nruntime = "{runtime}"')
    )
    return podman


def test_check_passes_in_the_lab(lab):
    (check,) = blocks("First steps", "troubleshooting.md")
    assert "b4ns can run here" in lab.host.run(shell(check)).stdout


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_plain_runtime(lab, runtime):
    start, client = (block.replace("crun", runtime) for block in blocks("crun and runc"))
    listen(lab)
    container = lab.host.serve(shell(start), 8080)
    shown = lab.host.run(shell(client)).stdout
    assert shown.startswith("hello\ncontainer web\n")
    assert "80/tcp on [::]:8080" in shown
    container.wait()


@pytest.mark.slow
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_podman_is_served_and_keeps_its_own_denials(lab, runtime):
    podman = nginx_image(lab, runtime)
    listen(lab)
    lab.host.run(shell(blocks("Podman with the supervisor")[0]), env=podman.env)
    assert page(lab) == "hello\n"
    assert podman.run(["inspect", "-f", "{{.OCIRuntime}}", "web"]).stdout.strip() == runtime

    # Podman's profile allows only the usual personalities; a bare one of b4ns's allows any.
    lab.write("bare.json", lab.host.run(["b4ns-supervisor", "--print-profile"]).stdout)
    unusual = ["setarch", "--addr-no-randomize", "true"]
    assert podman.run(["exec", "web", *unusual], check=False).returncode == 1
    podman.run(["run", "--security-opt", "seccomp=bare.json", "nginx", *unusual])


def help_example(lab):
    return lab.host.run(["b4ns-supervisor", "--help"]).stdout.split("Examples:\n")[1]


def man_examples():
    text = (harness.SOURCE / "man/b4ns-supervisor.1.scd").read_text().split("# EXAMPLES")[1]
    return re.findall(r"```\n(.*?)```", text.replace("\\\\", "\\"), re.DOTALL)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["help", "man"])
def test_supervisors_own_example(lab, source):
    podman = nginx_image(lab, "crun")
    example = help_example(lab) if source == "help" else man_examples()[0]
    *steps, run = example.split("\n\n")[0].strip().splitlines()
    for step in steps:
        if step.endswith("&"):
            listen(lab, step.removesuffix("&"))
        else:
            lab.host.run(shell(step))
    lab.host.serve(shell(run), 8080, env=podman.env)
    assert page(lab) == "hello\n"


@pytest.mark.slow
def test_man_pages_profiles_carry_their_flags(lab):
    for example in man_examples()[1:]:
        lab.host.run(shell(example))
    web, app = (json.loads((lab.dir / name).read_text()) for name in ("web.json", "app.json"))
    assert web["listenerMetadata"].endswith(" -p 8081:80")
    assert re.match(r"--traps=\S*unix\S* --route ", app["listenerMetadata"])


@pytest.mark.uninstrumented("links with plain cc")
def test_readmes_runtime(lab):
    example = re.search(r"```sh\n(cc .*)\n(.*)\n```", (harness.SOURCE / "README.md").read_text())
    shutil.copytree(harness.SOURCE / "examples", lab.dir / "examples")
    lab.write("index.html", "hello\n")
    lab.host.run(shell(example[1]))
    lab.host.serve(shell(example[2]), 8080)
    assert page(lab) == "hello\n"


@pytest.mark.slow
@pytest.mark.uninstrumented("links with plain cc")
def test_embedding_guides_commands_build_every_example(lab):
    (commands,) = blocks("Examples", "embedding.md")
    examples = shutil.copytree(harness.SOURCE / "examples", lab.dir / "examples")
    sources = set(examples.iterdir())
    env = go_environment() | {"PKG_CONFIG_PATH": environment()["PKG_CONFIG_PATH"]}
    lab.host.run(shell(commands), cwd=examples, env=env, root=True, timeout=300)
    programs = set(examples.iterdir()) - sources
    assert len(programs) == len(sources)
    for program in programs:
        publish = [] if program.name == "blocks" else ["8080:80"]
        assert lab.host.run([program, *publish, "echo", "ran"]).stdout == "ran\n"
