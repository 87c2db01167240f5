# SPDX-License-Identifier: MIT
"""Ubuntu's restriction of user namespaces: the profile, its packaging and the error message."""

import re
import shutil

import harness
import pytest
from profiles import parser, profile, restricted
from programs.test_ctl_check import EPERM, check, sandbox
from vm import VirtualMachine, fetched

uninstrumented = pytest.mark.uninstrumented("too slow under emulation")


def test_error_and_check_name_the_profile(lab):
    refused = sandbox("unshare", EPERM)
    with restricted(0):
        assert "AppArmor" not in lab.host.run([*refused, "b4ns-run", "true"], check=False).stderr
    with restricted():
        process = lab.host.run([*refused, "b4ns-run", "true"], check=False)
        verdict, note = check(lab, *refused)["user namespaces"]
        assert check(lab)["user namespaces"] == ("ok", "")
    assert (process.returncode, verdict) == (125, "FAIL")
    for message in process.stderr, note:
        assert f"ln -sf {profile()} /etc/apparmor.d/ && apparmor_parser -r" in message


def test_profile_names_every_program_of_the_servers_package():
    listed = (harness.SOURCE / "debian/b4ns-server.install").read_text()
    (named,) = re.findall(r"/b4ns-\{(.*)\} ix,", profile().read_text())
    assert set(named.split(",")) == set(re.findall(r"libexec/b4ns/b4ns-(\S+)", listed))


@pytest.mark.slow
def test_apparmor_4_compiles_it_through_a_link_in_a_directory(lab):
    tree, directory = fetched("apparmor-4"), lab.mkdir(lab.dir / "apparmor.d")
    (directory / "b4ns-run").symlink_to(profile())
    compile = [*parser(tree), "--skip-kernel-load", "--skip-cache"]
    compile += [f"--kernel-features={tree}/etc/apparmor.d/abi/4.0"]
    assert lab.host.run([*compile, directory]).stderr == ""
    names = lab.host.run([*compile, "--names", directory]).stdout
    assert sorted(names.split()) == ["b4ns-command", "b4ns-run"]


@pytest.mark.parametrize(
    ("abi", "sysctl", "is_linked"), [("4.0", 1, True), ("4.0", 0, False), ("3.0", 1, False)]
)
def test_package_enables_it_only_where_it_is_needed_and_parses(lab, abi, sysctl, is_linked):
    for name in "postinst", "prerm":
        shutil.copy(harness.SOURCE / f"debian/b4ns.{name}", lab.dir / name)
    # Without /sys, AppArmor looks disabled, so nothing is loaded.
    script = f"""
        mount -t tmpfs none /etc; mount -t tmpfs none /usr/share; mount -t tmpfs none /sys
        mkdir -p /etc/apparmor.d/abi /usr/share/apparmor/extra-profiles
        touch /etc/apparmor.d/abi/{abi} /usr/share/apparmor/extra-profiles/b4ns-run
        for step in "postinst configure" "prerm upgrade" "postinst configure" "prerm remove"; do
            sh $step
            test -e /etc/apparmor.d/b4ns-run && echo linked || echo absent
        done
    """
    with restricted(sysctl):
        process = lab.host.run(["unshare", "--map-root-user", "--mount", "sh", "-ec", script])
    assert process.stdout.split() == ["linked" if is_linked else "absent"] * 3 + ["absent"]


@pytest.mark.slow
@uninstrumented
def test_profile_on_a_real_kernel(lab):
    machine = VirtualMachine(lab, "6.12")
    shutil.copytree(fetched("apparmor-4"), machine.share / "apparmor-4", symlinks=True)
    assert machine.pytest("tests/kernels/guest_apparmor.py")
