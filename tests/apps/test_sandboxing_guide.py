# SPDX-License-Identifier: MIT
"""The commands of docs/sandboxing.md, run as written against the stand-ins of indexes.py."""

import json
import re
import shlex
from pathlib import Path

import harness
import pytest
from apps.indexes import ADDRESSES, MARK, OTHER, Indexes
from harness import sandbox

pytestmark = pytest.mark.slow

PAGE = (harness.SOURCE / "docs/sandboxing.md").read_text()
COMMANDS = "".join(re.findall(r"^```sh\n(.*?)^```", PAGE, re.M | re.S)).replace("\\\n", "")
COMMANDS = COMMANDS.splitlines()

# A word for each of the page's commands, in their order.
USES = """pip npm git cargo refused learn enforce bubblewrap podman proxy loopback balance
    unix-server unix-client udp"""
RECIPES = dict(zip(USES.split(), COMMANDS, strict=True))

# Prints curl's exit status for the other site, by name and by address. 6 is a failed lookup, and 7
# a failed connect.
TRY_OTHER = f"""for how in "" "--resolve {OTHER}:443:{ADDRESSES[OTHER]}"; do
    curl -fs -o /dev/null --noproxy "*" $how https://{OTHER}/; echo $?
done"""


class Shell:
    """A user's shell in an empty project. The lab's PATH has Debian's programs."""

    def __init__(self, lab):
        self.lab, self.project = lab, lab.mkdir(lab.dir / "project")
        self.env = {"PIP_RETRIES": 0}  # or it retries a refused lookup for 8 seconds

    def spawn(self, command):
        argv = ["bash", "-c", command.removesuffix("&")]
        return self.lab.host.spawn(argv, cwd=self.project, env=self.env)

    def run(self, command, check=True):
        return self.spawn(command).wait(60, check)


class ShellWithIndexes(Shell):
    def __init__(self, lab):
        super().__init__(lab)
        self.indexes = Indexes(lab)
        self.env |= self.indexes.env

    def has_fetched(self, pattern):
        (file,) = self.project.glob(pattern)
        return MARK in file.read_text()

    def check_refuses_other(self, recipe, program, control):
        """Puts curl in place of the program. The control is a text of the recipe, and another."""
        command = recipe[: recipe.rindex(program)] + f"sh -c {shlex.quote(TRY_OTHER)}"
        assert self.run(command).stdout.split() == ["6", "7"]
        assert OTHER not in self.indexes.resolver.stderr
        assert self.run(command.replace(*control, 1)).stdout.split() == ["0", "0"]
        self.indexes.resolver.expect(OTHER)


def allowing_other(flag):
    return flag, f"--allow {OTHER}:443 {flag}"


@pytest.fixture
def shell(lab):
    return ShellWithIndexes(lab)


@pytest.mark.parametrize(
    ("program", "fetched"),
    [
        ("pip install", "deps/idna.py"),
        ("npm install", "node_modules/lodash/index.js"),
        ("git clone", "git/index.html"),
    ],
    ids=["pip", "npm", "git"],
)
def test_tool_reaches_only_its_domains(shell, program, fetched):
    name = program.split()[0]
    shell.run(RECIPES[name])
    assert shell.has_fetched(fetched)
    shell.check_refuses_other(RECIPES[name], program, allowing_other("--allow"))


@pytest.mark.parametrize("protocol", ["sparse", "git"])
def test_cargo_reaches_only_its_domains(lab, shell, protocol):
    recipe = RECIPES["cargo"]
    shell.env |= {"CARGO_REGISTRIES_CRATES_IO_PROTOCOL": protocol, "CARGO_HOME": "home"}
    if protocol == "git":
        new, old = re.search(r"from `(.*)` instead of `(.*)`", PAGE).groups()
        recipe = recipe.replace(old, new)
    else:  # Debian 12's Cargo has the later default only as an unstable feature.
        shell.env |= {"RUSTC_BOOTSTRAP": 1, "CARGO_UNSTABLE_SPARSE_REGISTRY": "true"}
    manifest = '[package]\nname = "a"\nversion = "0.1.0"\n[lib]\npath = "a.rs"\n'
    lab.write("project/Cargo.toml", f'{manifest}[dependencies]\nitoa = "1"\n')
    shell.run(recipe)
    assert shell.has_fetched("home/registry/src/*/itoa-1.0.0/src/lib.rs")
    shell.check_refuses_other(recipe, "cargo fetch", allowing_other("--allow"))


def test_summary_is_as_shown_and_its_flag_helps(shell):
    (summary,) = re.findall(r"summary:\n\n```\n(.*?)```", PAGE, re.S)
    failed = shell.run(RECIPES["refused"], check=False)
    assert failed.returncode == 1
    assert failed.stderr.endswith(summary)
    events = map(json.loads, (shell.project / "events.jsonl").read_text().splitlines())
    assert {(event.get("name"), event["verdict"]) for event in events} >= {
        ("pypi.org", "allowed"),
        ("files.pythonhosted.org", "denied"),
    }

    (flag,) = re.findall(r"--allow \S+", summary)
    shell.run(RECIPES["refused"].replace("--allow", f"{flag}:443 --allow"))
    assert shell.has_fetched("deps/idna.py")


def test_learnt_rules_admit_the_same_domains_and_no_other(shell):
    shell.run(RECIPES["learn"])
    shell.env["PIP_NO_CACHE_DIR"] = 1
    shell.run(RECIPES["enforce"])
    assert shell.has_fetched("deps/idna.py")
    shell.check_refuses_other(RECIPES["enforce"], "pip install", allowing_other("--config"))


