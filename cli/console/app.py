"""The Textual screen. It passes keys on and draws; no widget takes the focus."""

import gc
import time
from collections.abc import Callable
from pathlib import Path

from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.containers import Horizontal
from textual.message import Message
from textual.widgets import Static

from biotrial.api.sessions import OperatorSession
from biotrial.cli.console import views
from biotrial.cli.console.keys import KeyHandler

TICK_SECONDS = 0.1
SAVING_SECONDS = 2.0
SLOW_SECONDS = 1.0  # a write that waits longer is shown as waiting
OTHER_ROWS = 11  # all but the inside of the panels
MOODS = {  # text and background
    "asking": ("#ffffff", "#3a3a3a"),
    "ready": ("#ffffff", "#005fd7"),
    "running": ("#000000", "#00d75f"),
    "again": ("#000000", "#ffaf00"),
    "alarm": ("#ffffff", "#af0000"),
}


class Saved(Message):
    """The outbox has stored a write, or failed to."""


class DeviceNews(Message):
    """A driver has a prompt, a result or a fault."""


class ConsoleApp(App[None], inherit_bindings=False):
    CSS_PATH = Path(__file__).with_name("console.tcss")
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False

    def __init__(self, session: OperatorSession, *, blind: bool = False) -> None:
        super().__init__()
        self.session = session
        self.keys = KeyHandler(session, blind=blind)
        names: tuple[str, ...] = ("trial", "saving", "conditions", "main", "side")
        names += ("banner", "message", "totals", "hints")
        self.parts = {name: Static(id=name) for name in names}
        self._shown: dict[str, object] = {}
        self._last_clear = time.monotonic()  # when nothing was waiting to be written
        self._alarms: tuple[object, ...] = ()
        self._leaving = False

    def compose(self) -> ComposeResult:
        parts = self.parts
        yield Horizontal(parts["trial"], parts["saving"], id="top")
        yield parts["conditions"]
        yield Horizontal(parts["main"], parts["side"], id="panels")
        yield from (parts[name] for name in ("banner", "message", "totals", "hints"))

    def on_mount(self) -> None:
        self.session.outbox.on_change = lambda: self.post_message(Saved())
        self.keys.driven.on_event = lambda: self.post_message(DeviceNews())
        self.set_interval(TICK_SECONDS, self.tick)
        self.draw()
        gc.freeze()  # a full collection would otherwise walk every library, in mid-attempt

    def on_unmount(self) -> None:
        gc.unfreeze()
        self.keys.driven.on_event = lambda: None
        self.keys.driven.close()
        self.session.outbox.on_change = lambda: None

    async def on_event(self, event: events.Event) -> None:
        # Taken before Textual routes them, which would cost time and give Tab to the focus chain.
        if isinstance(event, events.Key):
            if event.key in ("ctrl+q", "ctrl+c"):
                self.leave()
            else:
                self._leaving = False
                self.press(event.key, event.character if event.is_printable else None)
            self.draw()
        elif isinstance(event, events.Paste):
            self.keys.paste(event.text)
            self.draw()
        else:
            await super().on_event(event)

    def press(self, key: str, character: str | None) -> None:
        self.saving(lambda: self.keys.press(key, character))

    def saving(self, act: Callable[[], object]) -> None:
        outbox = self.session.outbox
        was_stuck = bool(outbox.waiting)
        act()
        if not was_stuck:  # so that a result is on disk before it is shown, unless the disk fails
            outbox.drained(SAVING_SECONDS, unless_in_trouble=True)

    def leave(self) -> None:
        if self.session.transaction and not self._leaving:
            self._leaving = True
            self.keys.alarm(
                "A transaction is open. Quit again to leave it open, or press Esc to end it."
            )
        else:
            self.exit()

    def on_resize(self) -> None:
        self.call_later(self.draw)

    def on_saved(self) -> None:
        self.draw_status()

    def on_device_news(self) -> None:
        self.tick()

    def tick(self) -> None:
        keys = self.keys
        turn, prompt, was_active = self.session.turn, keys.prompt, keys.driven.is_active
        self.saving(keys.tick)
        is_same = self.session.turn is turn and keys.prompt is prompt
        self.draw_status() if is_same and keys.driven.is_active == was_active else self.draw()

    def draw(self) -> None:
        keys, width = self.keys, self.size.width
        conditions = views.conditions(self.session, width)
        if self._changed("rows of conditions", len(conditions)):
            self.parts["conditions"].styles.height = len(conditions)
        self.show("conditions", views.lines(*conditions))
        height = self.size.height - OTHER_ROWS - len(conditions)
        panels = {"main": views.main(keys, height, width), "side": views.side(keys, height)}
        for name, panel in panels.items():
            if self._changed(f"{name} title", panel and panel[0]):
                self.parts[name].display = panel is not None
                self.parts[name].border_title = panel and panel[0]
            if panel:
                self.show(name, panel[1])
        self.parts["side"].set_class(keys.prompt is not None, "asking")
        self.show("trial", views.title(self.session))
        self.show("totals", views.totals(keys))
        self.show("hints", views.hints(keys))
        self.draw_status()

    def draw_status(self) -> None:
        """The parts that change with no key pressed."""
        keys, outbox = self.keys, self.session.outbox
        if not outbox.waiting:
            self._last_clear = time.monotonic()
        slow = time.monotonic() - self._last_clear > SLOW_SECONDS
        mood, text = views.banner(keys)
        if self._changed("mood", mood):
            styles = self.parts["banner"].styles  # a change of class would take longer
            styles.color, styles.background = MOODS[mood]
        self.show("banner", text)
        self.show("saving", views.saving(self.session, slow=slow))
        self.show("message", views.message(keys, slow=slow))
        alarms = (mood == "alarm", bool(outbox.trouble), slow, len(outbox.refused))
        if keys.bell or any(a and a != b for a, b in zip(alarms, self._alarms, strict=False)):
            self.bell()
        keys.bell, self._alarms = False, alarms

    def show(self, name: str, text: Text) -> None:
        if self._changed(name, text):
            self.parts[name].update(text, layout=False)

    def _changed(self, name: str, value: object) -> bool:
        """Painting takes most of a key's time, so nothing is painted twice."""
        earlier, self._shown[name] = self._shown.get(name, self), value
        return earlier != value
