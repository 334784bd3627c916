"""The held-out plants. Tune nothing on them.

The equations and their constants are the sources'. The sample times, limits, noise, setpoints and
loads are ours, unless a docstring says otherwise. Every plant starts at rest.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import root

from benchmarks.commissioning.case import Actuator, Case, Measurement
from benchmarks.commissioning.physics import Element, differential, transfer_matrix
from latentloop.models.plain import Array


def _zero_of(residuals: Callable[[Array], Sequence[Array]], published: Sequence[float]) -> Array:
    """A published steady state is rounded, and an integrator would drift from it."""
    solution = root(residuals, published)
    if not solution.success:
        raise ArithmeticError(f"no steady state near {published}: {solution.message}")
    return solution.x


def heaters() -> Case:
    """Slow, nonlinear, 2 x 2: the two heaters of Hedengren's Temperature Control Lab (TCLab).

    The energy balances with convection and radiation, in s, °C and % of full power. The sensors'
    time constant is ours. The load is a draught, which raises the convective loss.
    """

    def derivatives(x: Array, power: Array, loaded: bool) -> list[Array]:
        heater, sensor = x[:2], x[2:]
        radiated = 0.9 * 5.67e-8 * ((heater + 273.15) ** 4 - 296.15**4)
        loss = 1e-3 * ((12 if loaded else 10) * (heater - 23) + radiated)
        exchange = 2e-4 * (10 * (heater[1] - heater[0]) + radiated[1] - radiated[0])
        heat_capacity = 0.004 * 500
        return [
            (0.01 * power[0] - loss[0] + exchange) / heat_capacity,
            (0.0075 * power[1] - loss[1] - exchange) / heat_capacity,
            *(heater - sensor) / 15,
        ]

    power = np.array([45.0, 45.0])
    rest = _zero_of(lambda x: derivatives(x, power, False), [50, 45, 50, 45])
    return Case(
        "heaters",
        differential(derivatives, lambda x, u: x[2:], rest, sample_time=0.5),
        [Actuator("heater_1", 0, power[0], 100, 5), Actuator("heater_2", 0, power[1], 100, 5)],
        [Measurement("temperature_1", 38, 62, 0.1), Measurement("temperature_2", 34, 56, 0.1)],
        setpoints={0: rest[2:], 60: [55, rest[3]], 460: [55, 41], 860: [48, 46]},
        load_from=1260,
        task_samples=1660,
    )


def vinante_luyben() -> Case:
    """Fast, 2 x 2: Vinante and Luyben's methanol-water column, sampled slowly.

    As tabulated by Luyben, Ind. Eng. Chem. Process Des. Dev. 25 (1986), in minutes and deviations
    from the operating point. The load is a loss of heat to the reboiler.
    """
    rows = [
        [Element(-2.2, [7], 1), Element(1.3, [7], 0.3)],
        [Element(-2.8, [9.5], 1.8), Element(4.3, [9.2], 0.35)],
    ]
    return Case(
        "vinante-luyben",
        transfer_matrix(rows, [0, 0], [0, 0], input_load=[0, -0.3], sample_time=4),
        [Actuator("reflux", -3, 0, 3, 0.6), Actuator("steam", -3, 0, 3, 0.6)],
        [Measurement("upper_tray", -3, 3, 0.04), Measurement("lower_tray", -4, 4, 0.05)],
        setpoints={0: [0, 0], 60: [1.2, 0], 140: [1.2, 1.8], 220: [-0.8, -1], 300: [0, 0.5]},
        load_from=380,
        task_samples=460,
    )


def evaporator() -> Case:
    """Integrating, nonlinear, 3 x 3: the forced-circulation evaporator.

    Newell and Lee, Applied Process Control: A Case Study (1989), at their operating point, in
    minutes, kg/min, kPa, % and m. The load is more feed.
    """

    def derivatives(x: Array, u: Array, loaded: bool) -> list[Array]:
        _, composition, pressure = x
        product, steam_pressure, cooling_water = u
        feed = 10.4 if loaded else 10
        liquid_temperature = 0.5616 * pressure + 0.3126 * composition + 48.43
        heat = 0.16 * (feed + 50) * (0.1538 * steam_pressure + 90 - liquid_temperature)
        vapour = (heat - 0.07 * feed * (liquid_temperature - 40)) / 38.5
        cooling = 6.84 * (0.507 * pressure + 55 - 25) / (1 + 6.84 / (2 * 0.07 * cooling_water))
        return [
            (feed - vapour - product) / 20,
            (5 * feed - product * composition) / 20,
            (vapour - cooling / 38.5) / 4,
        ]

    rest = np.array([1, 25, 50.5])
    product, steam, water = _zero_of(lambda u: derivatives(rest, u, False), [2, 194.7, 208])
    return Case(
        "evaporator",
        differential(derivatives, lambda x, u: x, rest, sample_time=1),
        [
            Actuator("product_flow", 0, product, 4, 0.2),
            Actuator("steam_pressure", 100, steam, 400, 15),
            Actuator("cooling_water", 50, water, 400, 20),
        ],
        [
            Measurement("level", 0.4, 1.6, 0.004),
            Measurement("composition", 19, 31, 0.05),
            Measurement("pressure", 42, 60, 0.08),
        ],
        setpoints={0: rest, 60: [1, 27.5, 50.5], 260: [1, 27.5, 54], 460: [1.2, 24, 52]},
        load_from=680,
        task_samples=900,
    )


def boiler() -> Case:
    """Integrating with shrink and swell, nonlinear, 3 x 3: a 160 MW boiler and turbine.

    Bell and Åström, report TFRT-3192, Lund Institute of Technology (1987), in s, kg/cm², MW and m.
    The valves' ranges and rates are theirs, but the steam valve closes no faster than it opens.
    The load is a poorer fuel.
    """

    def derivatives(x: Array, u: Array, loaded: bool) -> list[Array]:
        (pressure, power, _), (fuel, steam, feedwater) = x, u
        head = pressure ** (9 / 8)
        return [
            (0.81 if loaded else 0.9) * fuel - 0.0018 * steam * head - 0.15 * feedwater,
            (0.073 * steam - 0.016) * head - 0.1 * power,
            (141 * feedwater - (1.1 * steam - 0.19) * pressure) / 85,
        ]

    def outputs(x: Array, u: Array) -> list[Array]:
        (pressure, power, density), (fuel, steam, feedwater) = x, u
        quality = (1 - 0.001538 * density) * (0.8 * pressure - 25.6)
        quality /= density * (1.0394 - 0.0012304 * pressure)
        evaporation = (0.854 * steam - 0.147) * pressure + 45.59 * fuel - 2.514 * feedwater - 2.096
        level = 0.05 * (0.13073 * density + 100 * quality + evaporation / 9 - 67.975)
        return [pressure, power, level]

    rest, seconds = np.array([108, 66.65, 428]), 3
    fuel, steam, feedwater = _zero_of(lambda u: derivatives(rest, u, False), [0.34, 0.69, 0.433])
    return Case(
        "boiler",
        differential(derivatives, outputs, rest, seconds),
        [
            Actuator("fuel", 0, fuel, 1, 0.007 * seconds),
            Actuator("steam", 0, steam, 1, 0.02 * seconds),
            Actuator("feedwater", 0, feedwater, 1, 0.05 * seconds),
        ],
        [
            Measurement("pressure", 93, 123, 0.1),
            Measurement("power", 45, 90, 0.2),
            Measurement("level", -0.3, 0.3, 0.003),
        ],
        setpoints={0: [108, 66.65, 0], 60: [108, 76, 0], 260: [114, 76, 0], 460: [105, 62, 0.08]},
        load_from=680,
        task_samples=900,
    )


def van_de_vusse() -> Case:
    """Inverse response, nonlinear: the isothermal van de Vusse reactor, A → B → C and 2A → D.

    Constants and operating point from Bequette, Process Control: Modeling, Design, and Simulation
    (2003), in minutes and mol/l. The gain falls towards zero at the top of the input's range. The
    load is a weaker feed.
    """

    def derivatives(x: Array, u: Array, loaded: bool) -> list[Array]:
        (a, b), (dilution,) = x, u
        return [
            dilution * ((9.5 if loaded else 10) - a) - 5 / 6 * a - a**2 / 6,
            5 / 6 * a - (5 / 3 + dilution) * b,
        ]

    rest = [3, 105 / 94]
    return Case(
        "van-de-vusse",
        differential(derivatives, lambda x, u: x[1:], rest, sample_time=0.05),
        [Actuator("dilution_rate", 0.1, 4 / 7, 1.2, 0.05)],
        [Measurement("product", 0.85, 1.3, 0.002)],
        setpoints={0: rest[1:], 60: [1.19], 240: [1.0], 420: [1.1]},
        load_from=600,
        task_samples=780,
    )


def water_heater() -> Case:
    """Long dead time: the temperature of a heated tank, measured at the end of a long pipe.

    The model of Ingimundarson and Hägglund, Control Engineering Practice 9 (2001), in seconds and
    deviations from the operating point. The load is a loss of heat.
    """
    rows = [[Element(5.6, [40.2], 93.9)]]
    return Case(
        "water-heater",
        transfer_matrix(rows, [0], [0], input_load=[-0.5], sample_time=1.5),
        [Actuator("heat", -4, 0, 4, 0.4)],
        [Measurement("temperature", -10, 10, 0.08)],
        setpoints={0: [0], 60: [4], 460: [-2]},
        load_from=860,
        task_samples=1260,
    )


def fermenter() -> Case:
    """A start near a limit, nonlinear: a continuous fermenter, inhibited by substrate and product.

    Henson and Seborg, Chemical Engineering Science 47 (1992), at their optimum of productivity, in
    hours and g/l. Too much dilution washes the cells out. The load is slower growth.
    """

    def derivatives(x: Array, u: Array, loaded: bool) -> list[Array]:
        (biomass, substrate, product), (dilution,) = x, u
        saturation = substrate / (1.2 + substrate + substrate**2 / 22)
        growth = (0.44 if loaded else 0.48) * (1 - product / 50) * saturation
        return [
            (growth - dilution) * biomass,
            dilution * (20 - substrate) - growth * biomass / 0.4,
            (2.2 * growth + 0.2) * biomass - dilution * product,
        ]

    dilution = np.array([0.202])
    rest = _zero_of(lambda x: derivatives(x, dilution, False), [6, 5, 19.14])
    return Case(
        "fermenter",
        differential(derivatives, lambda x, u: x[:1], rest, sample_time=0.1),
        [Actuator("dilution_rate", 0.05, dilution[0], 0.35, 0.01)],
        [Measurement("biomass", 5.85, 7.35, 0.008)],
        setpoints={0: rest[:1], 60: [6.5], 260: [6.9], 460: [6.2]},
        load_from=660,
        task_samples=860,
    )


def ogunnaike_ray() -> Case:
    """Dead times and interaction, 3 x 3: an ethanol-water column with a side stream.

    Ogunnaike, Lemaire, Morari and Ray, AIChE Journal 29 (1983), as tabulated by Luyben (1986), in
    minutes and deviations from the operating point. The load is a fall in steam pressure.
    """
    rows = [
        [Element(0.66, [6.7], 2.6), Element(-0.61, [8.64], 3.5), Element(-0.0049, [9.06], 1)],
        [Element(1.11, [3.25], 6.5), Element(-2.36, [5], 3), Element(-0.01, [7.09], 1.2)],
        [
            Element(-34.68, [8.15], 9.2),
            Element(46.2, [10.9], 9.4),
            Element(0.87, [3.89, 18.8], 1, lead=11.61),
        ],
    ]
    return Case(
        "ogunnaike-ray",
        transfer_matrix(rows, [0, 0, 0], [0, 0, 0], input_load=[0, 0, -1.5], sample_time=1),
        [
            Actuator("reflux", -0.1, 0, 0.1, 0.01),
            Actuator("side_draw", -0.05, 0, 0.05, 0.005),
            Actuator("steam_pressure", -8, 0, 8, 0.8),
        ],
        [
            Measurement("overhead_ethanol", -0.04, 0.04, 0.0003),
            Measurement("side_ethanol", -0.08, 0.08, 0.0006),
            Measurement("tray_temperature", -4, 4, 0.03),
        ],
        setpoints={0: [0, 0, 0], 60: [0.012, 0, 0], 260: [0.012, 0.03, 0], 460: [0, 0.01, 1.5]},
        load_from=660,
        task_samples=860,
    )


def wardle_wood() -> Case:
    """Slow, with dead times and strong interaction, 2 x 2: Wardle and Wood's column.

    As tabulated by Luyben (1986), in minutes and deviations from the operating point. The load is a
    loss of heat to the reboiler.
    """
    rows = [
        [Element(0.126, [60], 6), Element(-0.101, [48, 45], 12)],
        [Element(0.094, [38], 8), Element(-0.12, [35], 8)],
    ]
    return Case(
        "wardle-wood",
        transfer_matrix(rows, [0, 0], [0, 0], input_load=[0, -2], sample_time=2),
        [Actuator("reflux", -30, 0, 30, 3), Actuator("steam", -30, 0, 30, 3)],
        [Measurement("top", -1, 1, 0.008), Measurement("bottom", -1, 1, 0.008)],
        setpoints={0: [0, 0], 60: [0.4, 0], 310: [0.4, 0.45], 560: [-0.2, 0.1]},
        load_from=810,
        task_samples=1060,
    )


def drum_level() -> Case:
    """Integrating with inverse response: a boiler drum, whose level shrinks as cold water enters.

    0.547 (1 - 0.418 s) / (s (1.06 s + 1)), after Luyben, Ind. Eng. Chem. Res. 42 (2003), in minutes
    and deviations, with his dead time as a lag. The load is more steam.
    """

    def derivatives(x: Array, u: Array, loaded: bool) -> list[Array]:
        (_, flow, valve), (feedwater,) = x, u
        return [0.547 * flow, (valve - 0.15 * loaded - flow) / 1.06, (feedwater - valve) / 0.1]

    return Case(
        "drum-level",
        differential(derivatives, lambda x, u: [x[0] - 0.418 * 0.547 * x[1]], [0, 0, 0], 0.1),
        [Actuator("feedwater", -2, 0, 2, 0.2)],
        [Measurement("level", -1.5, 1.5, 0.01)],
        setpoints={0: [0], 60: [0.6], 260: [-0.4]},
        load_from=460,
        task_samples=700,
    )


def oscillating_reactor() -> Case:
    """A start near a limit, nonlinear: an exothermic reactor that rings as its product weakens.

    Morningred, Paden, Seborg and Mellichamp, Chemical Engineering Science 47 (1992), in minutes,
    l/min, mol/l and K. A little above the upper limit it is unstable. The load is a cooler feed.
    """

    def derivatives(x: Array, u: Array, loaded: bool) -> list[Array]:
        (concentration, temperature), (coolant,) = x, u
        rate = 7.2e10 * np.exp(-1e4 / temperature) * concentration
        cooling = 0.01 * coolant * (1 - np.exp(-700 / coolant)) * (temperature - 350)
        return [1 - concentration - rate, 350 - loaded - temperature + 200 * rate - cooling]

    coolant = np.array([106.0])
    rest = _zero_of(lambda x: derivatives(x, coolant, False), [0.11, 436])
    return Case(
        "oscillating-reactor",
        differential(derivatives, lambda x, u: x[:1], rest, sample_time=0.05),
        [Actuator("coolant", 85, coolant[0], 115, 1)],
        [Measurement("concentration", 0.06, 0.12, 0.0002)],
        setpoints={0: rest[:1], 60: [0.095], 240: [0.075], 420: [0.1]},
        load_from=600,
        task_samples=780,
    )


CASES = {
    case.name: case
    for case in [
        heaters(),
        vinante_luyben(),
        evaporator(),
        boiler(),
        van_de_vusse(),
        water_heater(),
        fermenter(),
        ogunnaike_ray(),
        wardle_wood(),
        drum_level(),
        oscillating_reactor(),
    ]
}
