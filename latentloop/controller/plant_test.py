"""The plant test: moves that grow only while the outputs have room and do as was foreseen."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from latentloop.controller.actuators import Actuators
from latentloop.controller.batches.effects import LimitRoom
from latentloop.controller.batches.safe_size import SafeSize
from latentloop.controller.settings import ExperimentSettings
from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.dynamics.moves import free_directions
from latentloop.models.dynamics.record import MIN_ROWS, ROWS_PER_INPUT
from latentloop.models.dynamics.response import StepResponse
from latentloop.models.experiment.design import next_stage, stage_length
from latentloop.models.experiment.shaping import within_room
from latentloop.models.experiment.signals import prbs
from latentloop.models.means import column_means
from latentloop.models.plain import Array

Stage = Literal["listen", "move", "identify", "recover", "done"]

# In samples: the shortest stage, and the time to learn an output's normal variation for a band.
SHORTEST, BAND_SAMPLES = 20, 60
# In standard deviations of that variation: the band, and the most that may be mere noise.
BAND, NOISE = 10.0, 4.0
# In shares of an input's range: the first move.
FIRST_MOVE = 0.002
# The most by which a stage is larger than the last, and its length beside all before it.
GROWTH, LENGTHENING = 2.0, 0.5
# In shares of the room to a limit: the most that is planned, and where the test backs off.
PLANNED, NEAR = 0.5, 0.75
# The same for what was not planned: where moves stop growing, and where the test backs off.
UNPLANNED, RUNAWAY = 0.2, 0.45
# A plant that starts too near a limit for its test is eased away, by up to this share of its band.
CRAMPED = 0.2
# In standard deviations again: a larger effect teaches little more, and bends with the plant.
AMPLE = 25.0
# The share of each move that is plain, quick PRBS.
QUICK = 1 / 3
# A test within a spec is small, so its first fit waits for this many samples.
FIRST_FIT = 250


def _none() -> Array:
    return np.zeros(0)


@dataclass
class PlantTest:
    """Row k of `moves` is added to the inputs, and row k of `effects` should follow from it.

    The outputs are held about `centre`, within `low` and `high`. A probe tests a plant that is in
    production, about the setpoints that it has.
    """

    seed: int
    stage: Stage = "done"
    probing: bool = False
    samples: int = 0
    stages: int = 0
    position: int = 0
    moves: Array = field(default_factory=_none)
    effects: Array = field(default_factory=_none)
    heard: list[list[float]] = field(default_factory=list)
    rest: Array = field(default_factory=_none)  # the inputs about which it moves
    centre: Array = field(default_factory=_none)
    easing: Array = field(default_factory=_none)  # how far the centre moves in each sample
    low: Array = field(default_factory=_none)
    high: Array = field(default_factory=_none)
    spread: Array = field(default_factory=_none)  # the outputs' normal standard deviations
    offset: Array = field(default_factory=_none)  # how far off centre this stage began
    load: Array = field(default_factory=_none)  # the disturbance as it began
    size: float = 1.0  # the largest move, as a share of the excitation
    share: float = 0.0  # of the room, that this stage plans to use
    reached: float = 0.0  # the most of the room that it has used
    unplanned: float = 0.0
    answered: bool = False  # whether any output has moved beyond its noise
    full: bool = False  # whether the last stage was as large as the test gets
    passed: bool = False  # whether such a stage gave a model that was good enough
    trouble: int | None = None  # the output for which it has backed off
    safe: SafeSize | None = None  # for a unit with a spec
    fitted_at: int = 0
    cut_short: bool = False

    @property
    def running(self) -> bool:
        return self.stage != "done"

    @property
    def watching(self) -> bool:
        """For trouble. On a real plant a fit takes many samples, so that goes on meanwhile."""
        active = self.stage in ("move", "identify") and self.trouble is None
        return active and bool(self.bounded.any())

    @property
    def largest(self) -> float:
        """The largest move now, as a share of the excitation."""
        return min(self.size, self.safe.size, self.safe.most) if self.safe else self.size

    def plain(self, model: DynamicModel | None) -> bool:
        """Whether it is PRBS with no feedback, whose risk to a spec is the same throughout."""
        return self.safe is not None and not (model and model.integrating.any())

    @property
    def bounded(self) -> Array:
        return np.isfinite(self.low) | np.isfinite(self.high)

    @property
    def room(self) -> Array:
        """To the nearer limit. An output at its limit still has the room that its noise takes."""
        room = np.minimum(self.high - self.centre, self.centre - self.low)
        return np.nan_to_num(
            np.maximum(room, 2 * NOISE * self.spread + 1e-12), nan=np.inf, posinf=np.inf
        )

    def prepare(self, actuators: Actuators, low: Array, high: Array, banded: Array) -> None:
        """The `banded` outputs get limits from what is heard, which NaN marks until then."""
        if not len(self.low):
            self.rest, self.low = actuators.nominal, np.where(banded, np.nan, low)
            self.high = np.where(banded, np.nan, high)
            self.centre, self.easing, self.spread, self.offset = np.zeros((4, len(low)))
        # The unit's own limits may have been edited since this state was stored.
        self.low, self.high = np.where(banded, [self.low, self.high], [low, high])

    def probe(
        self,
        settings: ExperimentSettings,
        actuators: Actuators,
        model: DynamicModel,
        limits: tuple[Array, Array],
        centre: Array,
    ) -> None:
        """One stage, just large enough to stand out of the noise."""
        assert model.noise_sd is not None
        self.probing, (self.low, self.high), self.centre = True, limits, centre
        self.spread, self.size, self.share = model.noise_sd, settings.probe_size, PLANNED
        self.samples, self.trouble = 0, None
        room = np.minimum(self.room, BAND * self.spread + 1e-12)
        self._plan(settings, actuators, model, settings.probe_samples, room, centre)

    def shape(
        self,
        rooms: Sequence[LimitRoom],
        model: DynamicModel,
        actuators: Actuators,
        settings: ExperimentSettings,
    ) -> None:
        """Turn plain stages away from the spec's limits, and keep them well within the outputs'.

        A noisy reading shows too late that its limit is near, so the model has to foresee that.
        """
        free, safe = actuators.free_directions, self.safe
        if not (safe and free.size and self.plain(model)) or self.stage == "listen":
            return
        distance = np.minimum(self.high - self.centre, self.centre - self.low)
        room = PLANNED * np.maximum(distance, NOISE * self.spread + 1e-12)
        room = np.where(self.bounded, room, np.inf)
        if rooms:
            shares = model.gain * actuators.excitation / room[:, None]
            safe.reshape(shares.T @ shares + sum(each.exposure for each in rooms), free)
        turned = (free @ free.T if safe.shape is None else safe.shape) * actuators.excitation
        moves = prbs(FIRST_FIT, len(free), settings.hold, self.seed) @ turned
        swing = np.ptp(model.simulate(model.u0 + moves), axis=0) / 2
        unsure = np.sqrt(model.gain_sd**2 @ (turned**2).sum(axis=0))
        safe.most = 1 / max(float((np.hypot(swing, unsure) / room).max()), 1)

    def next_move(self) -> Array | None:
        """This sample's test move, or None between stages."""
        self.samples += 1
        self.position += 1
        if self.stage != "move":
            return None
        self.centre = self.centre + self.easing
        if self.safe is None:
            return self.moves[self.position - 1]
        self.safe.squares += self.largest**2
        self.effects[self.position - 1] *= self.largest / self.size
        return self.moves[self.position - 1] * self.largest / self.size

    def observe(
        self,
        y: Array,
        resting: Array,
        settings: ExperimentSettings,
        actuators: Actuators,
        controlled: bool,
    ) -> None:
        """Take a reading, and end the stage if it is over or an output is in trouble.

        `resting` is the input that would keep the plant where it is.
        """
        if self.stage == "listen":
            self._listen(y, settings, actuators)
        elif self.stage == "move":
            if self.position:
                self._measure(y)
            if self.trouble is not None:
                self.stage, self.position = "recover", 0
            elif self.position >= len(self.moves):
                self._end_stage(y, settings, actuators, controlled)
        elif self.watching and (used := self.used(y)).max() > NEAR:
            self.trouble = int(used.argmax())
        elif self.stage == "recover" and self.position >= max(SHORTEST, self.samples // 8):
            # With no feedback a load stays, and the test goes on once the plant has come to rest.
            moved = np.fmax(np.abs(y - self.centre - self.offset) - NOISE * self.spread, 0)
            still = (moved < UNPLANNED / 2 * self.room).all()
            if self.used(y).max() < (NEAR if still else PLANNED):
                self.trouble, self.rest = None, resting
            self.offset = y - self.centre
            self._end_stage(y, settings, actuators, controlled)

    def notice_load(self, disturbance: Array) -> None:
        """Back off for a load that outweighs the test, even if feedback hides it in the outputs."""
        if self.position <= 1 or np.isnan(self.load).all():
            self.load = disturbance
        elif not self.probing:
            change = np.abs(disturbance - self.load) - NOISE * self.spread
            over = change > np.maximum(np.abs(self.effects).max(axis=0), UNPLANNED * self.room)
            if over.any():
                self.trouble = int(over.argmax())
                if self.stage == "move":
                    self.stage, self.position = "recover", 0

    def identified(
        self,
        y: Array,
        settings: ExperimentSettings,
        actuators: Actuators,
        model: DynamicModel | None,
        good_enough: bool,
        may_bend: bool = False,
    ) -> None:
        """Go on from the best `model` so far, or stop."""
        left = settings.samples - self.samples
        if model and model.noise_sd is not None and self.plain(model) and not self.probing:
            # The few samples that were first heard may understate the noise by a third.
            self.spread = np.fmax(self.spread, model.noise_sd)
        # A small test may flatter a model, so the verdict must stand after a further stage.
        confirmed = good_enough and (self.passed or self.plain(model) or not self.bounded.any())
        # Only time tells a level from a slow lag, or a slight bend from noise.
        patient = may_bend or bool(model and model.integrating.any())
        confirmed &= not (patient and left > settings.samples / 2)
        self.passed = good_enough and self.full
        if (
            self.probing
            or self.cut_short
            or left < SHORTEST
            or (confirmed and self.trouble is None)
        ):
            self.stage, self.trouble = "done", None
        elif self.trouble is not None:
            self.stage, self.position = "recover", 0
        else:
            self._next_stage(y, settings, actuators, model)

    def _listen(self, y: Array, settings: ExperimentSettings, actuators: Actuators) -> None:
        self.heard.append(y.tolist())
        banded = np.isnan(self.low)
        needed = BAND_SAMPLES if banded.any() else SHORTEST if self.bounded.any() else 1
        if len(self.heard) < needed:
            return
        rows, self.heard = np.array(self.heard[-needed:]), self.heard[-needed:]
        if (np.isnan(rows).mean(axis=0) > 0.5)[banded | self.bounded].any():
            return  # a limit on an output that gives no readings cannot be kept
        self.heard, self.centre = [], column_means(rows)
        self.spread = np.nan_to_num(np.sqrt(column_means((rows - self.centre) ** 2)))
        # A reading that never changed is too coarse to show its variation.
        band = np.where(self.spread > 0, BAND * self.spread, 1e-3 * np.abs(self.centre))
        self.low = np.where(banded, self.centre - band, self.low)
        self.high = np.where(banded, self.centre + band, self.high)
        if self.bounded.any():
            first = FIRST_MOVE * (actuators.high - actuators.low) / actuators.excitation
            self.size = min(float(first.min()), 1)
        self._next_stage(y, settings, actuators, None)

    def used(self, y: Array) -> Array:
        """The share of the room on its side that each output has taken, where that is not noise."""
        away = y - self.centre
        room = np.maximum(
            np.where(away > 0, self.high - self.centre, self.centre - self.low), self.room
        )
        return np.where(np.abs(away) > NOISE * self.spread, np.abs(away) / room, 0)

    def _measure(self, y: Array) -> None:
        if not self.bounded.any():
            return
        used, away = self.used(y), y - self.centre
        off_plan = np.abs(away - self.effects[self.position - 1])
        off_plan = np.fmin(off_plan, np.abs(away - self.effects[self.position - 1] - self.offset))
        unplanned = np.fmax(off_plan - NOISE * self.spread, 0) / self.room * (not self.probing)
        self.reached = max(self.reached, float(np.fmax(np.abs(away) / self.room, 0).max()))
        self.unplanned = max(self.unplanned, float(unplanned.max()))
        self.answered |= bool((np.abs(away) > NOISE * self.spread).any())
        danger = np.maximum(used / NEAR, unplanned / RUNAWAY)
        if danger.max() > 1:
            self.trouble = int(danger.argmax())

    def _end_stage(
        self, y: Array, settings: ExperimentSettings, actuators: Actuators, controlled: bool
    ) -> None:
        """Size the next stage by how this one went, and ask for a model if one could be found."""
        if self.bounded.any() and len(self.moves):
            largest = float(np.abs(self.moves / actuators.excitation).max())
            largest = min(largest, self.size) * self.largest / self.size
            self.full = controlled and (self.share >= PLANNED or self.size >= 1)
            growth = np.clip(np.sqrt(UNPLANNED / (self.unplanned + 1e-9)), 1 / GROWTH, GROWTH)
            growth = 1 / GROWTH if self.stage == "recover" else growth
            self.size = min(growth * largest, 1)
            self.share = min(growth * max(self.share, self.reached), PLANNED)
            self.moves = _none()
        rows = self.samples > MIN_ROWS + ROWS_PER_INPUT * len(actuators.names) + SHORTEST
        last = self.probing or settings.samples - self.samples < SHORTEST
        due = (rows and (self.answered or self.size >= 1)) or not self.bounded.any()
        if self.safe and not controlled and self.trouble is None:
            due = rows and self.samples >= max(FIRST_FIT, (1 + LENGTHENING) * self.fitted_at)
            # Before the last stage a further model could save little.
            left = settings.samples - self.samples
            due &= not self.fitted_at or self._plain_length(left) < left
        if last or due:
            self.stage, self.fitted_at = "identify", self.samples
        else:
            self.identified(y, settings, actuators, None, False)

    def _plain_length(self, left: int) -> int:
        length = max(self.samples // 4, SHORTEST)
        return length if left > length + SHORTEST else left

    def _next_stage(
        self,
        y: Array,
        settings: ExperimentSettings,
        actuators: Actuators,
        model: DynamicModel | None,
    ) -> None:
        left = max(settings.samples - self.samples, 1)
        if self.plain(model):
            length, model = self._plain_length(left), None
        elif self.bounded.any() or self.safe:
            length = max(int(LENGTHENING * self.samples), SHORTEST)
            length = min(length, settings.stage_samples) if left > 1.5 * length else left
        else:
            usual = settings.samples, settings.stage_samples, actuators.equalities
            length = stage_length(model, self.samples, *usual) or min(settings.stage_samples, left)
        self._plan(settings, actuators, model, length, self.room, y)
        if model is not None:
            width = np.fmin(CRAMPED * (self.high - self.low), 2 * NOISE / PLANNED * self.spread)
            wanted = np.clip(self.centre, self.low + width, self.high - width) - self.centre
            self.easing = np.nan_to_num(np.clip(wanted, -self.room, self.room)) / length

    def _plan(
        self,
        settings: ExperimentSettings,
        actuators: Actuators,
        model: DynamicModel | None,
        length: int,
        room: Array,
        y: Array,
    ) -> None:
        self.stages += 1
        seed, equalities = 1000 * self.seed + self.stages, actuators.equalities
        span = np.minimum(actuators.high - actuators.nominal, actuators.nominal - actuators.low)
        amplitude = np.where(span > 0, np.minimum(actuators.excitation, span), actuators.excitation)
        amplitude = self.size * amplitude
        # Even a short stage needs enough levels to tell the inputs apart.
        hold = int(np.clip(length // (2 * len(amplitude) + 4), 1, settings.hold))
        self.effects = np.zeros((length, len(room)))
        if model is None and self.bounded.any():
            # Each move is taken back, so that a level or a slow plant does not wander off.
            # The levels lengthen with the stages, so that a slow answer shows before they grow.
            slow = hold if self.safe else max(length // (2 * len(amplitude) + 4), 1)
            half = next_stage(None, 0, amplitude, -(-length // 2), seed, equalities, slow)
            self.moves = np.vstack([half, -half])[:length]
        else:
            self.moves = next_stage(model, 0, amplitude, length, seed, equalities, hold)
        if model is None and self.safe and self.safe.shape is not None:
            self.moves = self.moves / actuators.excitation @ self.safe.shape * actuators.excitation
        if model is not None and self.bounded.any():
            # The design goes for the settled gains, and control needs the first answer too.
            quick = next_stage(
                None, 0, amplitude, length, seed + 500, equalities, max(hold // 3, 1)
            )
            self.moves = (1 - QUICK) * self.moves + QUICK * quick
        if model is not None:
            free = free_directions(equalities, amplitude)
            ample = np.where(self.bounded & (self.spread > 0), AMPLE * self.spread, np.inf)
            room = np.minimum(max(self.share, 0.05) * room, ample)
            moves, self.effects = within_room(
                self.moves / amplitude, StepResponse(model, amplitude), room, free
            )
            self.moves = moves * amplitude
        self.stage, self.position, self.reached, self.unplanned = "move", 0, 0.0, 0.0
        self.offset, self.easing = y - self.centre, np.zeros(len(y))
        self.load = np.full(len(y), np.nan)
