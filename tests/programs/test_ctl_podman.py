# SPDX-License-Identifier: MIT
"""b4nsctl enable and disable, with the real Podman."""

import json
import re
import shutil
import tomllib

import pytest
from harness import sandbox

pytestmark = pytest.mark.slow  # they need Podman

VERSIONS = ["4.3", pytest.param("5.8", marks=pytest.mark.full)]


def drop_in(podman):
    return podman.home / ".config/containers/containers.conf.d/zz-b4ns.conf"


def links(podman):
    return podman.home / ".config/b4ns/podman"


def configure(podman, text, name="70-user.conf"):
    path = drop_in(podman).with_name(name)
    path.write_bytes(text.encode())
    return path


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def own_installation(podman):
    """The b4nsctl of a copy that can be removed. Its b4ns-ports only runs the real helper."""
    prefix = shutil.copytree(sandbox.staged("prefix"), podman.home / "own", symlinks=True)
    ports = prefix / sandbox.option("libexecdir") / "b4ns/b4ns-ports"
    if not ports.exists():
        script(ports, 'exec "${0%/*}/../real/${0##*/}" "$@"')
    return prefix / sandbox.option("bindir") / "b4nsctl"


def start(podman, name):
    run = ["run", "-d", "--stop-timeout=0", f"--name={name}"]
    return podman.run([*run, *podman.image(), "sleep", "1000"]).stdout.strip()


def served(podman, *names):
    report = json.loads(podman.ctl("status", "--json", *names).stdout)
    return [c.get("id") for c in report["containers"] if "worker" in c]


@pytest.mark.parametrize("version", VERSIONS)
def test_enable_twice_and_disable(lab, version):
    podman = lab.podman(None, version=version)
    theirs = {p: p.read_bytes() for p in (podman.home / ".config").rglob("*.conf")}
    first = podman.enable().stdout
    assert f"wrote   {drop_in(podman)}\n" in first
    again = podman.enable().stdout
    assert again == first.replace("wrote  ", "kept   ").replace("linked ", "kept   ")
    web = start(podman, "web")
    assert served(podman) == [web]

    assert "stays defined" in podman.disable().stdout
    assert list(tomllib.loads(drop_in(podman).read_text())["engine"]) == ["runtimes"]
    assert not (links(podman) / "helpers").exists()
    podman.run(["restart", "web"])
    start(podman, "plain")
    assert set(served(podman)) == {web}

    podman.run(["rm", "--force", "web"])
    assert "stays defined" not in podman.disable().stdout
    assert "removed" not in podman.disable().stdout
    assert not links(podman).exists()
    assert {p: p.read_bytes() for p in (podman.home / ".config").rglob("*.conf")} == theirs


@pytest.mark.full
@pytest.mark.parametrize("version", VERSIONS)
def test_containers_outlive_the_removal_of_b4ns(lab, version):
    podman = lab.podman(None, version=version)
    podman.ctl("enable", "podman", program=own_installation(podman))
    assert (links(podman) / "helpers/rootlessport").resolve().name == "b4ns-ports"
    assert (links(podman) / "real/rootlessport").resolve().name == "rootlessport"
    assert [start(podman, "old")] == served(podman)
    podman.run(["stop", "old"])
    shutil.rmtree(podman.home / "own")
    podman.run(["start", "old"])
    podman.run(["run", "--rm", "-p", "127.0.0.1:8080:80", *podman.image(), "true"])
    assert served(podman) == []


def test_runs_the_very_runtime_and_keeps_the_lists(lab):
    podman = lab.podman(None)
    odd = lab.mkdir(podman.home / 'a "b" \\ é')
    runtime = script(odd / "mine", f'echo "$0 $*" >>{lab.dir}/calls; exec /usr/sbin/runc "$@"')
    configure(
        podman,
        f"[engine] # mine\r\nruntime = 'mine'\r\nruntime_supports_json = ['mine']\r\n"
        f"helper_binaries_dir = [\r\n '{odd}', # first\r\n \"/usr/lib/podman\",\r\n]\r\n"
        f"[engine.runtimes]\r\n\"mine\" = ['/missing', '{runtime}']\r\n",
    )
    podman.ctl("enable", "podman", program=own_installation(podman))
    assert tomllib.loads(drop_in(podman).read_text())["engine"] == {
        "runtime": "b4ns-oci-runc",
        "helper_binaries_dir": [str(links(podman) / "helpers"), str(odd), "/usr/lib/podman"],
        "runtime_supports_json": ["b4ns-oci-runc", "mine"],
        "runtimes": {"b4ns-oci-runc": [str(links(podman) / "b4ns-oci-runc"), str(runtime)]},
    }
    assert [start(podman, "web")] == served(podman)
    calls = (lab.dir / "calls").read_text().splitlines()
    assert any(" create " in call for call in calls)


