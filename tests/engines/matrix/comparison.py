# SPDX-License-Identifier: MIT
"""Makes the same attempts from a plain container and from one under b4ns, and compares.

An attempt is named "DESTINATION FAMILY PROTOCOL", such as "off-link 6 udp". Cases select attempts
with shell patterns, separated by commas. For rules, a pattern may also go by where the plain
runtime's attempt arrived, as in "* at host".
"""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from observers import DNS_PORT, PORT, Observation, new_token

# Most attempts that fail do so in silence, so the first round is short. One that a busy machine
# has delayed shows as a difference, and only those are made again.
ROUNDS = 0.3, 1, 3, 6
_SILENCE = "ETIMEDOUT", "EHOSTUNREACH"


def matches(name, patterns):
    return any(fnmatchcase(name, pattern.strip()) for pattern in patterns.split(","))


@dataclass
class Attempt:
    request: dict
    observation: Observation | None = None
    error: str | None = "ETIMEDOUT"
    switched: bool = False
    token: str = field(default_factory=new_token)

    @property
    def outcome(self):
        return self.observation, self.error is None

    def __str__(self):
        seen = (
            "seen by {} at {} from {}".format(*self.observation) if self.observation else "not seen"
        )
        return f"{seen}, {self.error or 'answered'}{', switched' if self.switched else ''}"


class Survey(dict):
    """One container's attempts, by name."""

    def __init__(self, probe, only="*", **options):
        self.probe, self._own = probe, probe.addresses()
        for destination, addresses in probe.destinations().items():
            port = DNS_PORT if destination == "dns" else PORT
            for address in addresses:
                for protocol in ["tcp", "udp"] if port == DNS_PORT else ["tcp", "udp", "ping"]:
                    name = f"{destination} {6 if ':' in address else 4} {protocol}"
                    request = {"address": address, "port": port, "protocol": protocol} | options
                    if matches(name, only):
                        self[name] = Attempt(request)

    def named(self, patterns):
        """The names that match. A pattern that matches nothing is a mistake."""
        for pattern in filter(None, patterns.split(",")):
            assert any(matches(name, pattern) for name in self), f"no attempt is {pattern!r}"
        return [name for name in self if matches(name, patterns)]

    def reached(self):
        return {name for name, attempt in self.items() if attempt.observation}

    def switched(self):
        return {name for name, attempt in self.items() if attempt.switched}

    def begin(self, seconds, names):
        self._pending = [self[name] for name in names]
        self.probe.ask("survey", seconds, [a.request | {"token": a.token} for a in self._pending])

    def end(self):
        world = self.probe.world
        for attempt, result in zip(self._pending, self.probe.answer(), strict=True):
            attempt.error = result.get("error")
            attempt.switched |= result.get("namespace") == world.host_namespace
        for attempt in self.values():
            seen = world.observers.observations.get(attempt.token)
            # Two containers on one bridge cannot have the same address.
            if seen and seen.observer.startswith("on-") and seen.source in self._own:
                seen = seen._replace(source="the container")
            attempt.observation = seen


def _settle(surveys, faults):
    """Make attempts until faults(), a dict by name, is empty or patience runs out."""
    names = None
    for seconds in ROUNDS:
        for survey in surveys:
            # An error from b4ns is its verdict, and a second try must not hide a wrong one.
            again = [
                name
                for name in names or survey
                if survey[name].error in _SILENCE
                or (survey[name].error and survey.probe.side.plain)
            ]
            survey.begin(seconds, again)
        observers = surveys[0].probe.world.observers
        observers.serve_until(lambda: all(survey.probe.has_answered() for survey in surveys))
        for survey in surveys:
            survey.end()
        if not (names := faults()):
            return
    lines = []
    for name, fault in names.items():
        lines.append(f"{name} ({surveys[-1][name].request['address']}): {fault}")
        lines += [f"    {s.probe.side.engine.runtime}: {s[name]}" for s in surveys]
    raise AssertionError("\n".join(["", *lines]))


def _refusal(attempt):
    """What is wrong with the way in which an attempt was denied."""
    if attempt.observation:
        return "the rules deny it"
    address, protocol = attempt.request["address"], attempt.request["protocol"]
    if address.startswith("127."):  # Docker's resolver, whose own query is what is refused
        return None
    if protocol == "ping" and ":" in address:  # ICMPv6 ping sockets drop the error of a send
        return None
    expected = "EACCES" if protocol == "tcp" else "EPERM"
    return None if attempt.error == expected else f"it should fail with {expected}"


def compare(probes, reaches="", misses="", denied="", spared="", **options):
    """Assert that b4ns's container reaches what the plain one does, and return its Survey.

    reaches, misses     what the plain one must and must not reach: the case's own control
    denied, spared      what b4ns must refuse instead, and the exceptions to that
    options             for Survey
    """
    plain, ours = surveys = [Survey(probe, **options) for probe in probes]
    assert list(plain) == list(ours)
    must, must_not = plain.named(reaches), plain.named(misses)
    refusals = set()

    def fault(name):
        theirs = plain[name]
        if name in must and theirs.error:
            return "the case expects the plain runtime to get an answer"
        if name in must_not and theirs.observation:
            return "the case expects the plain runtime not to reach it"
        seen = theirs.observation or ours[name].observation
        labels = [name, f"{name} at {seen.observer}"] if seen else [name]
        forbidden = any(matches(label, denied) for label in labels)
        if forbidden and not any(matches(label, spared) for label in labels) and seen:
            refusals.add(name)
            return _refusal(ours[name])
        if denied and not seen:  # it ends in the engine, which may answer or be denied
            return None
        return "they differ" if theirs.outcome != ours[name].outcome else None

    _settle(surveys, lambda: {name: text for name in plain if (text := fault(name))})
    assert refusals or not denied, "the plain runtime reaches nothing that the rules deny"
    return ours


def expect(probe, reaches, only):
    """Assert that of some attempts, exactly these arrive. For what has no plain counterpart."""
    survey = Survey(probe, only)
    wanted = survey.named(reaches)

    def faults():
        missing = {name: "it should be answered" for name in wanted if survey[name].error}
        return missing | dict.fromkeys(survey.reached() - set(wanted), "it should not arrive")

    _settle([survey], faults)
    return survey
