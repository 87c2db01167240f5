# SPDX-License-Identifier: MIT
"""The Debian package's postinst and prerm, with stand-ins for /etc, the sysctl and AppArmor's
programs. tests/kernels/test_apparmor.py tries the profile itself."""

import pytest
from harness import SOURCE

PROFILE = "/usr/share/apparmor/extra-profiles/b4ns-run"
LOAD = "--replace --skip-read-cache --write-cache /etc/apparmor.d/b4ns-run\n"
MOUNTS = """mount --bind etc /etc; mount --bind kernel /proc/sys/kernel
    mount --bind share /usr/share; PATH=$PWD/bin:$PATH; exec "$@" """


class System:
    """Ubuntu 24.04, unless told otherwise."""

    def __init__(self, lab, abi="4.0", restricts=1, enabled=True, parser_status=0):
        self.lab, self.link = lab, lab.dir / "etc/apparmor.d/b4ns-run"
        self.write(f"etc/apparmor.d/abi/{abi}", "")
        self.write(PROFILE.removeprefix("/usr/"), "")
        sysctl = "other" if restricts is None else "apparmor_restrict_unprivileged_userns"
        self.write(f"kernel/{sysctl}", f"{restricts}\n")
        self.write("bin/aa-enabled", f"#!/bin/sh\nexit {int(not enabled)}\n")
        self.write("bin/apparmor_parser", f'#!/bin/sh\necho "$@"; exit {parser_status}\n')

    def write(self, name, text):
        self.lab.host.run(["mkdir", "-p", (self.lab.dir / name).parent])
        self.lab.write(name, text).chmod(0o755)

    def run(self, script, action):
        """Returns the arguments of each call of the parser."""
        self.write(script, (SOURCE / f"debian/b4ns.{script}").read_text())
        inside = ["unshare", "--map-root-user", "--mount", "sh", "-ec", MOUNTS, "sh"]
        return self.lab.host.run([*inside, f"./{script}", action]).stdout


def test_profile_is_loaded_kept_through_an_upgrade_and_unlinked_on_removal(lab):
    system = System(lab)
    assert system.run("postinst", "configure") == LOAD
    system.run("prerm", "upgrade")
    assert str(system.link.readlink()) == PROFILE
    assert system.run("postinst", "configure") == LOAD
    system.run("prerm", "remove")
    assert not system.link.is_symlink()


@pytest.mark.parametrize("differences", [{"abi": "3.0"}, {"restricts": 0}, {"restricts": None}])
def test_system_that_needs_no_profile_gets_none(lab, differences):
    system = System(lab, **differences)
    assert system.run("postinst", "configure") == ""
    assert not system.link.is_symlink()
    system.run("prerm", "remove")


@pytest.mark.parametrize(
    ("differences", "calls"), [({"enabled": False}, ""), ({"parser_status": 1}, LOAD)]
)
def test_profile_that_cannot_be_loaded_now_is_left_for_the_next_boot(lab, differences, calls):
    system = System(lab, **differences)
    assert system.run("postinst", "configure") == calls
    assert system.link.is_symlink()


def test_administrators_own_profile_is_kept(lab):
    system = System(lab)
    system.link.write_text("# ours\n")
    assert system.run("postinst", "configure") == LOAD
    system.run("prerm", "remove")
    assert system.link.read_text() == "# ours\n"