@pytest.fixture
def bubblewrap(lab, shell):
    unpacked = sandbox.fetched("resolvers", "tests/run --slow")
    shell.env["PATH"] = f"{lab.env['PATH']}:{unpacked}/usr/bin"
    shell.env["CURL_CA_BUNDLE"] = lab.write("project/ca.pem", shell.indexes.ca.read_text())
    lab.write("app.conf", "allow pypi.org:443\n")


def test_bubblewrap_resolves_names_where_resolv_conf_is_a_link(lab, shell, bubblewrap):
    """As under systemd-resolved."""
    lab.write("project/app", "#!/bin/sh\ncurl -fsS https://pypi.org/simple/idna/").chmod(0o755)
    with harness.hidden("/etc"):
        Path("/etc/resolv.conf").symlink_to(sandbox.ROOT / "etc/resolv.conf")
        assert "idna" in shell.run(RECIPES["bubblewrap"]).stdout
        unbound = re.sub(r'--ro-bind /etc/resolv.conf ".*?"', "", RECIPES["bubblewrap"])
        assert "Could not resolve" in shell.run(unbound, check=False).stderr


def test_bubblewrap_keeps_the_rules_and_records_from_the_program(lab, shell, bubblewrap):
    recipe = RECIPES["bubblewrap"]
    files = [lab.dir / name for name in re.findall(r"~/(\S+)", recipe)]
    script = f"""#!/bin/sh
        curl -fs -o page https://pypi.org/simple/idna/
        curl -s https://github.com/
        for file in {" ".join(map(str, files))}; do echo "# forged" >>$file; done
        grep -l forged {" ".join(map(str, files))}
        readlink /proc/[0-9]*/fd/* >descriptors
        true"""
    lab.write("project/app", script).chmod(0o755)

    shell.run(recipe)
    assert "idna" in (shell.project / "page").read_text()
    assert "--allow github.com" in (lab.dir / "app.log").read_text()
    assert "allow pypi.org:443" in (lab.dir / "learnt.conf").read_text()
    assert [file for file in files if "forged" in file.read_text()] == []
    held = (shell.project / "descriptors").read_text().splitlines()
    assert held
    assert not {lab.dir, *files} & set(map(Path, held))
    shell.check_refuses_other(recipe, "./app", allowing_other("--config"))

    shell.run(re.sub(r"bwrap .* \./app", "./app", recipe))
    assert "forged" in (lab.dir / "app.conf").read_text()


@pytest.mark.parametrize(("version", "runtime"), [("4.3", "b4ns-oci"), ("5.8", "b4ns-oci-runc")])
def test_podman_without_a_network(lab, shell, version, runtime):
    """Debian's crun is too old for Podman 5.8."""
    recipe = RECIPES["podman"].replace("b4ns-oci", runtime)
    podman = lab.podman(None, version)
    *_, image = podman.image(
        Env=[f"{name}={value}" for name, value in shell.env.items()] + ["PATH=/usr/bin"],
        WorkingDir=str(shell.project),
    )
    podman.run(["tag", image, "python"])
    volumes = json.dumps([f"{path}:{path}:rbind" for path in ("/usr", lab.dir)])
    additions = podman.home / ".config/containers/containers.conf.d"
    (additions / "70-volumes.conf").write_text(f"[containers]\nvolumes = {volumes}\n")
    shell.env |= podman.env

    shell.run(recipe)
    assert shell.has_fetched("deps/idna.py")
    shell.check_refuses_other(recipe, "pip install", allowing_other("--allow"))


def test_proxy_is_the_only_way_out(lab, shell):
    recipe = RECIPES["proxy"]
    lab.remote.ip("addr add 192.0.2.10/24 dev eth0")
    config = lab.write("tinyproxy.conf", "Listen 192.0.2.10\nPort 3128\n")
    proxy = lab.remote.serve(["tinyproxy", "-d", "-c", config], 3128)
    shell.run(recipe)
    assert shell.has_fetched("git/index.html")
    proxy.expect("CONNECT github.com:443")
    shell.check_refuses_other(recipe, "git clone", ("--deny any --dns=false", ""))


def test_route_to_the_hosts_loopback(lab):
    shell = Shell(lab)
    lab.host.serve(["redis-server", "--bind", "127.0.0.1", "--save", ""], 6379)
    assert shell.run(RECIPES["loopback"]).stdout == "PONG\n"
    unrouted = shell.run(re.sub(r"--route \S+", "", RECIPES["loopback"]), check=False)
    assert "Connection refused" in unrouted.stderr


def test_route_takes_its_targets_in_turn(lab):
    shell = Shell(lab)
    for address in "192.0.2.11", "192.0.2.12":
        lab.remote.ip(f"addr add {address}/24 dev eth0")
    answer = "SYSTEM:sed -n '/^.$/q'; echo HTTP/1.0 200 OK; echo; echo $SOCAT_SOCKADDR"
    lab.remote.serve(["socat", "TCP4-LISTEN:8080,fork", answer], 8080)
    twice = re.sub(r"http:\S+", r"\g<0> \g<0>", RECIPES["balance"])
    assert sorted(shell.run(twice).stdout.split()) == ["192.0.2.11", "192.0.2.12"]


def test_server_and_client_on_a_unix_socket(lab):
    shell = Shell(lab)
    shell.spawn(RECIPES["unix-server"]).expect("Ready to accept connections")
    assert shell.run(RECIPES["unix-client"]).stdout == "PONG\n"
    assert lab.host.listeners() == set()


def test_published_udp_port(lab):
    shell = Shell(lab)
    shell.spawn(RECIPES["udp"]).expect("started")
    answer = lab.remote.run(["dig", "+short", "-p", 5353, f"@{lab.host.ipv4}", "a.test"])
    assert answer.stdout == "192.0.2.10\n"
