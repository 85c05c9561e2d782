"""A fingerprint reader on Linux, through fprintd on the system bus.

Each subject is a user of fprintd with no account, so no print of theirs can log anyone in.
"""

import re
import sys
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from jeepney import DBusAddress, DBusErrorResponse, MatchRule, message_bus, new_method_call
from jeepney.io.blocking import open_dbus_connection
from jeepney.wrappers import unwrap_msg

from biotrial.collector.drivers.interface import DeviceEvents, DeviceFault, DeviceResult
from biotrial.collector.drivers.references import PREFIX
from biotrial.schema.errors import quote

SERVICE = "net.reactivated.Fprint"
CALL_SECONDS = 30.0  # in which PolicyKit may ask for a password
POLL_SECONDS = 0.05
UNNAMED_FINGER = "right-index-finger"  # only a label to fprintd
REFUSED_SCANS = "refused_scans"  # the factor

# The words after "verify-" or "enroll-".
REFUSALS = {
    "retry-scan": "poor scan",
    "swipe-too-short": "swipe too short",
    "finger-not-centered": "finger not centred",
    "remove-and-retry": "finger not lifted",
    "too-fast": "too fast",
}
FAULTS = {
    "disconnected": "the reader was unplugged, or is too hot",
    "unknown-error": "the reader reported an error, or was unplugged",
    "data-full": "the reader has no room for another print",
    "duplicate": "the reader takes this finger for one that is enrolled already, as someone's "
    "login, another subject's or another trial's",
    # It is sent when the print cannot be saved, or on cancelling; never for poor scans.
    "failed": "fprintd could not store the print",
}
ERRORS = {
    "PermissionDenied": "PolicyKit does not let you use the reader for a trial",
    "AlreadyInUse": "another program is using the reader",
    "NoEnrolledPrints": "this machine's reader holds no print of that finger for that identity",
    "ServiceUnknown": "fprintd is not running, or not installed",
    "NoReply": "fprintd stopped",
    "UnknownMethod": "the reader was unplugged",
}
# Those that libfprint 1.94.5 gives no storage. fprintd does not say whether a reader has any, and
# deletes from a chip, unasked, the prints that it does not know, such as those of Windows Hello.
WITHOUT_STORAGE = re.compile(
    r"AuthenTec AES(1610|1660|2501|2550/AES2810|2660|3500|4000)"
    r"|Validity VFS(101|301|0050|5011|7552)"
    r"|UPEK (TouchStrip|TouchStrip Sensor-Only|TouchChip/Eikon Touch 300)"
    r"|Upek TouchChip Fingerprint Coprocessor|ElanTech (Embedded )?Fingerprint Sensor"
    r"|EgisTec ES603|Egis Technology Inc\. \(aka\. LighTuning\) 0570|NextBiometrics NB-1010-U"
    r"|Digital Persona U\.are\.U 4000/4000B/4500|Veridicom 5thSense"
    r"|Virtual (image )?device for debugging"
)


def finger_name(instance: str | None) -> str:
    if instance is None:
        return UNNAMED_FINGER
    words = set(re.findall(r"[^\W_]+", instance.lower())) - {"finger"}
    for hand in ("left", "right"):
        for finger in ("thumb", "index", "middle", "ring", "little"):
            if words == {hand, finger}:
                return f"{hand}-{finger}" + "-finger" * (finger != "thumb")
    raise DeviceFault(
        f"fprintd has no finger {quote(instance)}. Name each instance left or right, and thumb, "
        "index, middle, ring or little"
    )


