# SPDX-License-Identifier: MIT
"""ssh under b4ns-run, where the configuration files of root show as nobody's."""

import os
import subprocess
from pathlib import Path

import harness
import pytest
from harness.observe import only_message

ETC = Path("/etc/ssh")
DROP_IN = ETC / "ssh_config.d/site.conf"
# The control: the same user namespace, without b4ns-run.
UNSHARE = ["unshare", "--map-current-user"]


@pytest.fixture(autouse=True)
def _system_files(lab):
    lab.cleanup.enter_context(harness.hidden(ETC))
    write(ETC / "ssh_config", "Include /etc/ssh/ssh_config.d/*.conf\n")


def write(path, text, mode=0o644, owner=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    os.chown(path, owner, 1)


def check_settings_apply(lab, *settings):
    show = ["ssh", "-TG", "server"]
    assert "Bad owner or permissions" in lab.host.run([*UNSHARE, *show], check=False).stderr
    ours = lab.way("b4ns-run").run(show)
    assert (ours.stdout, ours.stderr) == (lab.host.run(show).stdout, "")
    assert set(settings) <= set(ours.stdout.splitlines())


def test_git_clones_over_ssh_with_the_settings_of_a_drop_in(lab):
    script = """
        ssh-keygen -q -t ed25519 -N '' -f key
        echo "server $(cat key.pub)" > known_hosts
        git init --quiet project
        git -C project -c user.name=lab -c user.email=lab@localhost commit --allow-empty -m first"""
    lab.host.run(["sh", "-ec", script])
    sshd = ["/usr/sbin/sshd", "-De", "-f", "/dev/null", "-h", lab.dir / "key", "-p", 2222]
    sshd += ["-oPidFile=none", "-oStrictModes=no", f"-oAuthorizedKeysFile={lab.dir}/key.pub"]
    lab.remote.serve(sshd, 2222)
    write(
        DROP_IN,
        f"""Host server
            HostName {lab.remote.ipv4}
            Port 2222
            HostKeyAlias server
            IdentityFile {lab.dir}/key
            GlobalKnownHostsFile {lab.dir}/known_hosts
        """,
    )
    clone = ["git", "clone", f"server:{lab.dir}/project", "clone"]

    refused = lab.host.run([*UNSHARE, *clone], check=False)
    assert f"Bad owner or permissions on {DROP_IN}" in refused.stderr
    lab.way("b4ns-run").run(clone)
    assert lab.host.run(["git", "-C", "clone", "log", "--format=%s"]).stdout == "first\n"


@pytest.mark.parametrize(
    "line",
    [
        "Include /etc/ssh/more/a*",
        "\tinclude=more/a*\r",
        'INCLUDE = missing "more/a b" # comment',
        "Match final all\nInclude 'more'/a\\ b",
    ],
)
def test_nested_include_applies(lab, line):
    write(DROP_IN, f"User first\n{line}\n")
    write(ETC / "more/a b", "Port 2222\n")
    check_settings_apply(lab, "user first", "port 2222")


def test_drop_ins_behind_symbolic_and_hard_links_apply(lab):
    write(target := lab.unique("vendor"), "Port 2222\n")
    write(DROP_IN, "User first\n")
    DROP_IN.with_name("hard.conf").hardlink_to(DROP_IN)
    for name in "one.conf", "two.conf":
        DROP_IN.with_name(name).symlink_to(target)
    DROP_IN.with_name("dangling.conf").symlink_to("missing")
    check_settings_apply(lab, "user first", "port 2222")


def test_users_own_configuration_may_link_to_and_include_files_of_root(lab):
    passwd = harness.sandbox.ROOT / "etc/passwd"  # where ssh finds the home directory
    lab.cleanup.callback(passwd.write_text, passwd.read_text())
    passwd.write_text(passwd.read_text().replace("::/:", f"::{lab.dir}:"))
    write(target := lab.unique("store"), "User first\nInclude relative ~/tilde\n")
    write(lab.dir / ".ssh/relative", "Port 2222\n")
    write(lab.dir / "tilde", "HostName other\n")
    (lab.dir / ".ssh/config").symlink_to(target)
    check_settings_apply(lab, "user first", "port 2222", "hostname other")


@pytest.mark.parametrize(("mode", "owner"), [(0o644, 2), (0o664, 0), (0o646, 0)])
def test_file_that_ssh_refuses_on_the_host_stays_refused(lab, mode, owner):
    write(DROP_IN.with_name("good.conf"), "User first\n")
    write(DROP_IN, "Port 2222\n", mode, owner)
    for way in "native", "b4ns-run":
        process = lab.way(way).run(["ssh", "-TG", "server"], check=False)
        assert f"Bad owner or permissions on {DROP_IN}" in process.stderr


def test_loop_of_includes_and_a_fifo_do_not_hold_up_the_command(lab):
    for name in "abcd":
        write(DROP_IN.with_name(f"{name}.conf"), "Include ssh_config.d/*\n")
    os.mkfifo(DROP_IN)
    assert lab.way("b4ns-run").run(["echo", "ran"]).stdout == "ran\n"


def test_mount_namespace_is_made_only_for_a_file_of_root(lab):
    def namespace(way):
        return lab.way(way).run(["readlink", "/proc/self/ns/mnt"]).stdout

    write(DROP_IN, "Port 2222\n", owner=harness.UID)
    assert namespace("b4ns-run") == namespace("native")
    os.chown(DROP_IN, 0, 0)
    assert namespace("b4ns-run") != namespace("native")


def test_copy_is_read_only_and_mounts_pass_only_from_the_host(lab):
    subprocess.run(["mount", "--no-mtab", "--make-shared", ETC], check=True)
    write(DROP_IN, "Port 2222\n")
    (ETC / "later").mkdir()
    mounts = Path("/proc/self/mountinfo").read_text()
    script = f"chmod u+w {DROP_IN}; echo started; read _; cat {ETC}/later/file /proc/self/comm"
    process = lab.way("b4ns-run").spawn(["sh", "-c", script]).expect("started")
    assert Path("/proc/self/mountinfo").read_text() == mounts
    assert "Read-only file system" in process.stderr

    with harness.hidden(ETC / "later"):
        write(ETC / "later/file", "mounted later\n")
        process.send("\n")
        assert process.wait(check=True).stdout == "started\nmounted later\ncat\n"


def test_command_runs_with_a_warning_where_mount_namespaces_are_forbidden(lab):
    write(DROP_IN, "Port 2222\n")
    holder = lab.host.spawn(["unshare", "--user", "sh", "-c", "echo unshared; exec cat"])
    holder.expect("unshared")
    for name, own in ("uid_map", harness.UID), ("gid_map", harness.GID):
        Path(f"/proc/{holder.pid}/{name}").write_text(f"0 0 1\n{own} {own} 1")
    script = f"""echo 0 > /proc/sys/user/max_mnt_namespaces
        exec unshare --net setpriv --reuid={harness.UID} --regid={harness.GID} --clear-groups \
            b4ns-run echo ran"""
    process = lab.host.run(["nsenter", "-U", "-t", holder.pid, "sh", "-ec", script], root=True)
    assert process.stdout == "ran\n"
    only_message(process, str(DROP_IN), "user.max_mnt_namespaces")


def test_drop_in_that_root_adds_later_is_refused_as_the_manual_says(lab):
    script = "echo started; read _; ssh -TG server || ssh -F none -TG server"
    process = lab.way("b4ns-run").spawn(["sh", "-c", script]).expect("started")
    write(DROP_IN, "Port 2222\n")
    process.send("\n")
    assert "Bad owner or permissions" in process.wait(check=True).stderr
