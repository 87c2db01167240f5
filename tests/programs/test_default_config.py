# SPDX-License-Identifier: MIT
"""supervisor.conf, and the --defaults of a container."""

import pytest
from configured import ALLOW, DENY, RELOADED, hang_up, reload, start
from harness.observe import only_message, try_connect


@pytest.fixture
def conf(lab):
    return lab.mkdir(lab.mkdir(lab.dir / ".config") / "b4ns") / "supervisor.conf"


@pytest.mark.parametrize(
    ("flags", "result"),
    [
        ([], "EACCES"),
        (["--allow=any"], "EACCES"),
        (["--default-config=false"], "connected"),
        (["--config=.config/b4ns/supervisor.conf"], "EACCES"),
        (["--allow=any", "--config=.config/b4ns/supervisor.conf"], "connected"),
    ],
)
def test_file_precedes_the_flags_unless_they_place_it(lab, conf, flags, result):
    conf.write_text(DENY)
    assert try_connect(start(lab.way("crun", flags))[0]) == result


@pytest.mark.parametrize(("absolute", "result"), [(True, "connected"), (False, "EACCES")])
def test_xdg_config_home_counts_if_absolute(lab, conf, absolute, result):
    conf.write_text(DENY)
    (lab.mkdir(lab.dir / "b4ns") / conf.name).write_text(ALLOW)
    lab.env["XDG_CONFIG_HOME"] = str(lab.dir) if absolute else "."
    assert try_connect(start(lab.way("crun"))[0]) == result


def test_file_may_appear_before_a_reload(lab, conf):
    way = lab.way("crun")
    process, log = start(way)
    assert try_connect(process) == "connected"
    reload(way, log, RELOADED)
    conf.write_text(DENY)
    reload(way, log, RELOADED)
    assert try_connect(process) == "EACCES"


@pytest.mark.parametrize(
    "spoil",
    [
        lambda conf: conf.touch(0o600),
        lambda conf: conf.parent.chmod(0),
        lambda conf: conf.symlink_to("gone"),
        lambda conf: conf.write_text("nonsense\n"),
    ],
    ids=["unreadable", "closed directory", "dangling link", "wrong"],
)
def test_bad_file_is_an_error_but_not_for_help(lab, conf, spoil):
    spoil(conf)
    process = lab.host.run(["b4ns-supervisor"], check=False)
    assert process.returncode == 2
    only_message(process, str(conf))
    lab.host.run(["b4ns-supervisor", "--help"])


def test_profile_has_the_traps_that_the_file_needs(lab, conf):
    def profile(*flags):
        return lab.host.run(["b4ns-supervisor", "--print-profile", *flags]).stdout

    without, expected = profile(), profile("--udp")
    conf.write_text("udp\n")
    assert profile() == expected != without


def test_defaults_are_read_and_reloaded(lab):
    rules = lab.write("rules", DENY)
    process, log = start(lab.way("crun"), metadata=f"-v --defaults {rules} --allow any")
    assert try_connect(process) == "EACCES"
    rules.write_text(ALLOW)
    hang_up(log.pid, log, RELOADED, RELOADED)
    assert try_connect(process) == "connected"


@pytest.mark.parametrize(
    ("metadata", "message"),
    [("--allow any --defaults /rules", "must come before"), ("--defaults rules", "absolute")],
)
def test_misplaced_defaults_are_refused(lab, metadata, message):
    way = lab.way("crun")
    way.spawn(["cat"], metadata=metadata)
    way.supervisor.process.expect(message)


def test_defaults_are_no_flag_of_a_command_line(lab):
    process = lab.host.run(["b4ns-run", "--defaults=/dev/null", "true"], check=False)
    only_message(process, "unknown flag")