class Fprintd:
    """`reader` chooses among several by name. The rest are in docs/tasks/fprintd.md."""

    def __init__(
        self,
        *,
        reader: str | None = None,
        may_erase_chip: bool = False,
        max_refused_scans: int = 10,
    ) -> None:
        if sys.platform != "linux":
            raise DeviceFault("fprintd runs only on Linux")
        if not isinstance(may_erase_chip, bool):
            raise DeviceFault("may_erase_chip must be true or false")
        if type(max_refused_scans) is not int or max_refused_scans < 1:
            raise DeviceFault("max_refused_scans must be a whole number, from 1")
        self._name, self._may_erase_chip = reader, may_erase_chip
        self._max_refused_scans = max_refused_scans

    def enrol(self, reference: str, instance: str | None) -> DeviceEvents:
        finger, passed, refused, advice = finger_name(instance), 0, Counter[str](), ""
        with self._reader() as reader, reader.claimed(reference):
            stages = reader.property("num-enroll-stages")
            total = f" of {stages}" if stages > 0 else ""
            reader.start("Enroll", finger)
            while True:
                yield f"Scan {passed + 1}{total}{advice}"
                word = reader.status("stage-passed", "completed")
                if word == "stage-passed":
                    passed, advice = passed + 1, ""
                elif word in REFUSALS:
                    refused[REFUSALS[word]] += 1
                    advice = f" again: {REFUSALS[word]}"
                if word == "completed" or refused.total() >= self._max_refused_scans:
                    failure = None if word == "completed" else refused.most_common(1)[0][0]
                    yield DeviceResult(failure=failure, factors={REFUSED_SCANS: refused.total()})
                    return

    def verify(self, reference: str, instance: str | None) -> DeviceEvents:
        finger, prompt = finger_name(instance), "Present the finger"
        with self._reader() as reader, reader.claimed(reference):
            reader.start("Verify", finger)
            while True:
                yield prompt
                if not (word := reader.status("match", "no-match")):
                    continue
                prompt = "Lift the finger, and present it again"
                if word in REFUSALS:  # after which fprintd goes on by itself
                    yield DeviceResult(failure=REFUSALS[word])
                    continue
                result = DeviceResult(matched=word == "match")
                try:
                    reader.stop()
                    # A print that the chip has lost gives a non-match, and fprintd then drops it.
                    is_lost = not result.matched and finger not in reader.fingers(reference)
                except DeviceFault:
                    yield result
                    raise
                if is_lost:
                    raise DeviceFault("the reader has lost this print, so it compared nothing")
                yield result
                reader.start("Verify", finger)

    def holds(self, reference: str, instance: str | None) -> bool:
        with self._reader() as reader:
            return finger_name(instance) in reader.fingers(reference)

    def remove(self, reference: str, instance: str | None) -> int:
        removed = 0
        with closing(_Daemon()) as daemon:
            for reader in daemon.readers():
                held = reader.fingers(reference)
                if doomed := [f for f in held if instance is None or f == finger_name(instance)]:
                    with reader.claimed(reference):
                        for finger in doomed:
                            reader.call("DeleteEnrolledFinger", finger)
                    removed += len(doomed)
        return removed

    @contextmanager
    def _reader(self) -> Iterator["_Reader"]:
        """On a connection of its own, so that a restarted daemon or a new reader is found."""
        with closing(_Daemon()) as daemon:
            named = [(reader.property("name"), reader) for reader in daemon.readers()]
            chosen = [each for each in named if self._name in (None, each[0])]
            if len(chosen) != 1:
                raise DeviceFault(
                    f"fprintd has {', '.join(repr(name) for name, _ in named)}. Attach one reader, "
                    "or name one as `reader` in the plan's driver_options"
                )
            name, reader = chosen[0]
            if not (self._may_erase_chip or WITHOUT_STORAGE.fullmatch(name)):
                raise DeviceFault(
                    f"{quote(name)} may keep prints on its chip, where fprintd can delete those "
                    "of another system's login. If it holds none that matter, put "
                    "may_erase_chip = true in the plan's driver_options"
                )
            yield reader