@pytest.mark.full
def test_an_appended_list_still_has_our_helpers_first(lab):
    podman = lab.podman(None, version="5.8")
    configure(podman, "engine.helper_binaries_dir = ['/extra', {append=true}]")
    podman.ctl("enable", "podman", program=own_installation(podman))
    assert tomllib.loads(drop_in(podman).read_text())["engine"]["helper_binaries_dir"][-3:] == [
        "/usr/libexec/podman",
        "/extra",
        {"append": False},
    ]
    pasta = podman.run(["info", "--format={{.Host.Pasta.Executable}}"]).stdout.strip()
    assert pasta == str(links(podman) / "helpers/pasta")


def test_refusals_write_nothing(lab):
    podman = lab.podman(None)
    youki = script(lab.dir / "youki", "echo youki version 0.5")
    for text, message in {
        f"[engine]\nruntime = '{youki}'": "is neither crun nor runc",
        "[engine]\nruntime = 'absent'": "cannot find Podman's runtime, absent",
        "[engine]\n\nruntime = crun": "70-user.conf:3: expected a value",
        "[engine]\nhelper_binaries_dir = '/a'": "70-user.conf:2: expected a list of strings",
        "[engine]\nruntime = 'crun\n": "70-user.conf:2: a string has no closing quote",
    }.items():
        file = configure(podman, text)
        refused = podman.enable(check=False)
        file.unlink()
        assert (refused.returncode, refused.stdout) == (1, "")
        assert message in refused.stderr
        assert not drop_in(podman).exists() and not links(podman).exists()
    assert podman.ctl("enable", "docker", check=False).returncode == 2


def test_says_when_it_is_overridden(lab):
    podman = lab.podman(None)
    configure(podman, "[engine]\nruntime = 'runc'", name="zzz.conf")
    overridden = podman.enable(check=False)
    assert overridden.returncode == 1
    assert "has not taken effect" in overridden.stderr


def test_check_follows_the_links(lab):
    podman = lab.podman(None)
    assert "ok    podman: not enabled" in podman.ctl("check").stdout
    runtime = script(lab.dir / "mine", 'exec /usr/sbin/runc "$@"')
    configure(podman, f"[engine]\nruntime = '{runtime}'")
    podman.ctl("enable", "podman", program=own_installation(podman))
    report = podman.ctl("check").stdout
    assert f"ok    podman: enabled\nok    container: served over {runtime}\n" in report
    assert not list(podman.home.glob("b4nsctl-check-*"))

    # As a runtime that drops the filter would.
    edit = "import json; c = json.load(open('config.json')); del c['linux']['seccomp']; "
    edit += "json.dump(c, open('config.json', 'w'))"
    script(runtime, f'[ "$1" = features ] || python3 -c "{edit}"; exec /usr/sbin/runc "$@"')
    shutil.rmtree(podman.home / "own")
    report = podman.ctl("check").stdout
    assert "b4ns-oci-runc leads nowhere" in report
    assert re.search("warn  container: .*was not switched", report)


@pytest.mark.full
@pytest.mark.parametrize("version", VERSIONS)
def test_status_follows_a_rename(lab, version):
    podman = lab.podman("b4ns-oci-runc", version=version)
    web = start(podman, "web")
    assert served(podman, "web") == [web]
    podman.run(["rename", "web", "site"])
    assert podman.ctl("status", "site").stdout.startswith("container site\n")
    assert podman.ctl("status", "web", check=False).returncode == 1