class _Daemon:
    """One run of fprintd. Closing the connection makes it release whatever was claimed."""

    def __init__(self) -> None:
        try:
            self._bus = open_dbus_connection("SYSTEM")
        except OSError as error:
            raise DeviceFault(f"fprintd cannot be reached: no system bus ({error})") from None
        self._name = SERVICE
        self.signals: deque[Any] = deque()

    def close(self) -> None:
        self._bus.close()

    def readers(self) -> list["_Reader"]:
        (paths,) = self.call("/net/reactivated/Fprint/Manager", f"{SERVICE}.Manager", "GetDevices")
        if not paths:
            raise DeviceFault("fprintd finds no reader")
        (self._name,) = self._send(message_bus.GetNameOwner(SERVICE))
        ending = MatchRule(type="signal", sender=message_bus.bus_name, member="NameOwnerChanged")
        ending.add_arg_condition(0, self._name)
        self._listen(ending)
        return [_Reader(self, path) for path in paths]

    def listen(self, path: str, member: str) -> None:
        self._listen(MatchRule(type="signal", sender=self._name, path=path, member=member))

    def _listen(self, rule: MatchRule) -> None:
        self._bus.filter(rule, queue=self.signals)
        self._send(message_bus.AddMatch(rule))

    def call(self, path: str, interface: str, method: str, *texts: str) -> tuple[Any, ...]:
        address = DBusAddress(path, self._name, interface)
        return self._send(new_method_call(address, method, "s" * len(texts) or None, texts))

    def _send(self, message: Any) -> tuple[Any, ...]:
        try:
            return tuple(unwrap_msg(self._bus.send_and_get_reply(message, timeout=CALL_SECONDS)))
        except DBusErrorResponse as error:
            kind, said = error.name.rpartition(".")[2], " ".join(map(str, error.data))
            cause = ERRORS.get(kind, f"fprintd answers: {said}")
            cause += f" ({said})" * (kind == "PermissionDenied")
            raise (_NoPrints if kind == "NoEnrolledPrints" else DeviceFault)(cause) from None
        except OSError:  # which a time-out is too
            raise DeviceFault("fprintd does not answer") from None

    def next_status(self) -> str | None:
        try:
            signal = self._bus.recv_until_filtered(self.signals, timeout=POLL_SECONDS)
        except TimeoutError:
            return None
        except OSError:
            raise DeviceFault("the system bus stopped") from None
        if signal.body[0] == self._name:
            raise DeviceFault("fprintd stopped")
        return str(signal.body[0])


class _NoPrints(DeviceFault):
    pass


class _Reader:
    def __init__(self, daemon: _Daemon, path: str) -> None:
        self._daemon, self._path = daemon, path
        self._action: str | None = None  # "Enroll" or "Verify", while it runs
        self._heard: set[str] = set()

    def call(self, method: str, *texts: str) -> tuple[Any, ...]:
        return self._daemon.call(self._path, f"{SERVICE}.Device", method, *texts)

    def property(self, name: str) -> Any:
        properties, device = "org.freedesktop.DBus.Properties", f"{SERVICE}.Device"
        return self._daemon.call(self._path, properties, "Get", device, name)[0][1]

    def fingers(self, reference: str) -> list[str]:
        try:
            return list(self.call("ListEnrolledFingers", _user(reference))[0])
        except _NoPrints:
            return []

    @contextmanager
    def claimed(self, reference: str) -> Iterator[None]:
        """A reader that cannot be stopped was not listening either, so that is a fault too."""
        self.call("Claim", _user(reference))
        try:
            yield
        except DeviceFault:
            with suppress(DeviceFault):
                self._release()
            raise
        except BaseException:
            self._release()
            raise
        self._release()

    def _release(self) -> None:
        self.stop()
        self.call("Release")

    def start(self, action: str, finger: str) -> None:
        if action not in self._heard:
            self._heard.add(action)
            self._daemon.listen(self._path, f"{action}Status")
        self._daemon.signals.clear()  # stopping sends a status of its own, such as a non-match
        self.call(f"{action}Start", finger)
        self._action = action

    def stop(self) -> None:
        action, self._action = self._action, None
        if action:
            self.call(f"{action}Stop")

    def status(self, *expected: str) -> str | None:
        """One of these or of `REFUSALS`, or None after a short wait. Any other is a fault."""
        if (status := self._daemon.next_status()) is None:
            return None
        word = status.partition("-")[2]
        if word not in (*expected, *REFUSALS):
            raise DeviceFault(FAULTS.get(word, f"fprintd reports {quote(status)}"))
        return word


def _user(reference: str) -> str:
    """Any other name could be an account's, and the empty one is the caller's own."""
    if not re.fullmatch(f"{PREFIX}[0-9a-f-]+", reference):
        raise DeviceFault(f"{quote(reference)} is not the name of a trial's reference")
    return reference
